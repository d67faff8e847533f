//! Dense arrays from files, and the sparse matrices that they hold.

use sparse_format::{Csr, Element, FormatError, Matrix, Shape, TwoFour};
use tile_layout::{AsDense, DenseLayout, DenseRef};

use crate::Fault;
use crate::limits::{check_memory, csr_bytes, extent};
use crate::rows::RowSource;

/// A dense vector or matrix that was read from a file.
#[derive(Clone, Debug, PartialEq)]
pub struct DenseArray<T> {
    pub(crate) values: Vec<T>,
    pub(crate) layout: DenseLayout,
    pub(crate) is_vector: bool,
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

/// Which formats a dense matrix may come out in.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Packing {
    Csr,
    /// 2:4 if the matrix is that and most of its groups are full, and otherwise CSR.
    Recognised,
}

/// Drops a matrix's zeros, and keeps its NaNs.
pub(crate) fn to_sparse<T: Element>(
    values: &[T],
    layout: DenseLayout,
    packing: Packing,
) -> Result<Matrix<T>, Fault> {
    let rows = extent("rows", layout.rows() as u128)?;
    extent("columns", layout.cols() as u128)?;
    if packing == Packing::Recognised {
        let dense = DenseRef::new(values, layout).expect("the reader filled the whole layout");
        match TwoFour::compress(&dense) {
            Ok(matrix) if is_mostly_full(&matrix) => return Ok(matrix.into()),
            Err(error @ FormatError::OutOfMemory { .. }) => return Err(error.into()),
            Ok(_) | Err(_) => {}
        }
    }
    check_memory(csr_bytes::<T>(rows, 0))?;
    let csr: Csr<T> = NonZeros { values, layout }.to_csr(T::from_f64)?;
    Ok(csr.into())
}

/// Any very sparse matrix may be 2:4 by chance, and would be mostly zeros in that form.
fn is_mostly_full<T: Element>(matrix: &TwoFour<T>) -> bool {
    let (pairs, zero) = (matrix.values().as_chunks().0, T::default());
    2 * pairs.iter().filter(|&&[lower, upper]| lower != zero && upper != zero).count() > pairs.len()
}

struct NonZeros<'a, T> {
    values: &'a [T],
    layout: DenseLayout,
}

impl<T: Element> RowSource for NonZeros<'_, T> {
    fn shape(&self) -> Shape {
        Shape::new(self.layout.rows(), self.layout.cols())
    }

    fn row_length(&self, row: usize) -> usize {
        let mut length = 0;
        self.row(row, |_, _| length += 1);
        length
    }

    fn row(&self, row: usize, mut emit: impl FnMut(usize, f64)) {
        let Self { values, layout } = self;
        for col in 0..layout.cols() {
            let value = values[row * layout.row_stride() + col * layout.col_stride()].to_f64();
            if value != 0.0 {
                emit(col, value);
            }
        }
    }
}
