//! The `wgmma` kernels of compute capability 9.0, for 2:4 and for blocks of 64 and 128.

#[cfg(feature = "cuda")]
mod device;
mod lines;

use sparse_format::Dtype::{Bf16, E4m3, F16, I8};
use sparse_format::{Dtype, Format};

#[cfg(feature = "cuda")]
pub(crate) use self::device::{prepare_blocks, prepare_two_four};
pub(crate) use self::lines::can_address;
use crate::catalogue::Method;
use crate::{DeviceInfo, Kernel};

/// Whether these kernels have passed their tests on a card. See `docs/hopper.md`.
pub(crate) const ARE_PROVEN: bool = false;

/// A name gives the tile of Y, and then the options of the kernel's form.
pub(crate) const KERNELS: &[Kernel] = &[
    two_four("2:4-wgmma-128x64", &[F16, Bf16]),
    two_four("2:4-wgmma-128x128", &[F16, Bf16, I8, E4m3]),
    two_four("2:4-wgmma-256x128", &[F16, Bf16]),
    two_four("2:4-wgmma-128x128-cluster", &[E4m3]),
    two_four("2:4-wgmma-128x192-cluster", &[E4m3]),
    two_four("2:4-wgmma-128x256-cluster", &[F16, Bf16, I8]),
    two_four("2:4-wgmma-128x256-registers-cluster", &[F16, Bf16]),
    two_four("2:4-wgmma-256x128-cluster", &[F16, Bf16, I8]),
    two_four("2:4-wgmma-256x192-cluster", &[F16, Bf16]),
    blocks("bsr-wgmma-64x256", 64),
    blocks("bsr-wgmma-128x128", 128),
    blocks("bsr-wgmma-128x256", 128),
];

pub(crate) fn run_on(device: &DeviceInfo) -> bool {
    #[cfg(feature = "cuda")]
    if !device::FAMILY.is_built() {
        return false;
    }
    device.compute_capability() == (9, 0)
}

const fn two_four(name: &'static str, dtypes: &'static [Dtype]) -> Kernel {
    Kernel { dtypes, ..Kernel::new(name, Format::TwoFour, Method::Hopper) }
}

const fn blocks(name: &'static str, block: usize) -> Kernel {
    Kernel { dtypes: &[F16, Bf16], ..Kernel::new(name, Format::Bsr(block), Method::Hopper) }
}
