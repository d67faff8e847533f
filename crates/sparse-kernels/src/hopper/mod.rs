//! The `wgmma` kernels of compute capability 9.0, for 2:4 and for blocks of 64 and 128.

#[cfg(feature = "cuda")]
mod device;
mod lines;

use sparse_format::Dtype::{Bf16, E4m3, F16, I8};
use sparse_format::internal::Packer;
use sparse_format::{Dtype, Format};

use crate::DeviceInfo;
use crate::catalogue::{Entry, Kind, packer};

/// Whether these kernels have passed their tests on a card. See `docs/hopper.md`.
const ARE_PROVEN: bool = false;

static TWO_FOUR: Packer = packer!(
    sparse_format::f16, sparse_format::bf16, i8, sparse_format::E4m3
        => |cuda, TwoFour(matrix), kernels| device::prepare_two_four(cuda, matrix, kernels)
);
static BLOCKS: Packer = packer!(
    sparse_format::f16, sparse_format::bf16
        => |cuda, Bsr(matrix), kernels| device::prepare_blocks(cuda, matrix, kernels)
);

pub(crate) static KERNELS: &[Entry] = &[
    two_four("2:4-wgmma-128x64", (128, 64), 1, &[F16, Bf16]),
    two_four("2:4-wgmma-128x128", (128, 128), 1, &[F16, Bf16, I8, E4m3]),
    two_four("2:4-wgmma-128x128-cluster", (128, 128), 2, &[E4m3]),
    two_four("2:4-wgmma-128x192-cluster", (128, 192), 2, &[E4m3]),
    two_four("2:4-wgmma-128x256-cluster", (128, 256), 2, &[F16, Bf16, I8]),
    Entry {
        kind: Kind::Wgmma { tile: (128, 256), cluster: 2, has_a_in_registers: true },
        ..two_four("2:4-wgmma-128x256-registers-cluster", (128, 256), 2, &[F16, Bf16])
    },
    two_four("2:4-wgmma-256x128-cluster", (256, 128), 2, &[F16, Bf16, I8]),
    two_four("2:4-wgmma-256x192-cluster", (256, 192), 2, &[F16, Bf16]),
    blocks("bsr-wgmma-64x256", (64, 256)),
    blocks("bsr-wgmma-128x128", (128, 128)),
    blocks("bsr-wgmma-128x256", (128, 256)),
];

pub(crate) fn run_on(device: &DeviceInfo) -> bool {
    #[cfg(feature = "cuda")]
    if !device::FAMILY.is_built() {
        return false;
    }
    device.compute_capability() == (9, 0)
}

const fn two_four(
    name: &'static str,
    tile: (usize, usize),
    cluster: usize,
    dtypes: &'static [Dtype],
) -> Entry {
    let kind = Kind::Wgmma { tile, cluster, has_a_in_registers: false };
    let merit = "warpgroups multiply its tiles on Hopper's tensor cores";
    Entry {
        dtypes,
        takes_only: Some(lines::can_address),
        is_proven: ARE_PROVEN,
        may_hang: !ARE_PROVEN,
        has_short_sums: true,
        ..Entry::new(name, Format::TwoFour, kind, &TWO_FOUR, merit)
    }
}

/// A tile is one block high.
const fn blocks(name: &'static str, tile: (usize, usize)) -> Entry {
    Entry { format: Format::Bsr(tile.0), packer: &BLOCKS, ..two_four(name, tile, 1, &[F16, Bf16]) }
}
