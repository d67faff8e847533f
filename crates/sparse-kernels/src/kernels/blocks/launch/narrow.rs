//! The host side of `blocks/narrow.cuh` and `blocks/narrow_single.cuh`.

use std::sync::Arc;

use super::job::{Job, Pass, Work};
use super::{Blocks, MODULE, PackedValues};
use crate::kernels::blocks::geometry::Tiling;
use crate::kernels::blocks::geometry::narrow::{self, LEAST_TURNS, MAX_SIDE, WARP_DEPTH};
use crate::kernels::blocks::pack::slabs::slabs;
use crate::kernels::blocks::pack::stages::Stages;
use crate::kernels::blocks::pack::work::Grain;
use crate::kernels::launch::*;

const MAX_WARPS: usize = 8;

#[derive(Clone, Copy)]
#[repr(u32)]
enum Form {
    Elements,
    RowPairs,
    ColumnRuns,
}

#[repr(C)]
struct Args<T: Element> {
    job: Job<T>,
    pieces: CUdeviceptr,
    slabs: CUdeviceptr,
    strips_log2: u32,
    x_form: Form,
}

/// The catalogue gives it only a `W` that is `T`.
pub(super) fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<W>,
    &(tiling, ref stages, ref values): &(Tiling, Stages, Arc<PackedValues<W>>),
) -> Result<Blocks<W, T>> {
    let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
    let side = block.min(MAX_SIDE);
    // A block has as many slabs as strips.
    let strips = block / side;
    let resident_warps = cuda.info().multiprocessors() * narrow::resident_warps(size_of::<W>());
    let tile_cols = narrow::cols(size_of::<W>());
    // As many warps share a strip as still run in one wave, and have a turn each.
    let block_rows = pattern.shape().rows().max(1);
    let turns = (pattern.nnz() * block / block_rows).div_ceil(WARP_DEPTH);
    let warps = (resident_warps / (block_rows * strips)).min(turns).clamp(1, MAX_WARPS);
    let grain = Grain {
        resident: resident_warps.div_ceil(warps * strips),
        tile_cols,
        least_units: LEAST_TURNS * warps * WARP_DEPTH / side,
    };

    let slabs = slabs(pattern, shape.cols(), tiling.piece_layout(), &stages.sources);
    let zero_pieces = stages.sources.iter().filter(|source| source.inside == 0).count();
    let offsets: Vec<_> = pattern.offsets().iter().map(|first| first * strips as u32).collect();
    let (name, threads) = (format!("narrow_{side}"), (warps * WARP_SIZE) as u32);
    let kernel = EntryPoint::load(cuda, &MODULE, &name, T::DTYPE, threads)?;
    let mut arrays = Uploads::new(cuda);
    let (slabs, strips) = (arrays.add(&slabs)?, strips as u32);
    // The pieces of zeros that complete the grouped kernel's pairs.
    let unread_values = zero_pieces * block * tiling.depth;
    let start = move |pass: Pass<'_, T>| {
        let Pass { launch, values: pieces, .. } = pass;
        let x_form = if launch.x.transposed().check_vector_access(side.min(8)).is_ok() {
            Form::ColumnRuns
        } else if launch.x.check_vector_access(2).is_ok() {
            Form::RowPairs
        } else {
            Form::Elements
        };
        // SAFETY: the slabs name pieces of a validated matrix, the form was checked above, and the
        // pass vouches for the launch.
        unsafe {
            pass.run(tile_cols, |job, tiles| {
                let args = Args { job, pieces, slabs, strips_log2: strips.ilog2(), x_form };
                kernel.launch(launch.stream, [job.item_count * strips, tiles], args)
            })
        }
    };
    let work = Work::new::<T>(cuda, shape, block, &offsets, grain)?;
    let values = Arc::clone(values);
    Ok(Blocks { start: Box::new(start), pattern: arrays, work, values, unread_values })
}
