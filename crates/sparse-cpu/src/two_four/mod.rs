//! The 2:4 kernels.

use sparse_format::TwoFour;

use crate::kernel::Prepared;
use crate::simd::Stored;
use crate::{Cpu, Kernel};

pub(crate) const KERNELS: &[Kernel] = &[];

/// Lays `matrix` out for `kernels`, each of which is in `KERNELS` and supports it.
pub(crate) fn prepare<T: Stored>(
    _cpu: &Cpu,
    _matrix: &TwoFour<T>,
    _kernels: &[Kernel],
) -> Box<dyn Prepared<T>> {
    unreachable!("no kernel has this method")
}
