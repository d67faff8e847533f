//! The host side of `blocks/narrow.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Bsr, Element};

use super::job::{Job, Work};
use super::{FAMILY, Resident, Values, WARP_SIZE, Walker};
use crate::blocks::layout::pieces::{PieceLayout, PieceOrder};
use crate::blocks::layout::work::Grain;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Launch, Result};

const COLS: usize = 16;
const MAX_STRIP_ROWS: usize = 16;
const MAX_WARPS: usize = 8;
const WARPS_PER_MULTIPROCESSOR: usize = 24;
/// The columns of a strip that a warp has in flight.
const WARP_DEPTH: usize = 64;
/// A part takes at least this many turns, since joining parts costs a launch.
const LEAST_TURNS: usize = 8;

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
    values: CUdeviceptr,
    block_columns: CUdeviceptr,
    block_log2: u32,
    x_form: Form,
}

#[derive(Debug)]
pub(super) struct Narrow {
    kernel: EntryPoint,
    block: usize,
    block_columns: DeviceBuffer<u32>,
}

impl Narrow {
    pub fn prepare<T: Element>(cuda: &Cuda, matrix: &Bsr<T>) -> Result<Resident<T>> {
        let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
        let strips = block.div_ceil(MAX_STRIP_ROWS);
        let resident_warps = cuda.info().multiprocessors() * WARPS_PER_MULTIPROCESSOR;
        // As many warps share a strip as still run in one wave, and have a turn each.
        let block_rows = pattern.shape().rows().max(1);
        let turns = (pattern.nnz() * block / block_rows).div_ceil(WARP_DEPTH);
        let warps = (resident_warps / (block_rows * strips)).min(turns).clamp(1, MAX_WARPS);
        let grain = Grain {
            resident: resident_warps.div_ceil(warps * strips),
            tile_cols: COLS,
            least_units: LEAST_TURNS * warps * WARP_DEPTH / block,
        };

        let layout = PieceLayout { block, depth: block, order: PieceOrder::Rows };
        let source = |(index, &col)| layout.source(index, col as usize * block, shape.cols());
        let sources: Vec<_> = pattern.columns().iter().enumerate().map(source).collect();
        let (name, threads) = (format!("narrow-{}", block / strips), (warps * WARP_SIZE) as u32);
        Ok(Resident {
            walker: Box::new(Self {
                kernel: EntryPoint::load(cuda, &FAMILY, &name, T::DTYPE, threads)?,
                block,
                block_columns: cuda.upload(pattern.columns())?,
            }),
            work: Work::new::<T>(cuda, shape, block, pattern.offsets(), grain)?,
            values: Values::in_pieces(cuda, layout, &sources)?,
        })
    }
}

impl<T: Element> Walker<T> for Narrow {
    fn pattern_bytes(&self) -> usize {
        self.block_columns.bytes()
    }

    unsafe fn launch(
        &self,
        work: &Work,
        values: CUdeviceptr,
        launch: &Launch<'_, T>,
    ) -> Result<()> {
        let x_form = if launch.x.transposed().check_vector_access(self.block.min(8)).is_ok() {
            Form::ColumnRuns
        } else if launch.x.check_vector_access(2).is_ok() {
            Form::RowPairs
        } else {
            Form::Elements
        };
        let (block_columns, block_log2) = (self.block_columns.address(), self.block.ilog2());
        let strips = self.block.div_ceil(MAX_STRIP_ROWS) as u32;
        // SAFETY: the pattern was validated, the form checked above, and our caller vouches for
        // the launch.
        unsafe {
            work.run(launch, COLS, |job, tiles| {
                let args = Args { job, values, block_columns, block_log2, x_form };
                self.kernel.launch(launch.stream, [job.item_count * strips, tiles], args)
            })
        }
    }
}
