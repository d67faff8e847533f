//! 2:4 structured sparsity: two kept positions in each aligned group of four columns.

mod exchange;
mod masks;
mod prune;

pub use masks::{Indices, Masks};

use self::masks::{GROUPS_PER_WORD, kept_positions};
use crate::error::check_length;
use crate::memory::{check_padding, copied, zeroed};
use crate::shape::check_extent;
use crate::{Csr, CsrPattern, Element, Format, FormatError, Shape};

/// A matrix that keeps two positions in each aligned group of four columns.
///
/// Values are row-major, `rows x cols / 2`: group `g` of a row has slots `2g` and `2g + 1`, lower
/// position first. A kept zero is an entry like any other.
///
/// ```
/// use sparse_format::TwoFour;
/// use tile_layout::{DenseLayout, DenseRef};
///
/// let weights = [1.0, -3.0, 2.0, 0.5];
/// let pruned = TwoFour::prune(&DenseRef::new(&weights, DenseLayout::row_major(1, 4))?)?;
/// assert_eq!(pruned.values(), [-3.0, 2.0]);
/// assert_eq!(pruned.masks().words(), [0b0110]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct TwoFour<T> {
    masks: Masks,
    values: Vec<T>,
}

impl<T: Element> TwoFour<T> {
    /// `clone`, with an error where that would abort. It is not API.
    #[doc(hidden)]
    pub fn try_clone(&self) -> Result<Self, FormatError> {
        self.with_values(crate::memory::copied(&self.values)?)
    }

    /// Takes mask words laid out as [`Masks`] describes, and the kept values.
    ///
    /// # Errors
    /// If the columns are not a multiple of 4, a length is wrong, a group does not keep exactly two
    /// positions, or a row keeps one past its end.
    pub fn new(
        shape: impl Into<Shape>,
        masks: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into();
        check_length("values", kept_count(shape)?, values.len())?;
        Ok(Self { masks: Masks::new(shape, masks)?, values })
    }

    /// Storage for a conversion, which has to set every group's mask.
    fn blank(shape: Shape) -> Result<Self, FormatError> {
        let values = zeroed(kept_count(shape)?)?;
        Ok(Self { masks: Masks::blank(shape)?, values })
    }

    /// Each row's values and mask words. Without columns, there are none.
    fn rows_mut(&mut self) -> impl Iterator<Item = (&mut [[T; 2]], &mut [u32])> {
        let (groups, words) = (self.shape().cols() / 4, self.masks.words_per_row());
        let values = self.values.as_chunks_mut().0.chunks_exact_mut(groups.max(1));
        values.zip(self.masks.words_mut().chunks_exact_mut(words.max(1)))
    }

    /// Converts. Stored zeros are entries, and a group with fewer than two entries also keeps a zero
    /// at its lowest free positions.
    ///
    /// # Errors
    /// If the columns are not a multiple of 4, a group has more than two entries, or the zeros would
    /// make the matrix both ten times larger and over 256 MiB.
    pub fn from_csr(csr: &Csr<T>) -> Result<Self, FormatError> {
        check_padding(Format::TwoFour, csr.nnz(), kept_count(csr.shape())?, size_of::<T>())?;
        let mut matrix = Self::blank(csr.shape())?;
        for (row, (pairs, words)) in matrix.rows_mut().enumerate() {
            let (columns, values) = csr.row(row);
            let mut entries = columns.iter().zip(values).peekable();
            for (group, pair) in pairs.iter_mut().enumerate() {
                let (mut mask, mut spread) = (0_u32, [T::default(); 4]);
                while let Some((col, &value)) = entries.next_if(|e| *e.0 as usize / 4 == group) {
                    mask |= 1 << (col % 4);
                    spread[*col as usize % 4] = value;
                }
                let count = mask.count_ones() as usize;
                if count > 2 {
                    return Err(FormatError::CrowdedGroup { row, group, count });
                }
                (count..2).for_each(|_| mask |= mask + 1);
                *pair = kept_positions(mask).map(|position| spread[position]);
                words[group / GROUPS_PER_WORD] |= mask << (group % GROUPS_PER_WORD * 4);
            }
        }
        Ok(matrix)
    }

    /// Converts, with an entry at every kept position.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        let shape = self.shape();
        let mut offsets = zeroed(shape.rows() + 1)?;
        for (row, offset) in offsets.iter_mut().enumerate() {
            *offset = (row * (shape.cols() / 2)) as u32;
        }
        let mut columns = zeroed::<u32>(self.values.len())?;
        let rows = columns.as_chunks_mut().0.chunks_exact_mut((shape.cols() / 4).max(1));
        for (row, pairs) in rows.enumerate() {
            for (group, (pair, kept)) in pairs.iter_mut().zip(self.masks.row(row)).enumerate() {
                *pair = kept.map(|position| (4 * group + position) as u32);
            }
        }
        Ok(Csr::from_canonical(CsrPattern::new(shape, offsets, columns), copied(&self.values)?))
    }

    /// Every element, row-major, with +0 at dropped positions.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_dense(&self) -> Result<Vec<T>, FormatError> {
        let mut dense = zeroed(2 * self.values.len())?;
        let per_row = (self.shape().cols() / 4).max(1);
        let rows = dense.as_chunks_mut::<4>().0.chunks_exact_mut(per_row);
        let kept_rows = self.values.as_chunks::<2>().0.chunks_exact(per_row);
        for (row, (groups, pairs)) in rows.zip(kept_rows).enumerate() {
            for ((group, pair), kept) in groups.iter_mut().zip(pairs).zip(self.masks.row(row)) {
                [group[kept[0]], group[kept[1]]] = *pair;
            }
        }
        Ok(dense)
    }

    /// The dimensions, dropped positions included.
    pub fn shape(&self) -> Shape {
        self.masks.shape()
    }

    /// The number of kept positions, zeros included.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// The kept values: row-major, `rows x cols / 2`.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The kept values, to change in place.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Which positions are kept.
    pub fn masks(&self) -> &Masks {
        &self.masks
    }
}

impl<T> TwoFour<T> {
    pub(crate) fn with_values<U>(&self, values: Vec<U>) -> Result<TwoFour<U>, FormatError> {
        Ok(TwoFour { masks: self.masks.try_clone()?, values })
    }

    pub(crate) fn held_bytes(&self) -> usize {
        size_of_val(self.masks.words()) + crate::memory::held(&self.values)
    }
}

/// How many values a 2:4 matrix of this shape holds, if there can be one.
fn kept_count(shape: Shape) -> Result<usize, FormatError> {
    if !shape.check()?.cols().is_multiple_of(4) {
        return Err(FormatError::PartialGroup { cols: shape.cols() });
    }
    let count = shape.rows().saturating_mul(shape.cols() / 2);
    check_extent("entries", count)?;
    Ok(count)
}
