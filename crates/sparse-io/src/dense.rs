//! Dense arrays from files, and the sparse matrices that they hold.

use sparse_format::{Csr, Element, FormatError, Matrix, TwoFour};
use tile_layout::{AsDense, DenseLayout, DenseRef};

use crate::Fault;
use crate::limits::{check_memory, csr_bytes, dense_bytes, extent};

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

    /// Gives up the elements.
    pub fn into_values(self) -> Vec<T> {
        self.values
    }

    /// Where each element lies in [`values`](Self::values). A vector is one column.
    pub fn layout(&self) -> DenseLayout {
        self.layout
    }

    /// Whether the file has one dimension, or is a sparse or Matrix Market file of one column.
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
    dense: &DenseArray<T>,
    packing: Packing,
) -> Result<Matrix<T>, Fault> {
    let rows = extent("rows", dense.layout.rows() as u128)?;
    if packing == Packing::Recognised {
        match TwoFour::compress(dense) {
            Ok(matrix) if is_mostly_full(&matrix) => return Ok(matrix.into()),
            Err(error @ FormatError::OutOfMemory { .. }) => return Err(error.into()),
            Ok(_) | Err(_) => {}
        }
    }
    let nnz = dense.values.iter().filter(|&&value| value != T::default()).count();
    check_memory(csr_bytes::<T>(rows, nnz))?;
    Ok(Csr::from_dense(dense)?.into())
}

/// Fills a matrix out with zeros. One column is a vector.
pub(crate) fn to_dense<T: Element>(matrix: &Csr<T>) -> Result<DenseArray<T>, Fault> {
    check_memory(dense_bytes::<T>(matrix.shape()))?;
    let (rows, cols) = (matrix.shape().rows(), matrix.shape().cols());
    let is_vector = cols == 1;
    let layout =
        if is_vector { DenseLayout::vector(rows) } else { DenseLayout::row_major(rows, cols) };
    Ok(DenseArray { values: matrix.to_dense()?, layout, is_vector })
}

/// Any very sparse matrix may be 2:4 by chance, and would be mostly zeros in that form.
fn is_mostly_full<T: Element>(matrix: &TwoFour<T>) -> bool {
    let (pairs, zero) = (matrix.values().as_chunks().0, T::default());
    2 * pairs.iter().filter(|&&[lower, upper]| lower != zero && upper != zero).count() > pairs.len()
}
