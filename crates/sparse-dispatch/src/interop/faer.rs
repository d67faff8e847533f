//! faer's sparse matrices.

use faer::Index;
use faer::sparse::{
    SparseColMat, SparseColMatRef, SparseRowMat, SparseRowMatRef, SymbolicSparseRowMat,
};
use sparse_format::backend::Compressed;
use sparse_format::{CscRef, Csr, CsrRef, Element, SparseIndex};

use super::from_csr::{FromCsr, arrays};
use crate::IntoMatrix;
use crate::Result;
use crate::compressed::{Lanes, gather};
use crate::matrix::conversions;
use crate::matrix::private::Sealed;
use crate::once::private::Arrays;

macro_rules! compressed {
    ($owned:ident, $view:ident, $ours:ident, $kind:expr, |$matrix:ident| $by_columns:expr) => {
        impl<I: Index + SparseIndex, T: Element> Arrays<T> for $view<'_, I, T> {
            fn with_arrays<R>(&self, run: impl FnOnce(Compressed<'_, T>) -> Result<R>) -> Result<R> {
                let $matrix = *self;
                let (pattern, values) = $by_columns.parts();
                let offsets = pattern.col_ptr();
                if pattern.col_nnz().is_some() || offsets[0].zx() != 0 {
                    // Unused room lies among its entries, which no kernel passes over.
                    return run($matrix.into_matrix()?.to_csr()?.view().into());
                }
                let nnz = offsets[pattern.ncols()].zx();
                run($ours::new($matrix.shape(), offsets, &pattern.row_idx()[..nnz], &values[..nnz])?.into())
            }
        }

        impl<I: Index + SparseIndex, T: Element> Arrays<T> for $owned<I, T> {
            fn with_arrays<R>(&self, run: impl FnOnce(Compressed<'_, T>) -> Result<R>) -> Result<R> {
                self.as_ref().with_arrays(run)
            }
        }

        impl<I, T> Sealed for $view<'_, I, T> {}

        impl<I: Index, T: Element> IntoMatrix<T> for $view<'_, I, T> {
            conversions!(|$matrix, wants_map| {
                let (pattern, values) = $by_columns.parts();
                // Only `col_range` knows where a column ends, since unused room may follow it.
                let lanes = (0..pattern.ncols()).map(|col| pattern.col_range(col));
                let arrays = (pattern.row_idx(), values);
                gather($matrix.shape().into(), $kind, lanes, arrays, I::zx, wants_map)
            });
        }

        compressed!(&$owned<I, T>, &$view<'_, I, T>);
    };
    ($($borrowed:ty),*) => {$(
        impl<I, T> Sealed for $borrowed {}

        impl<I: Index, T: Element> IntoMatrix<T> for $borrowed {
            conversions!(|matrix, wants_map| (*matrix).as_ref().into_given(wants_map));
        }
    )*};
}

compressed!(SparseColMat, SparseColMatRef, CscRef, Lanes::Columns, |matrix| matrix);
compressed!(SparseRowMat, SparseRowMatRef, CsrRef, Lanes::Rows, |matrix| matrix.transpose());

impl<I: Index + SparseIndex, T: Element> FromCsr<T> for SparseRowMat<I, T> {
    fn from_csr(csr: &Csr<T>) -> Result<Self> {
        let (shape, (offsets, columns, values)) =
            (csr.shape(), arrays(csr, I::truncate, I::truncate)?);
        let pattern =
            SymbolicSparseRowMat::new_checked(shape.rows(), shape.cols(), offsets, None, columns);
        Ok(Self::new(pattern, values))
    }
}

impl<I: Index + SparseIndex, T: Element> FromCsr<T> for SparseColMat<I, T> {
    fn from_csr(csr: &Csr<T>) -> Result<Self> {
        Ok(SparseRowMat::from_csr(&csr.transposed()?)?.into_transpose())
    }
}
