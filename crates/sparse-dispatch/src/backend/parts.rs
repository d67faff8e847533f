//! What plans need of a back end. Other crates cannot name these traits, and so cannot call them.

use sparse_format::{Element, Kernel, Matrix, Product};
use tile_layout::DenseRef;

use crate::{Backend, Result};

pub trait Sealed {}

/// Something that runs with working memory.
pub trait Scratched<B: Backend>: Sized + Send + Sync + 'static {
    fn scratch(&self, width: usize) -> Result<B::Scratch>;
    fn fits(&self, scratch: &B::Scratch, width: usize) -> bool;
}

pub trait Multiply<T: Element, B: Backend>: Scratched<B> {
    /// `exact` is the matrix without its fill, if it has any.
    fn new(on: &B, a: &Matrix<T>, exact: Option<&Matrix<T>>, kernels: &[Kernel]) -> Result<Self>;
    fn bytes(&self, kernel: Kernel) -> Option<usize>;
    fn set_values(&mut self, values: DenseRef<'_, T, B::Space>) -> Result<()>;
    fn multiply(
        &self,
        kernel: Kernel,
        product: Product<'_, T, B::Space>,
        scratch: &mut B::Scratch,
    ) -> Result<()>;
}

pub trait Sample<T: Element, B: Backend>: Scratched<B> {
    fn new(on: &B, a: &Matrix<T>) -> Result<Self>;
    fn sample(
        &self,
        sample: sparse_format::Sample<'_, T, B::Space>,
        scratch: &mut B::Scratch,
    ) -> Result<()>;
}

/// Takes `vector[order[i]]` for each `i`, or zero where that is past its end.
pub trait Gather<T, B: Backend>: Sized + Send + Sync + 'static {
    fn new(on: &B, order: Vec<u32>) -> Result<Self>;
    /// `vector` is one contiguous column.
    fn apply(&mut self, vector: DenseRef<'_, T, B::Space>) -> Result<DenseRef<'_, T, B::Space>>;
}

/// The back ends' matrices and samplers have the same methods, so this serves both.
macro_rules! implement {
    ($backend:ty, $matrix:ident, $sampler:ident) => {
        const _: () = {
            use $crate::backend::parts::{Multiply, Sample, Scratched, Sealed};
            use $crate::{Backend, DenseRef, Element, Kernel, Matrix, Product, Result};

            type Space = <$backend as Backend>::Space;
            type Scratch = <$backend as Backend>::Scratch;

            impl Sealed for $backend {}
    $crate::backend::parts::implement!(@scratch $backend, $matrix);
    $crate::backend::parts::implement!(@scratch $backend, $sampler);

            impl<T: Element> Multiply<T, $backend> for $matrix<T> {
                fn new(
                    on: &$backend,
                    a: &Matrix<T>,
                    exact: Option<&Matrix<T>>,
                    kernels: &[Kernel],
                ) -> Result<Self> {
                    Ok(exact.into_iter().try_fold(Self::new(on, a, kernels)?, Self::masked_by)?)
                }

                fn bytes(&self, kernel: Kernel) -> Option<usize> {
                    self.bytes(kernel)
                }

                fn set_values(&mut self, values: DenseRef<'_, T, Space>) -> Result<()> {
                    Ok(self.set_values(&values)?)
                }

                #[inline]
                fn multiply(
                    &self,
                    kernel: Kernel,
                    product: Product<'_, T, Space>,
                    scratch: &mut Scratch,
                ) -> Result<()> {
                    Ok(self.multiply(kernel, product, scratch)?)
                }
            }

            impl<T: Element> Sample<T, $backend> for $sampler<T> {
                fn new(on: &$backend, a: &Matrix<T>) -> Result<Self> {
                    Ok(Self::new(on, a)?)
                }

                fn sample(
                    &self,
                    sample: $crate::Sample<'_, T, Space>,
                    scratch: &mut Scratch,
                ) -> Result<()> {
                    Ok(self.sample(sample, scratch)?)
                }
            }
        };
    };
    (@scratch $backend:ty, $user:ident) => {
        impl<T: Element> Scratched<$backend> for $user<T> {
            fn scratch(&self, width: usize) -> Result<Scratch> {
                Ok(self.scratch(width)?)
            }

            fn fits(&self, scratch: &Scratch, width: usize) -> bool {
                self.fits(scratch, width)
            }
        }
    };
}
pub(super) use implement;
