//! The work of the 2:4 kernels.

use sparse_format::Dtype;
use sparse_format::backend::Profile;

use super::geometry::{MMA_8_WARPS, Tiling};
use super::pack::uses_tensor_cores;
use super::stream::Stream;
use super::{Form, Kind};
use crate::DeviceInfo;
use crate::cost::{Load, Unit};
use crate::kernels::common::cost::ByTiles;

/// Guesses at how much longer the products take: with one warp to each scheduler, which nothing covers
/// at a barrier; and with narrower warps, which read a third more from shared memory.
const WITH_FOUR_WARPS: f64 = 1.3;
const WITH_NARROW_WARPS: f64 = 1.1;
/// The H100 and B200 have no `mma.sp` for `e4m3`, and get a long routine in its place.
const WITHOUT_THE_INSTRUCTION: f64 = 30.0;

pub(super) fn load(form: Form, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let (dtype, input) = (form.lies_as(profile.dtype), form.lies_as(profile.input));
    let has_tensor_cores = uses_tensor_cores(input);
    let mut slowness = match (form.is_native, device.compute_capability().0) {
        (true, 9 | 10) => WITHOUT_THE_INSTRUCTION,
        // Widened, it runs at the rate of `f16`.
        (false, _) if input == Dtype::E4m3 => 2.0,
        _ => 1.0,
    };
    let count = match form.kind {
        Kind::Narrow if has_tensor_cores => {
            let stream = Stream::narrow(dtype, input);
            stream.count(stream.cols, Unit::SparseMma, device)
        }
        Kind::Narrow => {
            // On CUDA cores it skips the columns that X lacks.
            let stream = Stream::narrow(dtype, input);
            stream.count(stream.cols.min(profile.width as usize), Unit::StreamingCores, device)
        }
        Kind::Tiled(method) => {
            let Tiling { rows, cols, step, fewest_steps, threads, shared_bytes } =
                Tiling::of(method, dtype, input);
            if device.resident_blocks(shared_bytes as usize) * (threads as usize) < 256 {
                slowness *= WITH_FOUR_WARPS;
            } else if method == MMA_8_WARPS {
                slowness *= WITH_NARROW_WARPS;
            }
            let unit = if has_tensor_cores { Unit::SparseMma } else { Unit::PredicatedCores };
            ByTiles::new((rows, cols), unit, fewest_steps * step)
        }
    };
    let load = count.load(profile, device);
    Load { operations: load.operations * slowness, ..load }
}
