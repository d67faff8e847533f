//! faer's sparse matrices, and a plan as the operator of its solvers.

use faer::dyn_stack::{MemStack, StackReq};
use faer::matrix_free::{LinOp, Precond};
use faer::prelude::ReborrowMut;
use faer::sparse::{SparseColMat, SparseColMatRef, SparseRowMat, SparseRowMatRef};
use faer::traits::RealField;
use faer::{Index, Mat, MatMut, MatRef, Par};
use sparse_format::{Element, Real};
use tile_layout::{DenseMut, DenseRef};

use super::compressed::{Lanes, gather};
use crate::matrix::conversions;
use crate::matrix::private::Sealed;
use crate::{IntoMatrix, Plan};

macro_rules! compressed {
    ($owned:ident, $view:ident, $kind:expr, |$matrix:ident| $by_columns:expr) => {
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

compressed!(SparseColMat, SparseColMatRef, Lanes::Columns, |matrix| matrix);
compressed!(SparseRowMat, SparseRowMatRef, Lanes::Rows, |matrix| matrix.transpose());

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
        multiply_any_views(self, rhs, out).unwrap_or_else(|error| panic!("{error}"));
    }

    fn conj_apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, par: Par, stack: &mut MemStack) {
        self.apply(out, rhs, par, stack);
    }
}

/// For an approximate inverse that is itself a sparse matrix.
impl<T: Real + RealField> Precond<T> for Plan<T> {}

fn multiply_any_views<T: Real + RealField>(
    plan: &Plan<T>,
    x: MatRef<'_, T>,
    mut y: MatMut<'_, T>,
) -> crate::Result<()> {
    let Ok(input) = DenseRef::try_from(x) else {
        let forwards = Mat::from_fn(x.nrows(), x.ncols(), |row, col| x[(row, col)]);
        return multiply_any_views(plan, forwards.as_ref(), y);
    };
    if let Ok(mut output) = DenseMut::try_from(y.rb_mut()) {
        return plan.spmm::<T>(&input, &mut output);
    }
    let mut forwards = Mat::<T>::zeros(y.nrows(), y.ncols());
    plan.spmm::<T>(&input, &mut forwards)?;
    y.copy_from(forwards);
    Ok(())
}
