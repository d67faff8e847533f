//! One product on the caller's own arrays.

use std::sync::Arc;

use sparse_format::backend::Compressed;
use sparse_format::{Csc, CscRef, Csr, CsrRef, Element, LargeCsr, Product};

use crate::{Cpu, Result};

/// Multiplies once, on the CPU, with no plan and no copy of the matrix.
///
/// It suits a matrix that is used a few times, or whose values change between products. For more, a
/// [`Plan`](crate::Plan) is faster. The same arrays, operands and `Cpu` give the same bits.
///
/// ```
/// use sparse_dispatch::{Cpu, CsrRef, Product, multiply};
///
/// let (offsets, columns, values) = ([0_usize, 2, 3], [1_i32, 0, 1], [2.0, 1.0, 3.0]);
/// let a = CsrRef::new((2, 2), &offsets, &columns, &values)?;
/// let mut y = [0.0; 2];
/// multiply(&Cpu::new(), &a, Product::new(&[1.0, 10.0], &mut y))?;
/// assert_eq!(y, [21.0, 30.0]);
/// multiply(&Cpu::new(), &a.transposed(), Product::new(&[1.0, 10.0], &mut y))?;
/// assert_eq!(y, [1.0, 32.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
///
/// # Errors
/// Before anything is written: if an offset or an index does not fit the matrix's shape, the operands
/// do not fit the matrix, `T` has only eight bits, or memory runs out.
pub fn multiply<T: Element>(
    cpu: &Cpu,
    a: &impl AsSparse<T>,
    product: Product<'_, T>,
) -> Result<()> {
    a.with_arrays(|a| Ok(cpu.multiply_once(a, product)?))
}

/// A CSR or CSC matrix that [`multiply`] can read where it lies.
///
/// With the features `sprs`, `faer` and `nalgebra`, those crates' matrices are too.
pub trait AsSparse<T>: private::Arrays<T> {}

impl<T, M: private::Arrays<T>> AsSparse<T> for M {}

pub(crate) mod private {
    use super::*;

    pub trait Arrays<T> {
        fn with_arrays<R>(&self, run: impl FnOnce(Compressed<'_, T>) -> Result<R>) -> Result<R>;
    }
}

macro_rules! arrays {
    ($($type:ty),* => |$matrix:ident| $view:expr) => {$(
        impl<T: Element> private::Arrays<T> for $type {
            fn with_arrays<R>(&self, run: impl FnOnce(Compressed<'_, T>) -> Result<R>) -> Result<R> {
                let $matrix = self;
                run($view.into())
            }
        }
    )*};
}

arrays!(Csr<T>, LargeCsr<T>, Csc<T>, Arc<Csr<T>> => |matrix| matrix.view());
arrays!(CsrRef<'_, T>, CscRef<'_, T> => |view| *view);
