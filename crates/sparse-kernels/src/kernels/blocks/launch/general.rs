//! The host side of `blocks/general.cuh`.

use tile_layout::MatrixLayout;

use super::job::{Job, Pass, Work};
use super::{Blocks, MIXED_MODULE, MODULE, PackedValues};
use crate::kernels::blocks::geometry::general::{LEAST_DEPTH, SIDE, WARPS, col_lanes};
use crate::kernels::blocks::pack::work::Grain;
use crate::kernels::launch::*;

const WARPS_PER_MULTIPROCESSOR: usize = 16;

#[repr(C)]
struct Args<T: Element> {
    job: Job<T>,
    values: CUdeviceptr,
    block_columns: CUdeviceptr,
    block_size: u32,
    strips: u32,
    col_lanes_log2: u32,
}

pub(super) fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<W>,
) -> Result<Blocks<W, T>> {
    let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
    let strips = block.min(shape.rows()).div_ceil(SIDE).max(1);
    let grain = Grain {
        resident: (cuda.info().multiprocessors() * WARPS_PER_MULTIPROCESSOR).div_ceil(strips),
        tile_cols: SIDE * WARP_SIZE,
        least_units: LEAST_DEPTH.div_ceil(block),
    };
    let threads = WARPS * WARP_SIZE as u32;
    let kernel = load_pair::<W, T>(cuda, [&MODULE, &MIXED_MODULE], "general", threads)?;
    let mut arrays = Uploads::new(cuda);
    let block_columns = arrays.add(pattern.columns())?;
    let (block_size, strips) = (block as u32, strips as u32);
    let start = move |pass: Pass<'_, T>| {
        let Pass { launch, values, .. } = pass;
        let is_row_major = nearest_layout(launch.x) == MatrixLayout::RowMajor;
        let col_lanes = col_lanes(launch.x.layout().cols(), is_row_major);
        let col_lanes_log2 = col_lanes.ilog2();
        // SAFETY: the pattern was validated, and the pass vouches for the launch.
        unsafe {
            pass.run(SIDE * col_lanes, |job, tiles| {
                let args = Args { job, values, block_columns, block_size, strips, col_lanes_log2 };
                let grid = [(job.item_count * strips).div_ceil(WARPS), tiles];
                kernel.launch(launch.stream, grid, args)
            })
        }
    };
    let work = Work::new::<T>(cuda, shape, block, pattern.offsets(), grain)?;
    let values = PackedValues::plain(cuda, matrix.values().len())?.into();
    Ok(Blocks { start: Box::new(start), pattern: arrays, work, values, unread_values: 0 })
}
