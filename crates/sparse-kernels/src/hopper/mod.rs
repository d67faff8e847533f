//! The `wgmma` kernels of compute capability 9.0, for 2:4 and for blocks of 64 and 128.

mod lines;

use sparse_format::Dtype::{Bf16, E4m3, F16, I8};
use sparse_format::{Dtype, Format};

pub(crate) use self::lines::can_address;
use crate::Kernel;
use crate::catalogue::Method;

pub(crate) const COMPUTE_CAPABILITY: (u32, u32) = (9, 0);
/// Whether these kernels have passed their tests on a card. See `docs/hopper.md`.
pub(crate) const ARE_PROVEN: bool = false;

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

const fn two_four(name: &'static str, dtypes: &'static [Dtype]) -> Kernel {
    Kernel { dtypes, ..Kernel::new(name, Format::TwoFour, Method::Hopper) }
}

const fn blocks(name: &'static str, block: usize) -> Kernel {
    Kernel { dtypes: &[F16, Bf16], ..Kernel::new(name, Format::Bsr(block), Method::Hopper) }
}
