//! The host side of `csr/wide.cuh` and `csr/carries.cuh`.

use std::sync::Arc;

use sparse_format::CsrPattern;

use super::MODULE;
use super::buffers::{Arrays, CsrBuffers};
use super::feed::{Feed, Output};
use crate::kernels::csr::geometry::CSR_ALIGNMENT;
use crate::kernels::csr::pack::merge::{Limits, Partition};
use crate::kernels::launch::*;

const THREADS: usize = 128;
const MAX_SLOTS: usize = 1024;
/// In a smaller tile, finding the entries takes longer than gathering for them.
const MIN_SLOTS: usize = 256;
const MAX_ROWS: usize = 254;
const CELL_BYTES: usize = 8192;
const MAX_TILE_COLUMNS: usize = 128;
const MAX_LANES: usize = 32;
/// As many lanes as read a whole cache line.
const LINE_LANES: usize = 8;
/// A matrix is cut into at least this many tiles for each multiprocessor, if it is large enough.
const TILES_TO_FILL: usize = 12;
/// A batch this wide spends a sixteenth or less of its bytes on reading the matrix again.
const BATCH_VECTORS: usize = 16;
/// What fits on a multiprocessor, of the larger of the two kernels.
const RESIDENT_BLOCKS: usize = 4;
const CARRY_THREADS: u32 = 256;
const CARRY_LANES: u32 = 8;

#[repr(C)]
struct TileArgs<T: Element> {
    output: Output<T>,
    x: Rows,
    matrix: Arrays,
    tiles: CUdeviceptr,
    carries: CUdeviceptr,
    tile_count: u32,
    lanes_log2: u32,
}

#[repr(C)]
struct CarryArgs<T: Element> {
    output: Output<T>,
    split_rows: CUdeviceptr,
    carries: CUdeviceptr,
    long_rows: u32,
    rows: u32,
}

struct Tiling {
    tiles: CUdeviceptr,
    tile_count: u32,
    split: SplitRowList,
    arrays: Uploads,
}

pub(super) struct Wide<T> {
    by_vectors: EntryPoint,
    by_elements: EntryPoint,
    sum_carries: EntryPoint,
    matrix: Arc<CsrBuffers<T>>,
    /// For groups of 1, 2, 4 and more lanes, as far as a group should go.
    tilings: Vec<Tiling>,
    feed: Feed,
    max_blocks: u32,
}

impl<T: Element> Wide<T> {
    pub fn new(cuda: &Cuda, pattern: &CsrPattern, matrix: Arc<CsrBuffers<T>>) -> Result<Self> {
        let (info, x_rows) = (cuda.info(), pattern.shape().cols());
        let sums_bytes = vector::<T>() * size_of::<T::Accumulator>();
        let share = pattern.nnz() / (info.multiprocessors() * TILES_TO_FILL);
        let tiling = |lanes_log2: u32| {
            let least = (MAX_SLOTS >> lanes_log2).max(MIN_SLOTS);
            let slots = share.next_multiple_of(CSR_ALIGNMENT).clamp(least, MAX_SLOTS);
            let rows = ((CELL_BYTES / sums_bytes) >> lanes_log2).min(MAX_ROWS);
            // Threads share whatever a tile holds, so half of one is better than a split row.
            let limits = Limits { slots, steps: slots + rows, rows, slack: slots / 2 };
            let Partition { tiles, split } = Partition::new(pattern.offsets(), limits);
            let (tile_count, mut arrays) = (tiles.len() as u32 - 1, Uploads::new(cuda));
            let (tiles, split) = (arrays.add(&tiles)?, SplitRowList::upload(&mut arrays, split)?);
            Ok(Tiling { tiles, tile_count, split, arrays })
        };

        // Column tiles run one after another, so narrower ones can keep their part of X in L2.
        let cached_lanes = info.l2_bytes() / 2 / (x_rows.max(1) * VECTOR_BYTES);
        let widest = (MAX_TILE_COLUMNS / vector::<T>()).min(MAX_LANES);
        let lanes = if 2 * cached_lanes >= LINE_LANES {
            cached_lanes.clamp(LINE_LANES, widest)
        } else {
            widest
        };
        let tilings = (0..=lanes.ilog2()).map(tiling).collect::<Result<Vec<_>>>()?;
        let carries = tilings.iter().map(|tiling| tiling.split.carries).max().unwrap_or(0);
        let mut feed = Feed::new::<T>(cuda, x_rows, BATCH_VECTORS, carries as usize * sums_bytes)?;
        // A gather from one column takes a sector an entry, whether or not it is copied first.
        feed.least_copied_width = 2;
        Ok(Self {
            by_vectors: EntryPoint::load(cuda, &MODULE, "wide", T::DTYPE, THREADS as u32)?,
            by_elements: EntryPoint::load(cuda, &MODULE, "strided", T::DTYPE, THREADS as u32)?,
            sum_carries: EntryPoint::load(cuda, &MODULE, "carries", T::DTYPE, CARRY_THREADS)?,
            matrix,
            tilings,
            feed,
            max_blocks: u32::MAX,
        })
    }

    /// For products that their gate nearly always stops. Those cost what their launches and grids
    /// do, so this runs one wave of blocks, and never copies X.
    pub fn behind_a_gate(mut self, cuda: &Cuda) -> Self {
        self.max_blocks = (cuda.info().multiprocessors() * RESIDENT_BLOCKS) as u32;
        self.feed.least_copied_width = usize::MAX;
        self
    }

    /// # Safety
    /// As for `Prepared::launch`, and the arguments are a batch of `self.feed`.
    unsafe fn launch_batch(
        &self,
        launch: &Launch<'_, T>,
        output: Output<T>,
        x: Option<Rows>,
        carries: CUdeviceptr,
    ) -> Result<()> {
        let lanes_log2 =
            output.vectors.next_power_of_two().ilog2().min(self.tilings.len() as u32 - 1);
        let Tiling { tiles, tile_count, split, .. } = self.tilings[lanes_log2 as usize];
        let sum_tiles = if x.is_some() { &self.by_vectors } else { &self.by_elements };
        let (matrix, x) = (self.matrix.addresses(), x.unwrap_or_default());
        let args = TileArgs { output, x, matrix, tiles, carries, tile_count, lanes_log2 };
        let across = output.vectors.div_ceil(1 << lanes_log2);
        let grid = [tile_count.min(self.max_blocks.div_ceil(across)), across];
        // SAFETY: `Csr::new` validated the matrix, `Partition::new` kept each tile within the
        // kernel's limits, and the caller vouches for the batch.
        unsafe { sum_tiles.launch(launch.stream, grid, args) }?;
        if split.rows == 0 {
            return Ok(());
        }

        let SplitRowList { split_rows, long_rows, rows, .. } = split;
        let args = CarryArgs { output, split_rows, carries, long_rows, rows };
        let grid =
            [split.blocks(CARRY_THREADS / CARRY_LANES), output.vectors.div_ceil(CARRY_LANES)];
        // SAFETY: as above, and the launch above writes every carry first.
        unsafe { self.sum_carries.launch(launch.stream, grid, args) }
    }
}

impl<T: Element> Prepared<T> for Wide<T> {
    fn bytes(&self) -> usize {
        self.matrix.bytes() + self.tilings.last().map_or(0, |widest| widest.arrays.bytes())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.feed.scratch_bytes::<T>(width)
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        // SAFETY: our caller vouches for the launch.
        unsafe { self.feed.run(launch, |y, x, carries| self.launch_batch(launch, y, x, carries)) }
    }
}
