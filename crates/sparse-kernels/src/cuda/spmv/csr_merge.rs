//! The host side of `spmv/csr_merge.cuh` and `spmv/sum_carries.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Csr, Element};

use super::csr::{self, CsrBuffers};
use super::{Batch, FAMILY, Operands, Resident};
use crate::Kernel;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::merge::{Partition, SplitRow, Tile};

const TILE_THREADS: u32 = 128;
const CARRY_THREADS: u32 = 256;
const SHORT_ROW_LANES: u32 = 8;

#[repr(C)]
struct TileArgs<T: Element> {
    operands: Operands<T>,
    matrix: csr::Csr,
    tiles: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
}

#[repr(C)]
struct CarryArgs<T: Element> {
    operands: Operands<T>,
    split_rows: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
    long_rows: u32,
    rows: u32,
}

#[derive(Debug)]
pub(crate) struct CsrMerge<T> {
    sum_tiles: EntryPoint,
    sum_carries: EntryPoint,
    matrix: CsrBuffers<T>,
    tiles: DeviceBuffer<Tile>,
    split_rows: DeviceBuffer<SplitRow>,
    long_rows: u32,
    carries_per_column: u32,
}

impl<T: Element> CsrMerge<T> {
    pub fn new(cuda: &Cuda, csr: &Csr<T>, kernel: Kernel) -> Result<Self> {
        let partition = Partition::new(csr.pattern().offsets());
        Ok(Self {
            sum_tiles: EntryPoint::load(cuda, &FAMILY, kernel.name(), T::DTYPE, TILE_THREADS)?,
            sum_carries: EntryPoint::load(cuda, &FAMILY, "sum_carries", T::DTYPE, CARRY_THREADS)?,
            matrix: CsrBuffers::upload(cuda, csr)?,
            tiles: cuda.upload(&partition.tiles)?,
            split_rows: cuda.upload(&partition.split_rows)?,
            long_rows: partition.long_rows as u32,
            carries_per_column: partition.carries as u32,
        })
    }
}

impl<T: Element> Resident<T> for CsrMerge<T> {
    fn bytes(&self) -> usize {
        self.matrix.bytes() + self.tiles.bytes() + self.split_rows.bytes()
    }

    fn scratch_bytes_per_column(&self) -> usize {
        self.carries_per_column as usize * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()> {
        let &Batch { stream, operands, columns, scratch: carries } = batch;
        let &Self { long_rows, carries_per_column, .. } = self;

        let (matrix, tiles) = (self.matrix.addresses(), self.tiles.address());
        let args = TileArgs { operands, matrix, tiles, carries, carries_per_column };
        let blocks = self.tiles.len() as u32 - 1;
        // SAFETY: `Csr::new` validated the matrix, `Partition::new` kept each tile within the
        // kernel's limits, and the caller vouches for the batch.
        unsafe { self.sum_tiles.launch(stream, [blocks, columns], args) }?;
        if self.split_rows.is_empty() {
            return Ok(());
        }

        let (split_rows, rows) = (self.split_rows.address(), self.split_rows.len() as u32);
        let args = CarryArgs { operands, split_rows, carries, carries_per_column, long_rows, rows };
        let blocks = long_rows + (rows - long_rows).div_ceil(CARRY_THREADS / SHORT_ROW_LANES);
        // SAFETY: as above, and the launch above writes every carry first.
        unsafe { self.sum_carries.launch(stream, [blocks, columns], args) }
    }
}
