//! Reads a dense view row by row, whatever its strides.

use tile_layout::DenseRef;

use crate::memory::zeroed;
use crate::{Element, FormatError, Shape};

/// The rows of a view, as slices.
pub(crate) struct DenseRows<'a, T> {
    view: DenseRef<'a, T>,
    gathered: Vec<T>,
}

impl<'a, T: Element> DenseRows<'a, T> {
    pub(crate) fn new(view: DenseRef<'a, T>) -> Result<Self, FormatError> {
        let layout = view.layout();
        Shape::new(layout.rows(), layout.cols()).check()?;
        let in_place = layout.transposed().has_contiguous_columns();
        Ok(Self { view, gathered: zeroed(if in_place { 0 } else { layout.cols() })? })
    }

    pub(crate) fn shape(&self) -> Shape {
        Shape::new(self.view.layout().rows(), self.view.layout().cols())
    }

    pub(crate) fn row(&mut self, row: usize) -> &[T] {
        if let Some(contiguous) = self.view.transposed().column_slice(row) {
            return contiguous;
        }
        for (col, value) in self.gathered.iter_mut().enumerate() {
            *value = *self.view.get(row, col).expect("callers stay within `shape`");
        }
        &self.gathered
    }
}
