//! faer's sparse matrices, and a plan as the operator of its solvers.

use faer::dyn_stack::{MemStack, StackReq};
use faer::matrix_free::{BiLinOp, BiPrecond, LinOp, Precond};
use faer::prelude::ReborrowMut;
use faer::sparse::{
    SparseColMat, SparseColMatRef, SparseRowMat, SparseRowMatRef, SymbolicSparseRowMat,
};
use faer::traits::RealField;
use faer::{Index, Mat, MatMut, MatRef, Par};
use sparse_format::backend::Compressed;
use sparse_format::{CscRef, Csr, CsrRef, Element, Product, Real, SparseIndex};
use tile_layout::{DenseMut, DenseRef};

use super::from_csr::{FromCsr, arrays};
use crate::Result;
use crate::compressed::{Lanes, gather};
use crate::matrix::conversions;
use crate::matrix::private::Sealed;
use crate::once::private::Arrays;
use crate::{IntoMatrix, Plan};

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

/// Products use the threads of the plan's [`Cpu`](crate::Cpu), whatever `Par` says.
///
/// The trait cannot return an error. So, like faer's own operators, this one panics if the shapes
/// disagree, and takes any view: a reversed one goes through a copy.
impl<T: Real + RealField> LinOp<T> for Plan<T> {
    fn apply_scratch(&self, _width: usize, _: Par) -> StackReq {
        StackReq::EMPTY
    }

    fn nrows(&self) -> usize {
        self.shape().rows()
    }

    fn ncols(&self) -> usize {
        self.shape().cols()
    }

    fn apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, _: Par, _: &mut MemStack) {
        multiply_any_views(self, false, rhs, out).unwrap_or_else(|error| panic!("{error}"));
    }

    fn conj_apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, par: Par, stack: &mut MemStack) {
        self.apply(out, rhs, par, stack);
    }
}

/// For an approximate inverse that is itself a sparse matrix.
impl<T: Real + RealField> Precond<T> for Plan<T> {}

impl<T: Real + RealField> BiPrecond<T> for Plan<T> {}

/// For a solver that takes many steps, plan with
/// [`expected_transposed_runs`](crate::PlanOptions::expected_transposed_runs).
impl<T: Real + RealField> BiLinOp<T> for Plan<T> {
    fn transpose_apply_scratch(&self, _width: usize, _: Par) -> StackReq {
        StackReq::EMPTY
    }

    fn transpose_apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, _: Par, _: &mut MemStack) {
        multiply_any_views(self, true, rhs, out).unwrap_or_else(|error| panic!("{error}"));
    }

    fn adjoint_apply(
        &self,
        out: MatMut<'_, T>,
        rhs: MatRef<'_, T>,
        par: Par,
        stack: &mut MemStack,
    ) {
        self.transpose_apply(out, rhs, par, stack);
    }
}

fn multiply_any_views<T: Real + RealField>(
    plan: &Plan<T>,
    is_transposed: bool,
    x: MatRef<'_, T>,
    mut y: MatMut<'_, T>,
) -> Result<()> {
    let Ok(input) = DenseRef::try_from(x) else {
        let forwards = Mat::from_fn(x.nrows(), x.ncols(), |row, col| x[(row, col)]);
        return multiply_any_views(plan, is_transposed, forwards.as_ref(), y);
    };
    let multiply = |product: Product<'_, T>| {
        plan.multiply(if is_transposed { product.with_transposed_a() } else { product })
    };
    if let Ok(mut output) = DenseMut::try_from(y.rb_mut()) {
        return multiply(Product::new::<T>(&input, &mut output));
    }
    let mut forwards = Mat::<T>::zeros(y.nrows(), y.ncols());
    multiply(Product::new::<T>(&input, &mut forwards))?;
    y.copy_from(forwards);
    Ok(())
}
