//! Plans and preconditioners as the operators of faer's solvers.

use faer::dyn_stack::{MemStack, StackReq};
use faer::matrix_free::{BiLinOp, BiPrecond, LinOp, Precond};
use faer::prelude::ReborrowMut;
use faer::traits::ComplexField;
use faer::{Mat, MatMut, MatRef, Par};
use sparse_format::{Field, Product};
use tile_layout::{DenseMut, DenseRef};

use crate::triangular::operands;
use crate::{Plan, Preconditioner, Result, TriangularPlan};

/// Whether the matrix is transposed, and whether it is conjugated.
type Orientation = [bool; 2];

macro_rules! operator {
    ($($type:ident),* => |$this:ident, $orientation:pat_param, $x:ident, $y:ident| $apply:expr) => {$(
        const _: () = {
            fn apply<T: Field + ComplexField>(
                $this: &$type<T>,
                $orientation: Orientation,
                x: MatRef<'_, T>,
                y: MatMut<'_, T>,
            ) {
                let outcome = with_any_views(x, y, &|$x, mut $y| $apply);
                outcome.unwrap_or_else(|error| panic!("{error}"));
            }

            /// It uses the threads of its own [`Cpu`](crate::Cpu), whatever `Par` says.
            ///
            /// The trait cannot return an error. So, like faer's own operators, this one panics if the
            /// shapes disagree, and takes any view: a reversed one goes through a copy.
            impl<T: Field + ComplexField> LinOp<T> for $type<T> {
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
                    apply(self, [false, false], rhs, out);
                }

                fn conj_apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, _: Par, _: &mut MemStack) {
                    apply(self, [false, true], rhs, out);
                }
            }

            impl<T: Field + ComplexField> BiLinOp<T> for $type<T> {
                fn transpose_apply_scratch(&self, _width: usize, _: Par) -> StackReq {
                    StackReq::EMPTY
                }

                fn transpose_apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, _: Par, _: &mut MemStack) {
                    apply(self, [true, false], rhs, out);
                }

                fn adjoint_apply(&self, out: MatMut<'_, T>, rhs: MatRef<'_, T>, _: Par, _: &mut MemStack) {
                    apply(self, [true, true], rhs, out);
                }
            }

            impl<T: Field + ComplexField> Precond<T> for $type<T> {}

            impl<T: Field + ComplexField> BiPrecond<T> for $type<T> {}
        };
    )*};
}

operator!(Plan => |plan, [is_transposed, is_conjugated], x, y| {
    let product = Product::new::<T>(&x, &mut y);
    let product = if is_transposed { product.with_transposed_a() } else { product };
    plan.multiply(if is_conjugated { product.with_conjugated_a() } else { product })
});
operator!(TriangularPlan, Preconditioner => |inverse, [is_transposed, is_conjugated], b, x| {
    inverse.run(is_transposed, operands(&b, &mut x, is_conjugated))
});

type Apply<'a, T> = &'a dyn Fn(DenseRef<'_, T>, DenseMut<'_, T>) -> Result<()>;

fn with_any_views<T: Field + ComplexField>(
    x: MatRef<'_, T>,
    mut y: MatMut<'_, T>,
    apply: Apply<'_, T>,
) -> Result<()> {
    let Ok(input) = DenseRef::try_from(x) else {
        let forwards = Mat::from_fn(x.nrows(), x.ncols(), |row, col| x[(row, col)]);
        return with_any_views(forwards.as_ref(), y, apply);
    };
    if let Ok(output) = DenseMut::try_from(y.rb_mut()) {
        return apply(input, output);
    }
    let mut forwards = Mat::<T>::zeros(y.nrows(), y.ncols());
    with_any_views(x, forwards.as_mut(), apply)?;
    y.copy_from(forwards);
    Ok(())
}
