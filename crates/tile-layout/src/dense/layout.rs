//! The extents and strides of a dense matrix, and the checks that make a view of it safe.

use std::ops::Range;

use crate::{Geometry, MatrixLayout};

/// Why a view could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ViewError {
    #[error("{layout} needs {needed} elements, but the buffer holds {len}")]
    #[non_exhaustive]
    BufferTooShort { layout: DenseLayout, needed: usize, len: usize },
    #[error("{layout} spans more elements than can be addressed")]
    #[non_exhaustive]
    Overflow { layout: DenseLayout },
    #[error("{layout} cannot be written to, because its rows or columns overlap or interleave")]
    #[non_exhaustive]
    Overlapping { layout: DenseLayout },
    #[error(
        "a {rows} x {cols} view with strides ({row_stride}, {col_stride}) runs backwards; copy it, \
         or undo the reversal"
    )]
    #[non_exhaustive]
    NegativeStride { rows: usize, cols: usize, row_stride: isize, col_stride: isize },
    #[error("only a contiguous vector can be given a new layout, not {layout}")]
    #[non_exhaustive]
    NotAVector { layout: DenseLayout },
    #[error("rows {rows:?} and columns {cols:?} do not lie within {layout}")]
    #[non_exhaustive]
    BlockOutOfRange { layout: DenseLayout, rows: Range<usize>, cols: Range<usize> },
}

/// Extents and strides, counted in elements: `(row, col)` lies at
/// `row * row_stride + col * col_stride`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct DenseLayout {
    rows: usize,
    cols: usize,
    row_stride: usize,
    col_stride: usize,
}

impl DenseLayout {
    /// One contiguous column.
    #[inline]
    pub fn vector(len: usize) -> Self {
        Self::row_major(len, 1)
    }

    /// Rows back to back, as in C and NumPy.
    #[inline]
    pub fn row_major(rows: usize, cols: usize) -> Self {
        Self::strided(rows, cols, cols, 1)
    }

    /// Columns back to back, as in Fortran.
    #[inline]
    pub fn col_major(rows: usize, cols: usize) -> Self {
        Self::strided(rows, cols, 1, rows)
    }

    /// Any strides. A zero stride repeats an element, which only a read-only view may do.
    #[inline]
    pub fn strided(rows: usize, cols: usize, row_stride: usize, col_stride: usize) -> Self {
        Self { rows, cols, row_stride, col_stride }
    }

    /// The number of rows.
    #[inline]
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of columns.
    #[inline]
    pub fn cols(self) -> usize {
        self.cols
    }

    /// The distance from one row to the next.
    #[inline]
    pub fn row_stride(self) -> usize {
        self.row_stride
    }

    /// The distance from one column to the next.
    #[inline]
    pub fn col_stride(self) -> usize {
        self.col_stride
    }

    /// Whether there are no elements.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.rows == 0 || self.cols == 0
    }

    /// The same elements with rows and columns exchanged.
    #[inline]
    pub fn transposed(self) -> Self {
        Self::strided(self.cols, self.rows, self.col_stride, self.row_stride)
    }

    /// Whether the elements of each column are adjacent.
    #[inline]
    pub fn has_contiguous_columns(self) -> bool {
        self.rows <= 1 || self.row_stride == 1
    }

    /// Whether this is row-major or column-major, or `None` if it is neither.
    pub fn matrix_layout(self) -> Option<MatrixLayout> {
        let [rows, cols] = self.dims();
        MatrixLayout::classify(rows, cols)
    }

    /// The extent and stride of the rows, then of the columns.
    pub(crate) fn dims(self) -> [(usize, usize); 2] {
        [(self.rows, self.row_stride), (self.cols, self.col_stride)]
    }

    /// The offset of an element, if it exists. Cannot overflow once `check_within` has passed.
    #[inline]
    pub(super) fn offset(self, row: usize, col: usize) -> Option<usize> {
        (row < self.rows && col < self.cols).then(|| row * self.row_stride + col * self.col_stride)
    }

    /// One past the last element's offset.
    fn span(self) -> Option<usize> {
        if self.is_empty() {
            return Some(0);
        }
        let down = (self.rows - 1).checked_mul(self.row_stride)?;
        let across = (self.cols - 1).checked_mul(self.col_stride)?;
        down.checked_add(across)?.checked_add(1)
    }

    /// Checks that every element lies in `vector`.
    pub(super) fn check_within(self, vector: Self) -> Result<(), ViewError> {
        if vector.cols != 1 || !vector.has_contiguous_columns() {
            return Err(ViewError::NotAVector { layout: vector });
        }
        let needed = self.span().ok_or(ViewError::Overflow { layout: self })?;
        if needed > vector.rows {
            return Err(ViewError::BufferTooShort { layout: self, needed, len: vector.rows });
        }
        Ok(())
    }

    /// Checks that no two elements share an offset: one axis must step over all of the other.
    pub(super) fn check_disjoint(self) -> Result<(), ViewError> {
        let nests = |layout: Self| {
            let Self { rows, cols, row_stride, col_stride } = layout;
            (cols == 1 || col_stride > 0) && (rows == 1 || row_stride > (cols - 1) * col_stride)
        };
        if self.is_empty() || nests(self) || nests(self.transposed()) {
            Ok(())
        } else {
            Err(ViewError::Overlapping { layout: self })
        }
    }

    /// The offset and layout of a rectangle of this one.
    pub(super) fn block(
        self,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Result<(usize, Self), ViewError> {
        let fits = |range: &Range<usize>, extent| range.start <= range.end && range.end <= extent;
        if !fits(&rows, self.rows) || !fits(&cols, self.cols) {
            return Err(ViewError::BlockOutOfRange { layout: self, rows, cols });
        }
        let offset = self.offset(rows.start, cols.start).unwrap_or(0);
        Ok((offset, Self { rows: rows.len(), cols: cols.len(), ..self }))
    }
}

impl From<DenseLayout> for Geometry {
    fn from(layout: DenseLayout) -> Self {
        Self::untiled(&layout.dims())
    }
}

impl std::fmt::Display for DenseLayout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rows, cols, row_stride, col_stride } = self;
        write!(f, "a {rows} x {cols} view with strides ({row_stride}, {col_stride})")
    }
}
