//! Dense views read row by row, whatever their strides, and CSR to and from them.

use tile_layout::{AsDense, DenseRef};

use crate::memory::zeroed;
use crate::shape::check_extent;
use crate::{Csr, CsrPattern, Element, FormatError, Shape};

/// Rows that are not contiguous are gathered this many at a time, so that a column-major matrix is
/// read in whole cache lines.
const BAND_ROWS: usize = 32;

/// The rows of a view, as slices.
pub(crate) struct DenseRows<'a, T> {
    view: DenseRef<'a, T>,
    gathered: Vec<T>,
    band: Option<usize>,
}

impl<'a, T: Element> DenseRows<'a, T> {
    pub(crate) fn new(view: DenseRef<'a, T>) -> Result<Self, FormatError> {
        let layout = view.layout();
        Shape::new(layout.rows(), layout.cols()).check()?;
        let in_place = layout.transposed().has_contiguous_columns();
        let rows = if in_place { 0 } else { layout.rows().min(BAND_ROWS) };
        Ok(Self { view, gathered: zeroed(rows.saturating_mul(layout.cols()))?, band: None })
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape::new(self.view.layout().rows(), self.view.layout().cols())
    }

    pub(crate) fn row(&mut self, row: usize) -> &[T] {
        if let Some(contiguous) = self.view.transposed().column_slice(row) {
            return contiguous;
        }
        // A tile of columns at a time, so that the writes to the band's rows do not evict each other.
        const TILE_COLS: usize = 16;
        let (cols, band) = (self.shape().cols(), row / BAND_ROWS);
        if self.band.replace(band) != Some(band) {
            for first in (0..cols).step_by(TILE_COLS) {
                for (line, row) in self.gathered.chunks_exact_mut(cols).zip(band * BAND_ROWS..) {
                    for (value, col) in line[first..].iter_mut().zip(first..first + TILE_COLS) {
                        *value = self.view.get(row, col).copied().unwrap_or_default();
                    }
                }
            }
        }
        &self.gathered[row % BAND_ROWS * cols..][..cols]
    }
}

impl<T: Element> Csr<T> {
    /// Stores every non-zero. -0 is a zero, and NaN is not.
    ///
    /// # Errors
    /// If the matrix is too large.
    pub fn from_dense(dense: &(impl AsDense<T> + ?Sized)) -> Result<Self, FormatError> {
        let mut rows = DenseRows::new(dense.as_dense())?;
        let (shape, zero) = (rows.shape(), T::default().magnitude_key());
        let (mut offsets, mut nnz) = (zeroed(shape.rows() + 1)?, 0);
        for (row, end) in offsets[1..].iter_mut().enumerate() {
            nnz += rows.row(row).iter().filter(|value| value.magnitude_key() != zero).count();
            check_extent("entries", nnz)?;
            *end = nnz as u32;
        }
        // Writing every element and keeping some avoids a branch that cannot be predicted.
        let (mut columns, mut values, mut kept) = (zeroed(nnz + 1)?, zeroed(nnz + 1)?, 0);
        for row in (0..shape.rows()).filter(|&row| offsets[row] < offsets[row + 1]) {
            for (&value, col) in rows.row(row).iter().zip(0..) {
                (columns[kept], values[kept]) = (col, value);
                kept += usize::from(value.magnitude_key() != zero);
            }
        }
        columns.truncate(nnz);
        values.truncate(nnz);
        Ok(Self::from_canonical(CsrPattern::new(shape, offsets, columns), values))
    }

    /// Every element, row-major, with +0 where there is no entry.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_dense(&self) -> Result<Vec<T>, FormatError> {
        let width = self.shape().cols();
        let mut dense = zeroed(self.shape().rows().saturating_mul(width))?;
        self.triplets().for_each(|(row, col, value)| dense[row * width + col] = value);
        Ok(dense)
    }
}
