//! The host side of `blocks/spmv.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::internal::check_padding;
use sparse_format::{Bsr, Element, Format};

use super::job::{Job, Pass, Work};
use super::{Resident, Values, Walker};
use crate::blocks::layout::steps::{LANES, Steps, choose_lanes, step_order};
use crate::blocks::layout::work::Grain;
use crate::cuda::launch::{EntryPoint, Family, family};
use crate::cuda::{Cuda, DeviceBuffer, Result};

static FAMILY: Family = family!("blocks_spmv");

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

#[derive(Debug)]
pub(super) struct Spmv {
    kernel: EntryPoint,
    block: usize,
    lanes_log2: u32,
    block_columns: DeviceBuffer<u32>,
}

impl Spmv {
    pub fn prepare<T: Element>(cuda: &Cuda, matrix: &Bsr<T>) -> Result<(Resident<T>, Values<T>)> {
        let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
        let resident = cuda.info().multiprocessors() * WARPS_PER_MULTIPROCESSOR;
        let (lanes, step_count) = choose_lanes(pattern, resident);
        let order = step_order(block, size_of::<T>());
        let stored = step_count * order.len();
        check_padding(Format::Bsr(block), matrix.values().len(), stored, size_of::<T>())?;
        let steps = Steps::new(pattern, block, shape.cols(), lanes);
        let grain = Grain { resident, tile_cols: 1, least_units: LEAST_STEPS };
        let threads = WARPS * LANES as u32;
        let resident = Resident {
            walker: Box::new(Self {
                kernel: EntryPoint::load(cuda, &FAMILY, &block.to_string(), T::DTYPE, threads)?,
                block,
                lanes_log2: lanes.ilog2(),
                block_columns: cuda.upload_plain(&steps.block_columns)?,
            }),
            work: Work::new::<T>(cuda, shape, LANES / lanes * block, &steps.band_offsets, grain)?,
        };
        Ok((resident, Values::in_groups(cuda, block, LANES, &order, &steps.sources)?))
    }
}

impl<T: Element> Walker<T> for Spmv {
    fn pattern_bytes(&self) -> usize {
        self.block_columns.bytes()
    }

    unsafe fn launch(&self, pass: Pass<'_, T>) -> Result<()> {
        let Pass { launch, values, .. } = pass;
        let run = (1 << self.block.trailing_zeros()).min(16 / size_of::<T>());
        let layout = launch.x.layout();
        let x_is_vector = u32::from(
            layout.rows().is_multiple_of(self.block)
                && layout.has_contiguous_columns()
                && launch.x.transposed().check_vector_access(run).is_ok(),
        );
        let (block_columns, lanes_log2) = (self.block_columns.address(), self.lanes_log2);
        // SAFETY: `Steps::new` laid out a validated matrix, the vectors were checked above, and our
        // caller vouches for the launch.
        unsafe {
            pass.run(1, |job, columns| {
                let args = Args { job, values, block_columns, lanes_log2, x_is_vector };
                self.kernel.launch(launch.stream, [job.item_count.div_ceil(WARPS), columns], args)
            })
        }
    }
}
