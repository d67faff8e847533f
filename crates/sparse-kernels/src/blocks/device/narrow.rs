//! The host side of `blocks/narrow.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Bsr, Element};

use super::job::{Job, Pass, Work};
use super::{FAMILY, Resident, WARP_SIZE, Walker};
use crate::blocks::layout::slabs::{MAX_SIDE, Slab, slabs};
use crate::blocks::layout::stages::Stages;
use crate::blocks::layout::tiling::Tiling;
use crate::blocks::layout::work::Grain;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};

const COLS: usize = 16;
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
    pieces: CUdeviceptr,
    slabs: CUdeviceptr,
    strips_log2: u32,
    x_form: Form,
}

#[derive(Debug)]
pub(super) struct Narrow {
    kernel: EntryPoint,
    side: usize,
    strips: u32,
    slabs: DeviceBuffer<Slab>,
    /// The values in the pieces of zeros that complete the grouped kernel's pairs.
    unread_values: usize,
}

impl Narrow {
    pub fn prepare<T: Element>(
        cuda: &Cuda,
        matrix: &Bsr<T>,
        tiling: Tiling,
        stages: &Stages,
    ) -> Result<Resident<T>> {
        let (shape, block, pattern) = (matrix.shape(), matrix.block_size(), matrix.pattern());
        let side = block.min(MAX_SIDE);
        // A block has as many slabs as strips.
        let strips = block / side;
        let resident_warps = cuda.info().multiprocessors() * WARPS_PER_MULTIPROCESSOR;
        // As many warps share a strip as still run in one wave, and have a turn each.
        let block_rows = pattern.shape().rows().max(1);
        let turns = (pattern.nnz() * block / block_rows).div_ceil(WARP_DEPTH);
        let warps = (resident_warps / (block_rows * strips)).min(turns).clamp(1, MAX_WARPS);
        let grain = Grain {
            resident: resident_warps.div_ceil(warps * strips),
            tile_cols: COLS,
            least_units: LEAST_TURNS * warps * WARP_DEPTH / side,
        };

        let slabs = slabs(pattern, shape.cols(), tiling.piece_layout(), &stages.sources);
        let zero_pieces = stages.sources.iter().filter(|source| source.inside == 0).count();
        let offsets: Vec<_> = pattern.offsets().iter().map(|first| first * strips as u32).collect();
        let (name, threads) = (format!("narrow-{side}"), (warps * WARP_SIZE) as u32);
        Ok(Resident {
            walker: Box::new(Self {
                kernel: EntryPoint::load(cuda, &FAMILY, &name, T::DTYPE, threads)?,
                side,
                strips: strips as u32,
                slabs: cuda.upload_plain(&slabs)?,
                unread_values: zero_pieces * block * tiling.depth,
            }),
            work: Work::new::<T>(cuda, shape, block, &offsets, grain)?,
        })
    }
}

impl<T: Element> Walker<T> for Narrow {
    fn pattern_bytes(&self) -> usize {
        self.slabs.bytes()
    }

    fn unread_values(&self) -> usize {
        self.unread_values
    }

    unsafe fn launch(&self, pass: Pass<'_, T>) -> Result<()> {
        let Pass { launch, values: pieces, .. } = pass;
        let x_form = if launch.x.transposed().check_vector_access(self.side.min(8)).is_ok() {
            Form::ColumnRuns
        } else if launch.x.check_vector_access(2).is_ok() {
            Form::RowPairs
        } else {
            Form::Elements
        };
        let (slabs, strips) = (self.slabs.address(), self.strips);
        // SAFETY: the slabs name pieces of a validated matrix, the form was checked above, and our
        // caller vouches for the launch.
        unsafe {
            pass.run(COLS, |job, tiles| {
                let args = Args { job, pieces, slabs, strips_log2: strips.ilog2(), x_form };
                self.kernel.launch(launch.stream, [job.item_count * strips, tiles], args)
            })
        }
    }
}
