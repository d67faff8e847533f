//! The host side of `spmv/csr_merge.cuh`.

use std::sync::Arc;

use cust::sys::CUdeviceptr;
use sparse_format::{CsrPattern, Element};

use super::csr::{self, CsrBuffers};
use super::split_rows::SumCarries;
use super::{Batch, FAMILY, Operands, Resident};
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::merge::{Limits, Partition, Tile};

const THREADS: u32 = 128;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    matrix: csr::Csr,
    tiles: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
}

#[derive(Debug)]
pub(super) struct CsrMerge<T> {
    entry_point: EntryPoint,
    matrix: Arc<CsrBuffers<T>>,
    tiles: DeviceBuffer<Tile>,
    finish: SumCarries,
}

impl<T: Element> CsrMerge<T> {
    pub fn new(cuda: &Cuda, pattern: &CsrPattern, matrix: Arc<CsrBuffers<T>>) -> Result<Self> {
        let Partition { tiles, split } = Partition::new(pattern.offsets(), Limits::CSR_MERGE);
        Ok(Self {
            entry_point: EntryPoint::load(cuda, &FAMILY, "csr_merge", T::DTYPE, THREADS)?,
            matrix,
            tiles: cuda.upload_plain(&tiles)?,
            finish: SumCarries::new::<T>(cuda, split)?,
        })
    }
}

impl<T: Element> Resident<T> for CsrMerge<T> {
    fn bytes(&self) -> usize {
        self.matrix.bytes() + self.tiles.bytes() + self.finish.split.bytes()
    }

    fn sums_per_column(&self) -> u32 {
        self.finish.split.carries
    }

    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()> {
        let args = Args {
            operands: batch.operands,
            matrix: self.matrix.addresses(),
            tiles: self.tiles.address(),
            carries: batch.scratch,
            carries_per_column: self.finish.split.carries,
        };
        let grid = [self.tiles.len() as u32 - 1, batch.columns];
        // SAFETY: `Csr::new` validated the matrix, `Partition::new` kept each tile within the
        // kernel's limits, the tiles write every carry, and the caller vouches for the batch.
        unsafe {
            self.entry_point.launch(batch.stream, grid, args)?;
            self.finish.launch(batch)
        }
    }
}
