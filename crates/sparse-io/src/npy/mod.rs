//! NumPy's `.npy` files.

mod header;
mod read;
mod write;

use std::path::Path;

use sparse_format::{Csr, Element, Shape};
use tile_layout::{AsDense, DenseLayout, DenseRef};

use crate::limits::{check_memory, csr_bytes, extent};
use crate::rows::RowSource;
use crate::{Error, Fault};
pub use read::{npy_dtype, read_npy};
pub use write::{write_npy_matrix, write_npy_vector};

/// A dense vector or matrix that was read from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct DenseArray<T> {
    values: Vec<T>,
    layout: DenseLayout,
    is_vector: bool,
}

impl<T> DenseArray<T> {
    /// The elements, in the file's order.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Where each element lies in [`values`](Self::values). A vector is one column.
    pub fn layout(&self) -> DenseLayout {
        self.layout
    }

    /// Whether the file has one dimension, not two.
    pub fn is_vector(&self) -> bool {
        self.is_vector
    }
}

impl<T> AsDense<T> for DenseArray<T> {
    fn as_dense(&self) -> DenseRef<'_, T> {
        DenseRef::new(&self.values, self.layout).expect("the reader filled the whole layout")
    }
}

/// Reads a 2-D file and drops its zeros.
pub(crate) fn read_sparse<T: Element>(path: &Path) -> Result<Csr<T>, Error> {
    let array = read_npy::<T>(path)?;
    let compress = || {
        let (rows, cols) = (array.layout.rows(), array.layout.cols());
        if array.is_vector {
            return Err(Fault::Rank { expected: "a 2-D", shape: vec![rows as u64] });
        }
        extent("rows", rows as u128)?;
        extent("columns", cols as u128)?;
        check_memory(csr_bytes::<T>(rows, 0))?;
        NonZeros(&array).to_csr()
    };
    compress().map_err(|fault| fault.in_file(path))
}

struct NonZeros<'a, T>(&'a DenseArray<T>);

impl<T: Element> RowSource for NonZeros<'_, T> {
    fn shape(&self) -> Shape {
        Shape::new(self.0.layout.rows(), self.0.layout.cols())
    }

    fn row_length(&self, row: usize) -> usize {
        let mut length = 0;
        self.row(row, |_, _| length += 1);
        length
    }

    fn row(&self, row: usize, mut emit: impl FnMut(usize, f64)) {
        let DenseArray { values, layout, .. } = self.0;
        for col in 0..layout.cols() {
            let value = values[row * layout.row_stride() + col * layout.col_stride()].to_f64();
            if value != 0.0 {
                emit(col, value);
            }
        }
    }
}
