//! The host side of `blocks/spmv.cuh`.

use sparse_format::Format;
use sparse_format::backend::check_padding;

use super::job::{Job, Pass, Work};
use super::{Blocks, MIXED_MODULE, MODULE, PackedValues};
use crate::kernels::blocks::pack::steps::{LANES, Steps, choose_lanes, step_order};
use crate::kernels::blocks::pack::work::Grain;
use crate::kernels::common::PANEL_COLUMNS;
use crate::kernels::launch::*;

const WARPS: u32 = 4;
const WARPS_PER_MULTIPROCESSOR: usize = 32;
/// The fewest steps in a part, since joining parts costs a launch.
const LEAST_STEPS: usize = 16;

#[repr(C)]
struct Args<T: Element> {
    job: Job<T>,
    values: CUdeviceptr,
    block_columns: CUdeviceptr,
    lanes_log2: u32,
    x_is_vector: u32,
}

pub(super) fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<W>,
) -> Result<Blocks<W, T>> {
    let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
    let resident = cuda.info().multiprocessors() * WARPS_PER_MULTIPROCESSOR;
    let (lanes, step_count) = choose_lanes(pattern, resident);
    let order = step_order(block, size_of::<W>());
    let stored = step_count * order.len();
    check_padding(Format::Bsr(block), matrix.values().len(), stored, size_of::<W>())?;
    let steps = Steps::new(pattern, block, shape.cols(), lanes);
    let grain = Grain { resident, tile_cols: PANEL_COLUMNS, least_units: LEAST_STEPS };
    let (name, threads) = (format!("spmv_{block}"), WARPS * LANES as u32);
    let load = |name: &str| load_pair::<W, T>(cuda, [&MODULE, &MIXED_MODULE], name, threads);
    let forms = Forms::load_with(&name, load)?;
    let mut arrays = Uploads::new(cuda);
    let (block_columns, lanes_log2) = (arrays.add(&steps.block_columns)?, lanes.ilog2());
    let start = move |pass: Pass<'_, T>| {
        let Pass { launch, values, .. } = pass;
        let run = (1 << block.trailing_zeros()).min(16 / size_of::<T>());
        let layout = launch.x.layout();
        let (kernel, _) = forms.for_width(layout.cols());
        let x_is_vector = u32::from(
            layout.rows().is_multiple_of(block)
                && layout.has_contiguous_columns()
                && launch.x.transposed().check_vector_access(run).is_ok(),
        );
        // SAFETY: `Steps::new` laid out a validated matrix, the vectors were checked above, and the
        // pass vouches for the launch.
        unsafe {
            pass.run(PANEL_COLUMNS, |job, passes| {
                let args = Args { job, values, block_columns, lanes_log2, x_is_vector };
                kernel.launch(launch.stream, [job.item_count.div_ceil(WARPS), passes], args)
            })
        }
    };
    let work = Work::new::<T>(cuda, shape, LANES / lanes * block, &steps.band_offsets, grain)?;
    let values = PackedValues::in_groups(cuda, block, LANES, &order, &steps.sources)?.into();
    Ok(Blocks { start: Box::new(start), pattern: arrays, work, values, unread_values: 0 })
}
