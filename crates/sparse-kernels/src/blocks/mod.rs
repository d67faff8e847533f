//! The block-sparse kernels, and the sampled product.

#[cfg(feature = "cuda")]
mod device;
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
#[forbid(unsafe_code)]
mod layout;

use sparse_format::{Dtype, Format};

#[cfg(feature = "cuda")]
pub use self::device::DeviceSampler;
#[cfg(feature = "cuda")]
pub(crate) use self::device::{Access, nearest_layout, prepare};
use crate::Kernel;
use crate::catalogue::Method;

pub(crate) const GROUPED: [Kernel; 5] = [
    grouped("bsr-grouped-4", 4),
    grouped("bsr-grouped-8", 8),
    grouped("bsr-grouped-16", 16),
    grouped("bsr-grouped-32", 32),
    grouped("bsr-grouped-64", 64),
];

pub(crate) const NARROW: [Kernel; 5] = [
    narrow("bsr-narrow-4", 4),
    narrow("bsr-narrow-8", 8),
    narrow("bsr-narrow-16", 16),
    narrow("bsr-narrow-32", 32),
    narrow("bsr-narrow-64", 64),
];

const SPMV: [Kernel; 4] =
    [spmv("bsr-spmv-2", 2), spmv("bsr-spmv-3", 3), spmv("bsr-spmv-4", 4), spmv("bsr-spmv-6", 6)];

pub(crate) const GENERAL: Kernel =
    Kernel { any_block: true, ..Kernel::new("bsr-general", Format::Bsr(3), Method::Blocks) };

pub(crate) const KERNELS: &[Kernel] = &[
    GROUPED[0], GROUPED[1], GROUPED[2], GROUPED[3], GROUPED[4], NARROW[0], NARROW[1], NARROW[2],
    NARROW[3], NARROW[4], SPMV[0], SPMV[1], SPMV[2], SPMV[3], GENERAL,
];

const fn grouped(name: &'static str, block: usize) -> Kernel {
    let dtypes = &[Dtype::F32, Dtype::F16, Dtype::Bf16];
    Kernel { dtypes, ..Kernel::new(name, Format::Bsr(block), Method::Blocks) }
}

const fn spmv(name: &'static str, block: usize) -> Kernel {
    Kernel::new(name, Format::Bsr(block), Method::Blocks)
}

const fn narrow(name: &'static str, block: usize) -> Kernel {
    Kernel { dtypes: &[Dtype::F16, Dtype::Bf16], ..grouped(name, block) }
}
