//! Compressed sparse rows: the format that every other one converts through.

use crate::error::check_length;
use crate::memory::{collected, copied, held, zeroed};
use crate::sort::sort;
use crate::{CsrPattern, Dtype, Element, FormatError, Shape};

/// A matrix in compressed sparse rows, with each row's columns sorted and unique.
///
/// ```
/// let a = sparse_format::Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0])?;
/// assert_eq!(a.to_dense()?, [1.0, 2.0, 0.0, 3.0]);
/// # Ok::<(), sparse_format::FormatError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Csr<T> {
    pattern: CsrPattern,
    values: Vec<T>,
}

impl<T> Csr<T> {
    pub(crate) fn with_values<U>(&self, values: Vec<U>) -> Result<Csr<U>, FormatError> {
        Ok(Csr { pattern: self.pattern.try_clone()?, values })
    }

    /// The bytes that it has allocated. It is not API.
    #[doc(hidden)]
    pub fn held_bytes(&self) -> usize {
        self.pattern.held_bytes() + held(&self.values)
    }
}

impl<T: Element> Csr<T> {
    /// Takes CSR arrays. Unsorted rows are sorted, duplicates are summed in the order given, and
    /// explicit zeros are kept.
    ///
    /// If it has to sort or sum, the matrix remembers the order given, in four bytes an entry, so that
    /// a plan can take new values in that order. Comparisons ignore it.
    ///
    /// # Errors
    /// Names the first length, offset or column that does not fit `shape`.
    pub fn new(
        shape: impl Into<Shape>,
        offsets: Vec<u32>,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let mut csr = Self::unsorted(shape.into(), offsets, columns, values)?;
        if let Some(row) = csr.pattern.first_unordered_row() {
            let mut places = collected(csr.nnz(), 0..csr.nnz() as u32)?;
            csr.sort_and_merge_from(row, Excess::Refuse, |given, place| {
                places[given] = place as u32
            })?;
            csr.pattern.given_places = places;
        }
        Ok(csr)
    }

    /// Takes a pattern, and a value for each of its entries, by row and then by column.
    ///
    /// # Errors
    /// If there are not as many values as entries.
    pub fn from_pattern(mut pattern: CsrPattern, values: Vec<T>) -> Result<Self, FormatError> {
        check_length("values", pattern.nnz(), values.len())?;
        pattern.given_places = Vec::new();
        Ok(Self { pattern, values })
    }

    /// `clone`, with an error where that would abort. It is not API.
    #[doc(hidden)]
    pub fn try_clone(&self) -> Result<Self, FormatError> {
        Ok(Self { pattern: self.pattern.try_clone_as_given()?, values: copied(&self.values)? })
    }

    /// Checks all but the order of the columns within a row.
    fn unsorted(
        shape: Shape,
        offsets: Vec<u32>,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let pattern = CsrPattern::new(shape, offsets, columns);
        pattern.check_bounds()?;
        check_length("values", pattern.nnz(), values.len())?;
        Ok(Self { pattern, values })
    }

    /// Takes a pattern that already holds every invariant, and a value for each of its entries.
    pub(crate) fn from_canonical(pattern: CsrPattern, values: Vec<T>) -> Self {
        debug_assert!(pattern.check_bounds().is_ok() && pattern.first_unordered_row().is_none());
        Self { pattern, values }
    }

    /// Takes `nnz` entries from `row`, which gives each row's in order when asked for each in turn.
    pub(crate) fn from_rows<R: Iterator<Item = (u32, T)>>(
        shape: Shape,
        nnz: usize,
        mut row: impl FnMut(usize) -> R,
    ) -> Result<Self, FormatError> {
        let mut offsets = zeroed(shape.rows() + 1)?;
        let (mut columns, mut values, mut count) = (zeroed(nnz)?, zeroed(nnz)?, 0);
        for (index, end) in offsets[1..].iter_mut().enumerate() {
            row(index).for_each(|entry| {
                (columns[count], values[count]) = entry;
                count += 1;
            });
            *end = count as u32;
        }
        Ok(Self::from_canonical(CsrPattern::new(shape, offsets, columns), values))
    }

    /// Tells `moved` each entry's index before and after.
    fn sort_and_merge_from(
        &mut self,
        first_row: usize,
        excess: Excess,
        mut moved: impl FnMut(usize, usize),
    ) -> Result<(), FormatError> {
        let longest = self.pattern.row_lengths().skip(first_row).max().unwrap_or(0);
        // A key is a column, then a place in the row. That keeps duplicates in order without a
        // stable sort, which would abort if it could not allocate.
        let (mut keys, mut given) = (zeroed::<u64>(longest)?, zeroed::<T>(longest)?);
        let CsrPattern { offsets, columns, .. } = &mut self.pattern;
        let mut start = offsets[first_row] as usize;
        let mut kept = start;
        for offset in &mut offsets[first_row + 1..] {
            let end = *offset as usize;
            let keys = &mut keys[..end - start];
            given[..end - start].copy_from_slice(&self.values[start..end]);
            for (place, (key, &col)) in keys.iter_mut().zip(&columns[start..end]).enumerate() {
                *key = (u64::from(col) << 32) | place as u64;
            }
            keys.sort_unstable();
            for equal in keys.chunk_by(|left, right| left >> 32 == right >> 32) {
                columns[kept] = (equal[0] >> 32) as u32;
                self.values[kept] =
                    sum_duplicates(equal, excess, |&key| given[key as u32 as usize])?;
                equal.iter().for_each(|&key| moved(start + key as u32 as usize, kept));
                kept += 1;
            }
            (start, *offset) = (end, kept as u32);
        }
        columns.truncate(kept);
        self.values.truncate(kept);
        columns.shrink_to_fit();
        self.values.shrink_to_fit();
        Ok(())
    }

    pub(crate) fn forget_given_order(&mut self) {
        self.pattern.given_places = Vec::new();
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.pattern.shape
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Where the entries are.
    pub fn pattern(&self) -> &CsrPattern {
        &self.pattern
    }

    /// The entries, by row and then by column.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The entries, to change in place.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// The pattern, beside the entries to change.
    pub(crate) fn split_mut(&mut self) -> (&CsrPattern, &mut [T]) {
        (&self.pattern, &mut self.values)
    }

    /// A row's columns and values.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline]
    pub fn row(&self, row: usize) -> (&[u32], &[T]) {
        let range = self.pattern.row_range(row);
        (&self.pattern.columns[range.clone()], &self.values[range])
    }

    /// Every `(row, column, value)`, by row and then by column.
    pub fn triplets(&self) -> impl Iterator<Item = (usize, usize, T)> + Clone {
        (0..self.shape().rows()).flat_map(move |row| {
            let (columns, values) = self.row(row);
            columns.iter().zip(values).map(move |(&col, &value)| (row, col as usize, value))
        })
    }

    /// Gives back the offsets, columns and values.
    pub fn into_parts(self) -> (Vec<u32>, Vec<u32>, Vec<T>) {
        (self.pattern.offsets, self.pattern.columns, self.values)
    }

    /// Rounds every value to another element type.
    ///
    /// # Errors
    /// If there is not enough memory, or a real type would lose an imaginary part.
    pub fn cast<U: Element>(self) -> Result<Csr<U>, FormatError> {
        if T::DTYPE.is_complex()
            && !U::DTYPE.is_complex()
            && let Some((row, col, _)) = self.triplets().find(|entry| entry.2.to_parts()[1] != 0.0)
        {
            return Err(FormatError::ImaginaryPart { row, col, dtype: U::DTYPE });
        }
        let values = self.values.iter().map(|value| U::from_parts(value.to_parts()));
        Ok(Csr { values: collected(values.len(), values)?, pattern: self.pattern })
    }

    /// The transpose.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn transposed(&self) -> Result<Self, FormatError> {
        let entries = self.triplets().map(|(row, col, value)| (col as u32, row as u32, value));
        sort(Excess::Refuse, self.shape().transposed(), self.pattern.columns(), entries)
    }
}

/// [`Csr::new`] for arrays that the user never saw, whose order is therefore not remembered.
///
/// # Errors
/// As for that.
pub fn sorted_csr<T: Element>(
    shape: impl Into<Shape>,
    offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
    excess: Excess,
) -> Result<Csr<T>, FormatError> {
    let mut csr = Csr::unsorted(shape.into(), offsets, columns, values)?;
    if let Some(row) = csr.pattern.first_unordered_row() {
        csr.sort_and_merge_from(row, excess, |_, _| ())?;
    }
    Ok(csr)
}

/// What to do with duplicates whose sum is past the range of a type that has no infinity.
#[derive(Clone, Copy, PartialEq)]
pub enum Excess {
    /// Give an error.
    Refuse,
    /// Keep the nearest value, for a reader that checks the sums itself.
    Saturate,
}

/// Adds up, in order and with one rounding, the entries at a position. A lone one keeps its bits.
pub(crate) fn sum_duplicates<E, T: Element>(
    entries: &[E],
    excess: Excess,
    value: impl Fn(&E) -> T,
) -> Result<T, FormatError> {
    add_to(value(&entries[0]), &entries[1..], excess, value)
}

/// The same, given the first entry's value.
pub(crate) fn add_to<E, T: Element>(
    first: T,
    rest: &[E],
    excess: Excess,
    value: impl Fn(&E) -> T,
) -> Result<T, FormatError> {
    /// Up to here, a sum rounds to 448 as it would if `e4m3` went on.
    const E4M3_REACH: f64 = 464.0;
    if rest.is_empty() {
        return Ok(first);
    }
    let wide = rest.iter().fold(first.widen(), |sum, e| sum + value(e).widen());
    let (narrow, sum) = (T::narrow(wide), wide.to_f64());
    let is_saturated = match T::DTYPE {
        Dtype::I8 | Dtype::I32 => narrow.to_f64() != sum,
        Dtype::E4m3 => sum.abs() > E4M3_REACH,
        _ => false,
    };
    if is_saturated && excess == Excess::Refuse {
        return Err(FormatError::SumOutOfRange { sum, dtype: T::DTYPE });
    }
    Ok(narrow)
}
