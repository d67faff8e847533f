//! The host side of `blocks/general.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Bsr, Element};
use tile_layout::MatrixLayout;

use super::access::nearest_layout;
use super::job::{Job, Pass, Work};
use super::{FAMILY, Resident, Values, WARP_SIZE, Walker};
use crate::blocks::layout::work::Grain;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};

const WARPS: u32 = 4;
const SIDE: usize = 4;
const WARPS_PER_MULTIPROCESSOR: usize = 16;
/// The fewest columns of the matrix in a part, since joining parts costs a launch.
const LEAST_DEPTH: usize = 512;
/// Leaves 8 lanes along a column-major X, whose loads then fill a sector.
const MAX_LANES_ACROSS_COLUMNS: usize = 4;

#[repr(C)]
struct Args<T: Element> {
    job: Job<T>,
    values: CUdeviceptr,
    block_columns: CUdeviceptr,
    block_size: u32,
    strips: u32,
    col_lanes_log2: u32,
}

#[derive(Debug)]
pub(super) struct General {
    kernel: EntryPoint,
    block_size: u32,
    strips: u32,
    block_columns: DeviceBuffer<u32>,
}

impl General {
    pub fn prepare<T: Element>(cuda: &Cuda, matrix: &Bsr<T>) -> Result<(Resident<T>, Values<T>)> {
        let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
        let strips = block.min(shape.rows()).div_ceil(SIDE).max(1);
        let grain = Grain {
            resident: (cuda.info().multiprocessors() * WARPS_PER_MULTIPROCESSOR).div_ceil(strips),
            tile_cols: SIDE * WARP_SIZE,
            least_units: LEAST_DEPTH.div_ceil(block),
        };
        let threads = WARPS * WARP_SIZE as u32;
        let resident = Resident {
            walker: Box::new(Self {
                kernel: EntryPoint::load(cuda, &FAMILY, "general", T::DTYPE, threads)?,
                block_size: block as u32,
                strips: strips as u32,
                block_columns: cuda.upload_plain(pattern.columns())?,
            }),
            work: Work::new::<T>(cuda, shape, block, pattern.offsets(), grain)?,
        };
        Ok((resident, Values::plain(cuda, matrix.values().len())?))
    }
}

impl<T: Element> Walker<T> for General {
    fn pattern_bytes(&self) -> usize {
        self.block_columns.bytes()
    }

    unsafe fn launch(&self, pass: Pass<'_, T>) -> Result<()> {
        let Pass { launch, values, .. } = pass;
        let most = match nearest_layout(launch.x) {
            MatrixLayout::RowMajor => WARP_SIZE,
            MatrixLayout::ColMajor => MAX_LANES_ACROSS_COLUMNS,
        };
        let col_lanes = launch.x.layout().cols().div_ceil(SIDE).min(most).next_power_of_two();
        let Self { block_size, strips, .. } = *self;
        let (block_columns, col_lanes_log2) = (self.block_columns.address(), col_lanes.ilog2());
        // SAFETY: the pattern was validated, and our caller vouches for the launch.
        unsafe {
            pass.run(SIDE * col_lanes, |job, tiles| {
                let args = Args { job, values, block_columns, block_size, strips, col_lanes_log2 };
                let grid = [(job.item_count * strips).div_ceil(WARPS), tiles];
                self.kernel.launch(launch.stream, grid, args)
            })
        }
    }
}
