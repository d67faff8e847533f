//! The host side of `csr/wide.cuh` and `csr/carries.cuh`.

use std::sync::Arc;

use sparse_format::CsrPattern;
use tile_layout::DenseRef;

use super::MODULE;
use super::aggregate::RawReduction;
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
    reduction: RawReduction,
    x: Rows,
    matrix: Arrays,
    tiles: CUdeviceptr,
    carries: CUdeviceptr,
    tile_count: u32,
    lanes_log2: u32,
    aligned_values: u32,
}

#[repr(C)]
struct CarryArgs<T: Element> {
    output: Output<T>,
    reduction: RawReduction,
    matrix: Arrays,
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

/// The entry points for one way to reduce a row's terms.
pub(super) struct Kernels {
    by_vectors: EntryPoint,
    /// For an X that is not copied into vectors.
    by_elements: EntryPoint,
    join_carries: EntryPoint,
}

impl Kernels {
    pub fn load<T: Element>(
        cuda: &Cuda,
        module: &Module,
        by_vectors: &str,
        by_elements: &str,
    ) -> Result<Self> {
        let load = |name, threads| EntryPoint::load(cuda, module, name, T::DTYPE, threads);
        Ok(Self {
            by_vectors: load(by_vectors, THREADS as u32)?,
            by_elements: load(by_elements, THREADS as u32)?,
            join_carries: load("carries", CARRY_THREADS)?,
        })
    }
}

pub(super) struct Wide<T> {
    /// Those that sum.
    pub kernels: Kernels,
    matrix: Arc<CsrBuffers<T>>,
    /// For groups of 1, 2, 4 and more lanes, as far as a group should go.
    tilings: Vec<Tiling>,
    feed: Feed,
    max_blocks: u32,
}

impl<T: Element> Wide<T> {
    const SUMS_BYTES: usize = vector::<T>() * size_of::<T::Accumulator>();

    pub fn new(cuda: &Cuda, pattern: &CsrPattern, matrix: Arc<CsrBuffers<T>>) -> Result<Self> {
        Self::with_carries(cuda, pattern, matrix, Self::SUMS_BYTES, "column")
    }

    /// For products that their gate nearly always stops. Those cost what their launches and grids
    /// do, so this runs one wave of blocks, and never copies X.
    pub fn behind_a_gate(
        cuda: &Cuda,
        pattern: &CsrPattern,
        matrix: Arc<CsrBuffers<T>>,
    ) -> Result<Self> {
        let mut own = Self::with_carries(cuda, pattern, matrix, Self::SUMS_BYTES, "strided")?;
        own.max_blocks = (cuda.info().multiprocessors() * RESIDENT_BLOCKS) as u32;
        own.feed.least_copied_width = usize::MAX;
        Ok(own)
    }

    /// Keeps `carry_bytes` of scratch for each vector of each part of a split row.
    pub fn with_carries(
        cuda: &Cuda,
        pattern: &CsrPattern,
        matrix: Arc<CsrBuffers<T>>,
        carry_bytes: usize,
        by_elements: &str,
    ) -> Result<Self> {
        let (info, x_rows) = (cuda.info(), pattern.shape().cols());
        let share = pattern.nnz() / (info.multiprocessors() * TILES_TO_FILL);
        let tiling = |lanes_log2: u32| {
            let least = (MAX_SLOTS >> lanes_log2).max(MIN_SLOTS);
            let slots = share.next_multiple_of(CSR_ALIGNMENT).clamp(least, MAX_SLOTS);
            let rows = ((CELL_BYTES / Self::SUMS_BYTES) >> lanes_log2).min(MAX_ROWS);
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
        let mut feed = Feed::new::<T>(cuda, x_rows, BATCH_VECTORS, carries as usize * carry_bytes)?;
        // A gather from one column takes a sector an entry, whether or not it is copied first.
        feed.least_copied_width = 2;
        let kernels = Kernels::load::<T>(cuda, &MODULE, "wide", by_elements)?;
        Ok(Self { kernels, matrix, tilings, feed, max_blocks: u32::MAX })
    }

    /// Reduces the terms of these `values`, or else of the matrix's own.
    ///
    /// # Safety
    /// As for `Prepared::launch`, which holds for the reduction's argmax as for Y. The carries were
    /// sized for `kernels`, and `values` is a contiguous vector with one for each entry.
    pub unsafe fn reduce(
        &self,
        launch: &Launch<'_, T>,
        kernels: &Kernels,
        reduction: RawReduction,
        values: Option<DenseRef<'_, T, Device>>,
    ) -> Result<()> {
        let (mut matrix, mut aligned_values) =
            (self.matrix.addresses(), self.matrix.stored() as u32);
        if let Some(values) = values {
            let whole = values.layout().rows() / CSR_ALIGNMENT * CSR_ALIGNMENT;
            let is_aligned = values.as_ptr().addr().is_multiple_of(VECTOR_BYTES);
            matrix.values = values.as_ptr() as CUdeviceptr;
            aligned_values = if is_aligned { whole as u32 } else { 0 };
        }
        let (stream, carries) = (launch.stream, launch.scratch);
        let start = |first_column, output: Output<T>, x: Option<Rows>| {
            let lanes_log2 =
                output.vectors.next_power_of_two().ilog2().min(self.tilings.len() as u32 - 1);
            let Tiling { tiles, tile_count, split, .. } = self.tilings[lanes_log2 as usize];
            let kernel = if x.is_some() { &kernels.by_vectors } else { &kernels.by_elements };
            let (reduction, x) = (reduction.skip_columns(first_column), x.unwrap_or_default());
            let args = TileArgs {
                output,
                reduction,
                x,
                matrix,
                tiles,
                carries,
                tile_count,
                lanes_log2,
                aligned_values,
            };
            let across = output.vectors.div_ceil(1 << lanes_log2);
            let grid = [tile_count.min(self.max_blocks.div_ceil(across)), across];
            // SAFETY: `Csr::new` validated the matrix, `Partition::new` kept each tile within the
            // kernel's limits, and the caller vouches for the launch that this is a batch of.
            unsafe { kernel.launch(stream, grid, args) }?;
            if split.rows == 0 {
                return Ok(());
            }

            let SplitRowList { split_rows, long_rows, rows, .. } = split;
            let args =
                CarryArgs { output, reduction, matrix, split_rows, carries, long_rows, rows };
            let grid =
                [split.blocks(CARRY_THREADS / CARRY_LANES), output.vectors.div_ceil(CARRY_LANES)];
            // SAFETY: as above, and the launch above writes every carry first.
            unsafe { kernels.join_carries.launch(stream, grid, args) }
        };
        // SAFETY: our caller vouches for the launch.
        unsafe { self.feed.run(launch, start) }
    }
}

impl<T: Element> Prepared<T> for Wide<T> {
    fn bytes(&self) -> usize {
        self.matrix.bytes() + self.tilings.last().map_or(0, |widest| widest.arrays.bytes())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.feed.scratch_bytes::<T>(width, true)
    }

    fn scratch_bytes_in_place(&self, width: usize) -> usize {
        self.feed.scratch_bytes::<T>(width, false)
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        // SAFETY: our caller vouches for the launch.
        unsafe { self.reduce(launch, &self.kernels, RawReduction::default(), None) }
    }
}
