//! The `wgmma` kernels of compute capability 9.0, for 2:4 and for blocks of 64 and 128.

mod cost;
mod geometry;
#[cfg(feature = "cuda")]
mod launch;

use sparse_format::Dtype::{Bf16, E4m3, F16, I8};
use sparse_format::backend::{Entry, Profile};
use sparse_format::{Dtype, Format};

use self::geometry::Method::{self, Blocks, TwoFour, TwoFourFromRegisters, TwoFourInTurns};
use self::geometry::{Form, lines};
use super::{Variant, entry};
use crate::DeviceInfo;
use crate::cost::Load;

const HALVES: &[Dtype] = &[F16, Bf16];

pub(super) static KERNELS: &[Entry<Form>] = &[
    wgmma("2:4-wgmma-64x128-turns", TwoFourInTurns, (64, 128), 1, HALVES),
    wgmma("2:4-wgmma-128x64", TwoFour, (128, 64), 1, HALVES),
    wgmma("2:4-wgmma-128x128", TwoFour, (128, 128), 1, &[F16, Bf16, I8, E4m3]),
    wgmma("2:4-wgmma-128x128-turns-cluster", TwoFourInTurns, (128, 128), 2, HALVES),
    wgmma("2:4-wgmma-128x128-cluster", TwoFour, (128, 128), 2, &[E4m3]),
    wgmma("2:4-wgmma-128x192-cluster", TwoFour, (128, 192), 2, &[E4m3]),
    wgmma("2:4-wgmma-128x256-cluster", TwoFour, (128, 256), 2, &[F16, Bf16, I8]),
    wgmma("2:4-wgmma-128x256-registers-cluster", TwoFourFromRegisters, (128, 256), 2, HALVES),
    wgmma("2:4-wgmma-256x128-cluster", TwoFour, (256, 128), 2, &[F16, Bf16, I8]),
    wgmma("2:4-wgmma-256x192-cluster", TwoFour, (256, 192), 2, HALVES),
    wgmma("bsr-wgmma-64x256", Blocks, (64, 256), 1, HALVES),
    wgmma("bsr-wgmma-128x128", Blocks, (128, 128), 1, HALVES),
    wgmma("bsr-wgmma-128x256", Blocks, (128, 256), 1, HALVES),
    copying(wgmma("2:4-wgmma-128x128-copy", TwoFour, (128, 128), 1, &[F16, Bf16, I8, E4m3])),
    copying(wgmma("bsr-wgmma-64x256-copy", Blocks, (64, 256), 1, HALVES)),
    copying(wgmma("bsr-wgmma-128x128-copy", Blocks, (128, 128), 1, HALVES)),
];

const fn wgmma(
    name: &'static str,
    method: Method,
    (rows, cols): (usize, usize),
    cluster: usize,
    dtypes: &'static [Dtype],
) -> Entry<Form> {
    // A tile of blocks is one block high.
    let format = if matches!(method, Blocks) { Format::Bsr(rows) } else { Format::TwoFour };
    let merit = "warpgroups multiply its tiles on Hopper's tensor cores";
    let mut entry =
        entry(name, format, Form { method, rows, cols, cluster, copies_x: false }, merit);
    entry.description.takes_only = Some(lines::can_address);
    entry.description.may_hang = !entry.description.is_proven;
    entry.description.has_short_sums = true;
    entry.taking(dtypes)
}

/// The same kernel for any X, so that a plan needs no second layout of the matrix for an odd one.
const fn copying(mut entry: Entry<Form>) -> Entry<Form> {
    entry.variant.copies_x = true;
    entry.description.takes_only = None;
    entry.description.merit = "X is copied into aligned columns for Hopper's tensor cores";
    entry
}

impl Variant for Form {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        if self.method == Blocks { &launch::BLOCKS } else { &launch::TWO_FOUR }
    }

    fn copy(&self) -> &'static str {
        "swizzled"
    }

    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        cost::load(*self, profile, device)
    }

    fn runs_on(&self, device: &DeviceInfo) -> bool {
        #[cfg(feature = "cuda")]
        if !launch::MODULE.is_built() {
            return false;
        }
        device.compute_capability() == (9, 0)
    }
}
