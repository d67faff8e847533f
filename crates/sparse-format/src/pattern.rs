//! Where a CSR matrix has entries.

use std::ops::Range;

use crate::borrowed::{RowsRef, Words};
use crate::error::check_length;
use crate::memory::{copied, held};
use crate::shape::check_extent;
use crate::{FormatError, Shape};

/// The positions of a [`Csr`](crate::Csr) matrix's entries.
///
/// Offsets rise from 0 to the number of entries, and each row's columns are in range and strictly
/// increasing. Kernels rely on this and never check again.
#[derive(Clone, Debug, Eq)]
pub struct CsrPattern {
    pub(crate) shape: Shape,
    pub(crate) offsets: Vec<u32>,
    pub(crate) columns: Vec<u32>,
    /// Which entry each of those given to a constructor became, or was added to. It is empty unless
    /// the constructor had to sort or merge.
    pub(crate) given_places: Vec<u32>,
}

/// The order in which the entries were given does not count.
impl PartialEq for CsrPattern {
    fn eq(&self, other: &Self) -> bool {
        (self.shape, &self.offsets, &self.columns) == (other.shape, &other.offsets, &other.columns)
    }
}

impl CsrPattern {
    /// Checks nothing.
    pub(crate) fn new(shape: Shape, offsets: Vec<u32>, columns: Vec<u32>) -> Self {
        Self { shape, offsets, columns, given_places: Vec::new() }
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    /// Where each row starts, and then where the last one ends.
    pub fn offsets(&self) -> &[u32] {
        &self.offsets
    }

    /// Each entry's column.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// Where a row's entries lie among the columns and values.
    ///
    /// # Panics
    /// If there is no such row.
    #[inline]
    pub fn row_range(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// The number of entries in each row.
    pub fn row_lengths(&self) -> impl ExactSizeIterator<Item = usize> + Clone {
        self.offsets.windows(2).map(|span| (span[1] - span[0]) as usize)
    }

    /// The middle one of the sorted row lengths, or the lower of two. Without rows, 0.
    pub fn median_row_length(&self) -> usize {
        // Half the rows are at least as long as the median, so it is at most twice the mean.
        // Selecting among few rows, and otherwise counting, needs little memory for any shape.
        let rows = self.shape.rows();
        let bound = 2 * self.nnz() / rows.max(1);
        if rows <= bound {
            let mut lengths: Vec<_> = self.row_lengths().collect();
            return if rows == 0 { 0 } else { *lengths.select_nth_unstable((rows - 1) / 2).1 };
        }
        let mut counts = vec![0; bound + 1];
        self.row_lengths().for_each(|length| counts[length.min(bound)] += 1);
        let mut seen = 0;
        let reaches_half = |count: &usize| {
            seen += count;
            2 * seen >= rows
        };
        counts.iter().position(reaches_half).unwrap_or(bound)
    }

    /// Takes arrays that a kernel has just written, and so need no check. It is not API.
    ///
    /// # Safety
    /// They hold every invariant of this type, and are within the limits.
    #[doc(hidden)]
    #[allow(unsafe_code)]
    pub unsafe fn from_sorted(shape: Shape, offsets: Vec<u32>, columns: Vec<u32>) -> Self {
        let pattern = Self::new(shape, offsets, columns);
        debug_assert!(pattern.check_bounds().is_ok() && pattern.first_unordered_row().is_none());
        pattern
    }

    /// A copy without the given places. It is not API.
    #[doc(hidden)]
    pub fn try_clone(&self) -> Result<Self, FormatError> {
        let (offsets, columns) = (copied(&self.offsets)?, copied(&self.columns)?);
        Ok(Self::new(self.shape, offsets, columns))
    }

    /// A copy with them.
    pub(crate) fn try_clone_as_given(&self) -> Result<Self, FormatError> {
        Ok(Self { given_places: copied(&self.given_places)?, ..self.try_clone()? })
    }

    /// The first row whose columns do not strictly increase, in a pattern still being built.
    pub(crate) fn first_unordered_row(&self) -> Option<usize> {
        let rises =
            |row| self.columns[self.row_range(row)].is_sorted_by(|left, right| left < right);
        (0..self.shape.rows()).find(|&row| !rises(row))
    }

    /// Its arrays, as kernels take them. It is not API.
    #[doc(hidden)]
    #[inline]
    pub fn as_rows(&self) -> RowsRef<'_> {
        let (offsets, columns) = (Words::Narrow(&self.offsets), Words::Narrow(&self.columns));
        RowsRef { shape: self.shape, offsets, columns }
    }

    /// The bytes that it has allocated. It is not API.
    #[doc(hidden)]
    pub fn held_bytes(&self) -> usize {
        held(&self.offsets) + held(&self.columns) + held(&self.given_places)
    }

    /// Checks all but the order of the columns within a row.
    pub(crate) fn check_bounds(&self) -> Result<(), FormatError> {
        self.shape.check()?;
        check_extent("entries", self.nnz())?;
        check_length("row offsets", self.shape.rows() + 1, self.offsets.len())?;
        self.as_rows().check_bounds()
    }
}

impl RowsRef<'_> {
    /// Checks offsets and columns of the right lengths, which each fit 32 bits.
    pub(crate) fn check_bounds(self) -> Result<(), FormatError> {
        let (Self { shape, offsets, .. }, nnz) = (self, self.nnz());
        let offset = |row| offsets.at(row) as u32;
        // The tests of whole arrays vectorise and a search does not, so valid input pays only for those.
        if !offsets.rise()
            && let Some(index) = (0..shape.rows()).find(|&row| offset(row) > offset(row + 1))
        {
            let (start, end) = (offset(index), offset(index + 1));
            return Err(FormatError::OffsetsDecrease { axis: "row", index, start, end });
        }
        let (first, last) = (offset(0), offset(shape.rows()));
        if first != 0 || last as usize != nnz {
            return Err(FormatError::OffsetEnds { axis: "row", first, last, nnz });
        }
        self.check_columns()
    }

    /// Checks the columns, once the offsets have been.
    pub(crate) fn check_columns(self) -> Result<(), FormatError> {
        let Self { shape, offsets, columns } = self;
        let Some(entry) = first_out_of_range(columns, shape.cols()) else { return Ok(()) };
        let row = (0..shape.rows()).take_while(|&row| offsets.at(row + 1) <= entry).count();
        Err(FormatError::EntryOutOfRange { row, col: columns.at(entry), shape })
    }
}

/// The position of the first index that is `extent` or more.
pub(crate) fn first_out_of_range(indices: Words<'_>, extent: usize) -> Option<usize> {
    if indices.are_below(extent) {
        return None;
    }
    (0..indices.count()).find(|&place| indices.at(place) >= extent)
}
