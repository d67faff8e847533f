//! The host side of `blocks/grouped.cuh`.

use std::sync::Arc;

use tile_layout::MatrixLayout;

use super::job::{Job, Pass, Work};
use super::{Blocks, PackedValues};
use crate::kernels::blocks::geometry::Tiling;
use crate::kernels::blocks::pack::stages::Stages;
use crate::kernels::blocks::pack::work::Grain;
use crate::kernels::launch::*;

static MODULE: Module = module!("blocks_grouped");

const STORE_RUN: usize = 4;

#[repr(C)]
struct Args<T: Element> {
    job: Job<T>,
    pieces: CUdeviceptr,
    piece_offsets: CUdeviceptr,
    x_rows: CUdeviceptr,
    directories: CUdeviceptr,
    y: Access,
    x_is_vector: u32,
}

/// The catalogue gives it only a `W` that is `T`.
pub(super) fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<W>,
    &(tiling, ref stages, ref values): &(Tiling, Stages, Arc<PackedValues<W>>),
) -> Result<Blocks<W, T>> {
    let (shape, block) = (matrix.shape(), matrix.block_size());
    let load = |name, layout| {
        EntryPoint::load(cuda, &MODULE, &format!("{block}_{name}"), T::DTYPE, tiling.threads)?
            .with_shared_memory(tiling.shared_bytes(layout) as u32)
    };
    let grain = Grain {
        resident: cuda.info().multiprocessors() * tiling.blocks_per_multiprocessor(),
        tile_cols: tiling.cols,
        least_units: Tiling::LEAST_STAGES,
    };
    let band_rows = tiling.block_rows * block;
    let by_rows = load("rows", MatrixLayout::RowMajor)?;
    let by_cols = load("cols", MatrixLayout::ColMajor)?;
    let mut arrays = Uploads::new(cuda);
    let piece_offsets = arrays.add(&stages.piece_offsets)?;
    let (x_rows, directories) = (arrays.add(&stages.x_rows)?, arrays.add(&stages.directories)?);
    let start = move |pass: Pass<'_, T>| {
        let Pass { launch, values: pieces, .. } = pass;
        let layout = nearest_layout(launch.x);
        let kernel = if layout == MatrixLayout::RowMajor { &by_rows } else { &by_cols };
        let x_is_vector = Access::new(launch.x, layout, tiling.run(layout)).is_vector;
        let y = launch.y_access(STORE_RUN);
        let args = |job| Args { job, pieces, piece_offsets, x_rows, directories, y, x_is_vector };
        // SAFETY: `Stages::new` laid out a validated matrix for this tiling, `Access::new` checked
        // the vectors, and the pass vouches for the launch.
        unsafe {
            pass.run(tiling.cols, |job, tiles| {
                kernel.launch(launch.stream, [job.item_count, tiles], args(job))
            })
        }
    };
    let work = Work::new::<T>(cuda, shape, band_rows, &stages.band_offsets, grain)?;
    let values = Arc::clone(values);
    Ok(Blocks { start: Box::new(start), pattern: arrays, work, values, unread_values: 0 })
}
