//! A bit for each position and a value for each entry, against a narrow X.

#[cfg(feature = "cuda")]
mod launch;
#[forbid(unsafe_code)]
mod pack;

use sparse_format::backend::{Entry, Profile};
use sparse_format::{Dtype, Format};

use super::two_four::stream::{ROWS, Stream};
use super::{Variant, entry};
use crate::DeviceInfo;
use crate::cost::{Load, Unit};

/// Mirrors `bitmap/narrow.cuh`.
const STREAM: Stream = Stream { cols: 16, step: 128, shared_bytes: 78_080, blocks: 2 };
/// A thread's instructions for each position, counted in `docs/cuda-kernels.md`.
const INSTRUCTIONS: f64 = 9.0;

pub(super) struct Bitmap;

pub(super) static KERNELS: &[Entry<Bitmap>] = &[entry(
    "bitmap-narrow",
    Format::Bitmap,
    Bitmap,
    "a bit for each takes less room than an index for each entry",
)
.taking(&[Dtype::F16, Dtype::Bf16])];

impl Variant for Bitmap {
    #[cfg(feature = "cuda")]
    fn packer(&self) -> &'static super::launch::Packer {
        &launch::PACKER
    }

    /// Spreading the values out takes longer than multiplying them, and as long for a zero.
    fn load(&self, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
        let padded =
            |extent: f64, multiple: usize| (extent / multiple as f64).ceil() * multiple as f64;
        let positions = padded(profile.rows, ROWS) * padded(profile.cols, STREAM.step);
        let bytes = profile.nnz * profile.element + positions / 8.0;
        let count = STREAM.count(STREAM.cols, Unit::Cores, device);
        let load = count.load(&Profile { stored: positions, bytes, ..*profile }, device);
        let operations = load.operations / STREAM.cols as f64 * INSTRUCTIONS;
        Load { stored: profile.stored, operations, ..load }
    }
}
