//! The block-sparse kernels.

use crate::Kernel;

pub(crate) const KERNELS: &[Kernel] = &[];

/// Lays `matrix` out for `kernels`, each of which is in `KERNELS` and supports it.
#[cfg(feature = "cuda")]
pub(crate) fn prepare<T: sparse_format::Element>(
    _cuda: &crate::Cuda,
    _matrix: &sparse_format::Bsr<T>,
    _kernels: &[Kernel],
) -> crate::cuda::Result<Box<dyn crate::cuda::Prepared<T>>> {
    unreachable!("no kernel has this method")
}
