//! Block sparse rows, and the stream and work list that kernels walk them by.

mod convert;
mod gather;
mod norms;
mod prune;
mod stream;
mod work;

use std::ops::Range;

pub use norms::Ranking;
pub use prune::strongest_blocks;
pub use stream::{BlockStream, StreamRow, StreamWords};
pub use work::WorkItem;

use crate::error::check_length;
use crate::memory::{collected, copied, held, zeroed};
use crate::shape::check_extent;
use crate::{CsrPattern, Element, FormatError, Shape};

/// A matrix of square blocks, each row-major, stored by block row and then by block column.
///
/// The dimensions need not be multiples of the block size. The parts of edge blocks that lie
/// outside the matrix are stored, and are ignored whatever they hold. Inside the matrix, a zero in
/// a stored block is an entry like any other.
///
/// ```
/// use sparse_format::Bsr;
///
/// let a = Bsr::new((2, 3), 2, vec![0, 1], vec![1], vec![1.0, f32::NAN, 2.0, f32::NAN])?;
/// assert_eq!(a.to_dense()?, [0.0, 0.0, 1.0, 0.0, 0.0, 2.0]);
/// # Ok::<(), sparse_format::FormatError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Bsr<T> {
    shape: Shape,
    block_size: usize,
    pattern: CsrPattern,
    values: Vec<T>,
}

impl<T: Element> Bsr<T> {
    /// Takes BSR arrays, whose offsets and columns count blocks. Unsorted block rows are sorted,
    /// duplicate blocks are summed in the order given, and blocks of zeros are kept. Like
    /// [`Csr::new`](crate::Csr::new), it then remembers the order given.
    ///
    /// # Errors
    /// If `block_size` is zero, or a length, offset or block column does not fit `shape`.
    pub fn new(
        shape: impl Into<Shape>,
        block_size: usize,
        offsets: Vec<u32>,
        block_columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into();
        let grid = block_grid(shape, block_size)?;
        let pattern = CsrPattern::new(grid, offsets, block_columns);
        pattern.check_bounds().map_err(|cause| FormatError::Blocks { cause: cause.into() })?;
        let stored = stored_count(pattern.nnz(), block_size);
        check_extent("entries", stored)?;
        check_length("values", stored, values.len())?;
        let mut matrix = Self { shape, block_size, pattern, values };
        if matrix.pattern.first_unordered_row().is_some() {
            matrix.sort_and_merge()?;
        }
        Ok(matrix)
    }

    /// Takes a stream's blocks, back to back in its order. The way back is
    /// [`BlockStream::new`] of the [`pattern`](Self::pattern), with the same values.
    ///
    /// # Errors
    /// If the stream's grid is not that of `shape`, or there are not `blocks * block_size²` values.
    pub fn from_stream(
        shape: impl Into<Shape>,
        block_size: usize,
        stream: &BlockStream,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into();
        let (expected, found) = (block_grid(shape, block_size)?, stream.grid());
        if found != expected {
            return Err(FormatError::WrongShape { what: "blocks", expected, found });
        }
        let mut offsets = zeroed::<u32>(found.rows() + 1)?;
        let columns = stream.rows().flat_map(StreamRow::block_columns).map(|col| col as u32);
        let columns = collected(stream.block_count(), columns)?;
        stream.rows().for_each(|row| offsets[row.block_row() + 1] = row.blocks().end as u32);
        for row in 0..found.rows() {
            offsets[row + 1] = offsets[row + 1].max(offsets[row]);
        }
        Self::new(shape, block_size, offsets, columns, values)
    }

    /// `clone`, with an error where that would abort. It is not API.
    #[doc(hidden)]
    pub fn try_clone(&self) -> Result<Self, FormatError> {
        let (pattern, values) = (self.pattern.try_clone_as_given()?, copied(&self.values)?);
        Ok(Self { pattern, values, ..*self })
    }

    fn sort_and_merge(&mut self) -> Result<(), FormatError> {
        let area = self.block_size * self.block_size;
        let CsrPattern { offsets, columns, .. } = &mut self.pattern;
        let mut order = zeroed::<[u32; 2]>(columns.len())?;
        for (place, (&col, block)) in order.iter_mut().zip(columns.iter().zip(0..)) {
            *place = [col, block];
        }
        let mut values = zeroed::<T>(self.values.len())?;
        let mut places = zeroed::<u32>(columns.len())?;
        let (mut start, mut kept) = (0, 0);
        for offset in &mut offsets[1..] {
            let row = &mut order[start..*offset as usize];
            row.sort_unstable();
            for equal in row.chunk_by(|left, right| left[0] == right[0]) {
                columns[kept] = equal[0][0];
                for (within, value) in values[kept * area..][..area].iter_mut().enumerate() {
                    let term = |&[_, block]: &[u32; 2]| self.values[block as usize * area + within];
                    *value = crate::csr::sum_duplicates(equal, crate::csr::Excess::Refuse, term)?;
                }
                equal.iter().for_each(|&[_, block]| places[block as usize] = kept as u32);
                kept += 1;
            }
            (start, *offset) = (*offset as usize, kept as u32);
        }
        columns.truncate(kept);
        values.truncate(kept * area);
        self.values = values;
        self.pattern.given_places = places;
        Ok(())
    }

    pub(crate) fn forget_given_order(&mut self) {
        self.pattern.given_places = Vec::new();
    }

    /// The dimensions, in elements.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The height and width of a block.
    pub fn block_size(&self) -> usize {
        self.block_size
    }

    /// Where the blocks are. Its shape, offsets and columns all count blocks.
    pub fn pattern(&self) -> &CsrPattern {
        &self.pattern
    }

    /// The blocks, back to back.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// The blocks, to change in place.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// The number of stored positions inside the matrix, zeros included.
    pub fn nnz(&self) -> usize {
        let in_block_row = |block_row| {
            let blocks = self.pattern.row_range(block_row);
            let Some(&last) = self.pattern.columns[blocks.clone()].last() else { return 0 };
            let edge = span(last as usize, self.block_size, self.shape.cols()).len();
            let height = span(block_row, self.block_size, self.shape.rows()).len();
            height * ((blocks.len() - 1) * self.block_size + edge)
        };
        (0..self.pattern.shape.rows()).map(in_block_row).sum()
    }
}

impl<T> Bsr<T> {
    pub(crate) fn with_values<U>(&self, values: Vec<U>) -> Result<Bsr<U>, FormatError> {
        let Self { shape, block_size, .. } = *self;
        Ok(Bsr { shape, block_size, pattern: self.pattern.try_clone()?, values })
    }

    /// The bytes that it has allocated. It is not API.
    #[doc(hidden)]
    pub fn held_bytes(&self) -> usize {
        self.pattern.held_bytes() + held(&self.values)
    }
}

/// How many blocks there are down and across.
fn block_grid(shape: Shape, block_size: usize) -> Result<Shape, FormatError> {
    shape.check()?;
    if block_size == 0 {
        return Err(FormatError::Zero { what: "block size" });
    }
    check_extent("rows in a block", block_size)?;
    Ok(Shape::new(shape.rows().div_ceil(block_size), shape.cols().div_ceil(block_size)))
}

fn stored_count(blocks: usize, block_size: usize) -> usize {
    blocks.saturating_mul(block_size).saturating_mul(block_size)
}

/// The rows, or columns, that a block covers inside the matrix.
#[inline]
fn span(block: usize, block_size: usize, extent: usize) -> Range<usize> {
    block * block_size..extent.min((block + 1) * block_size)
}

/// For each block that a row of the matrix crosses: its columns, and where their values start.
#[inline]
fn row_pieces(
    pattern: &CsrPattern,
    block_size: usize,
    cols: usize,
    row: usize,
) -> impl Iterator<Item = (Range<usize>, usize)> {
    let within = row % block_size;
    pattern.row_range(row / block_size).map(move |block| {
        let columns = span(pattern.columns[block] as usize, block_size, cols);
        (columns, (block * block_size + within) * block_size)
    })
}
