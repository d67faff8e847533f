//! The work of the 2:4 kernels.

use sparse_format::backend::Profile;

use super::geometry::{Method, Tiling};
use super::pack::uses_tensor_cores;
use crate::cost::Unit;
use crate::kernels::common::cost::ByTiles;

pub(super) fn count(method: Method, profile: &Profile<'_>) -> ByTiles {
    let Tiling { rows, cols, step, fewest_steps, .. } =
        Tiling::of(method, profile.dtype, profile.input);
    let (cols, unit) = match method {
        _ if uses_tensor_cores(profile.input) => (cols, Unit::SparseMma),
        // On CUDA cores it skips the columns that X lacks.
        Method::Narrow => (cols.min(profile.width as usize), Unit::StreamingCores),
        _ => (cols, Unit::PredicatedCores),
    };
    ByTiles::new((rows, cols), unit, fewest_steps * step)
}
