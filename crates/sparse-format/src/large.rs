//! CSR with more entries than 32-bit offsets can count.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use crate::borrowed::{Compressed, RowsRef, Words};
use crate::csr::{Excess, sorted_csr};
use crate::memory::{collected, copied, reserve_exactly, zeroed};
use crate::shape::check_extent;
use crate::{Csr, CsrPattern, CsrRef, Element, FormatError, MAX_EXTENT, Shape, with_words};

static SMALL_LIMIT: AtomicUsize = AtomicUsize::new(MAX_EXTENT);

/// The most entries that a matrix has before it gets wide offsets, and is worked on in bands.
#[inline]
pub fn small_limit() -> usize {
    SMALL_LIMIT.load(Relaxed)
}

/// Lowers that for the whole process, so that tests reach those paths with small matrices.
pub fn set_small_limit(entries: usize) {
    SMALL_LIMIT.store(entries.min(MAX_EXTENT), Relaxed);
}

/// Cuts rows into bands, each of one row or else of few enough entries. `before` counts a row's
/// predecessors' entries.
pub fn bands(rows: usize, before: impl Fn(usize) -> usize) -> Vec<Range<usize>> {
    /// A band is copied whole on its way into another form, and padding must still leave it small.
    const BAND_ENTRIES: usize = 1 << 28;
    /// A band ends on the first of these that it can, so as to cut no block and no group of 2:4.
    const MULTIPLES: [usize; 2] = [384, 4];
    let (most, mut all, mut first) = (small_limit().min(BAND_ENTRIES), Vec::new(), 0);
    while first < rows {
        let limit = before(first) + most;
        let end = (first + 1..rows).find(|&row| before(row + 1) > limit).map_or(rows, |row| {
            MULTIPLES
                .map(|size| row - row % size)
                .into_iter()
                .find(|&end| end > first)
                .unwrap_or(row)
        });
        all.push(std::mem::replace(&mut first, end)..end);
    }
    all
}

/// Offsets that are as wide as their matrix needs.
#[derive(Clone, Debug)]
#[allow(missing_docs)]
pub enum Offsets {
    Narrow(Vec<u32>),
    Wide(Vec<u64>),
}

impl Offsets {
    /// Takes each row's count, one place on, and what they add up to.
    pub fn of_counts(mut counts: Vec<u32>, total: u64) -> Result<Self, FormatError> {
        if total <= small_limit() as u64 {
            counts.iter_mut().fold(0, |start, count| {
                *count += start;
                *count
            });
            return Ok(Self::Narrow(counts));
        }
        let ends = counts.iter().scan(0, |end, &count| {
            *end += u64::from(count);
            Some(*end)
        });
        collected(counts.len(), ends).map(Self::Wide)
    }

    /// As kernels take them.
    #[inline]
    pub fn words(&self) -> Words<'_> {
        match self {
            Self::Narrow(offsets) => Words::Narrow(offsets),
            Self::Wide(offsets) => Words::Wide(offsets),
        }
    }

    /// Those of a [`Csr`], if they fit.
    pub fn into_narrow(self) -> Result<Vec<u32>, FormatError> {
        match self {
            Self::Narrow(offsets) => Ok(offsets),
            Self::Wide(offsets) => rebased(Words::Wide(&offsets)),
        }
    }
}

/// Some adjacent offsets, counted from the first.
pub fn rebased(offsets: Words<'_>) -> Result<Vec<u32>, FormatError> {
    let (first, count) = (offsets.at(0), offsets.count());
    check_extent("entries", offsets.at(count - 1) - first)?;
    with_words!(offsets, all => collected(count, all.iter().map(|&own| (own as usize - first) as u32)))
}

/// A [`Csr`] whose entries are limited only by memory. Each row's columns are sorted and unique.
///
/// Products, plans and sparse products take it, or its [`view`](Self::view). One that is small converts
/// to and from a `Csr` with no copy.
///
/// ```
/// use sparse_format::{Csr, LargeCsr};
///
/// let a = LargeCsr::new((2, 2), vec![0_u64, 2, 3], vec![1, 0, 1], vec![2.0, 1.0, 3.0])?;
/// assert_eq!(a.row(0), (&[0, 1][..], &[1.0, 2.0][..]));
/// assert_eq!(Csr::try_from(a)?.nnz(), 3);
/// # Ok::<(), sparse_format::FormatError>(())
/// ```
#[derive(Clone, Debug)]
pub struct LargeCsr<T> {
    shape: Shape,
    offsets: Offsets,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Element> LargeCsr<T> {
    /// Takes CSR arrays. If a row is unsorted or has duplicates, they are copied to sort and sum them.
    ///
    /// # Errors
    /// Names the first length, offset or column that does not fit `shape`.
    pub fn new(
        shape: impl Into<Shape>,
        offsets: Vec<u64>,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into();
        let given = Compressed::from(CsrRef::new(shape, &offsets, &columns, &values)?);
        given.check()?;
        match (0..shape.rows())
            .all(|row| columns[given.rows().row_range(row)].is_sorted_by(|a, b| a < b))
        {
            true => Ok(Self { shape, offsets: Offsets::Wide(offsets), columns, values }),
            false => Self::sorted(given.rows(), &values),
        }
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// A row's columns and values.
    ///
    /// # Panics
    /// If there is no such row.
    pub fn row(&self, row: usize) -> (&[u32], &[T]) {
        let range = self.rows().row_range(row);
        (&self.columns[range.clone()], &self.values[range])
    }

    /// The entries, by row and then by column.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The entries, to change in place.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Borrows it.
    pub fn view(&self) -> CsrRef<'_, T> {
        CsrRef::of_checked(self.rows(), &self.values)
    }

    /// Gives back the offsets, columns and values.
    ///
    /// # Errors
    /// If there is not enough memory to widen a small matrix's offsets.
    #[allow(clippy::type_complexity)]
    pub fn into_parts(self) -> Result<(Vec<u64>, Vec<u32>, Vec<T>), FormatError> {
        let offsets = match self.offsets {
            Offsets::Wide(offsets) => offsets,
            Offsets::Narrow(offsets) => {
                collected(offsets.len(), offsets.into_iter().map(u64::from))?
            }
        };
        Ok((offsets, self.columns, self.values))
    }

    fn rows(&self) -> RowsRef<'_> {
        RowsRef {
            shape: self.shape,
            offsets: self.offsets.words(),
            columns: Words::Narrow(&self.columns),
        }
    }
}

/// What builds one in other crates. It is not API.
#[doc(hidden)]
impl<T: Element> LargeCsr<T> {
    /// # Safety
    /// The arrays hold every invariant of a `Csr` but its limit on entries.
    #[allow(unsafe_code)]
    pub unsafe fn from_sorted(
        shape: Shape,
        offsets: Offsets,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Self {
        Self { shape, offsets, columns, values }
    }

    pub fn into_arrays(self) -> (Offsets, Vec<u32>, Vec<T>) {
        (self.offsets, self.columns, self.values)
    }

    /// A copy of checked arrays, sorted a band at a time.
    pub fn sorted(rows: RowsRef<'_>, values: &[T]) -> Result<Self, FormatError> {
        let RowsRef { shape, offsets, columns } = rows;
        let band = |own: Range<usize>| {
            let entries = offsets.at(own.start)..offsets.at(own.end);
            let columns =
                collected(entries.len(), entries.clone().map(|at| columns.at(at) as u32))?;
            let offsets = rebased(offsets.slice(own.start..own.end + 1))?;
            sorted_csr(
                (own.len(), shape.cols()),
                offsets,
                columns,
                copied(&values[entries])?,
                Excess::Refuse,
            )
        };
        Self::stacked(
            shape,
            values.len(),
            bands(shape.rows(), |row| offsets.at(row)).into_iter().map(band),
        )
    }

    /// Joins bands of rows, which have at most `nnz` entries in all.
    pub fn stacked<E: From<FormatError>>(
        shape: Shape,
        nnz: usize,
        bands: impl Iterator<Item = Result<Csr<T>, E>>,
    ) -> Result<Self, E> {
        let (mut counts, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
        reserve_exactly(&mut counts, shape.rows())?;
        reserve_exactly(&mut columns, nnz)?;
        reserve_exactly(&mut values, nnz)?;
        for band in bands {
            let band = band?;
            assert_eq!(band.shape().cols(), shape.cols());
            counts.extend(band.pattern().row_lengths().map(|len| len as u32));
            columns.extend_from_slice(band.pattern().columns());
            values.extend_from_slice(band.values());
        }
        assert_eq!(counts.len(), shape.rows() + 1);
        columns.shrink_to_fit();
        values.shrink_to_fit();
        Ok(Self {
            shape,
            offsets: Offsets::of_counts(counts, values.len() as u64)?,
            columns,
            values,
        })
    }

    /// Joins bands of columns.
    pub fn side_by_side(shape: Shape, bands: &[Csr<T>]) -> Result<Self, FormatError> {
        assert_eq!(
            bands.iter().map(|band| band.shape().cols()).sum::<usize>(),
            shape.check()?.cols()
        );
        let (nnz, mut counts) =
            (bands.iter().map(Csr::nnz).sum(), zeroed::<u32>(shape.rows() + 1)?);
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        reserve_exactly(&mut columns, nnz)?;
        reserve_exactly(&mut values, nnz)?;
        for (row, count) in counts[1..].iter_mut().enumerate() {
            let mut first = 0;
            for band in bands {
                let own = band.row(row);
                columns.extend(own.0.iter().map(|col| first + col));
                values.extend_from_slice(own.1);
                (*count, first) = (*count + own.0.len() as u32, first + band.shape().cols() as u32);
            }
        }
        Ok(Self { shape, offsets: Offsets::of_counts(counts, nnz as u64)?, columns, values })
    }
}

impl<T: Element> PartialEq for LargeCsr<T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape == other.shape
            && (0..self.shape.rows()).all(|row| self.row(row) == other.row(row))
    }
}

impl<T: Element> From<Csr<T>> for LargeCsr<T> {
    fn from(csr: Csr<T>) -> Self {
        let (shape, (offsets, columns, values)) = (csr.shape(), csr.into_parts());
        Self { shape, offsets: Offsets::Narrow(offsets), columns, values }
    }
}

/// It fails if there are more entries than a `Csr` can hold.
impl<T: Element> TryFrom<LargeCsr<T>> for Csr<T> {
    type Error = FormatError;

    fn try_from(
        LargeCsr { shape, offsets, columns, values }: LargeCsr<T>,
    ) -> Result<Self, FormatError> {
        Ok(Self::from_canonical(CsrPattern::new(shape, offsets.into_narrow()?, columns), values))
    }
}
