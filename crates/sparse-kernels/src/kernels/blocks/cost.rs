//! The work of the block kernels.

use sparse_format::backend::Profile;

use super::Method;
use super::geometry::{Tiling, general, narrow};
use crate::DeviceInfo;
use crate::cost::{Load, Unit};
use crate::kernels::common::cost::{ByColumn, ByTiles};

/// The rows of a tensor-core instruction, which a smaller block leaves partly empty.
const MMA_ROWS: f64 = 16.0;

pub fn load(method: Method, block: usize, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let (element_bytes, width) = (profile.dtype.size(), profile.width as usize);
    // The multiply-adds that it issues, over those of its tiles.
    let mut padding = 1.0;
    let tiles = match method {
        Method::Spmv => {
            // About four lanes share each row, and a block's rows share its reads of X.
            let (threads, longest_chain) = (4.0 * profile.rows, profile.longest_row / 4.0);
            let count = ByColumn { threads, longest_chain, ..ByColumn::by_rows(profile) };
            let load = count.load(profile, device);
            return Load { reread: load.reread / block as f64, ..load };
        }
        Method::Narrow => {
            let cols = narrow::cols(element_bytes);
            let tile = (block.min(narrow::MAX_SIDE), cols.min(width));
            let unit = if element_bytes == 2 { Unit::Mma } else { Unit::StreamingCores };
            if unit == Unit::Mma {
                // It multiplies all of its columns, but reads only those that X has.
                padding = cols as f64 / tile.1 as f64;
            }
            ByTiles::new(tile, unit, narrow::LEAST_TURNS * narrow::WARP_DEPTH)
        }
        Method::Grouped => {
            let Tiling { block_rows, cols, slots, depth, .. } = Tiling::new(element_bytes, block);
            let unit = if element_bytes == 2 { Unit::Mma } else { Unit::TiledCores };
            ByTiles::new((block_rows * block, cols), unit, Tiling::LEAST_STAGES * slots * depth)
        }
        Method::General => {
            let cols = general::SIDE * general::col_lanes(width, profile.has_contiguous_rows);
            let tile = (block.min(general::WARPS as usize * general::SIDE), cols.min(width));
            // It reads its values in runs, or one at a time where those do not divide a block.
            let run = if element_bytes == 8 { 2 } else { general::SIDE };
            let waste = if block.is_multiple_of(run) { 1.0 } else { 2.0 };
            ByTiles { waste, ..ByTiles::new(tile, Unit::StreamingCores, general::LEAST_DEPTH) }
        }
    };
    if tiles.unit == Unit::Mma {
        padding *= (MMA_ROWS / block as f64).max(1.0);
    }
    let load = tiles.load(profile, device);
    Load { operations: load.operations * padding, ..load }
}
