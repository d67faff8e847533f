//! The host side of `spmv/csr_lanes.cuh`.

use std::sync::Arc;

use sparse_format::Element;

use super::csr::{self, CsrBuffers};
use super::{Batch, FAMILY, Operands, Resident};
use crate::Kernel;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, Result};

const THREADS: u32 = 128;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    matrix: csr::Csr,
    rows: u32,
}

#[derive(Debug)]
pub(super) struct CsrLanes<T> {
    entry_point: EntryPoint,
    matrix: Arc<CsrBuffers<T>>,
    rows: u32,
    lanes: u32,
}

impl<T: Element> CsrLanes<T> {
    pub fn new(
        cuda: &Cuda,
        rows: usize,
        matrix: Arc<CsrBuffers<T>>,
        kernel: Kernel,
        lanes: u32,
    ) -> Result<Self> {
        Ok(Self {
            entry_point: EntryPoint::load(cuda, &FAMILY, kernel.name(), T::DTYPE, THREADS)?,
            matrix,
            rows: rows as u32,
            lanes,
        })
    }
}

impl<T: Element> Resident<T> for CsrLanes<T> {
    fn bytes(&self) -> usize {
        self.matrix.bytes()
    }

    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()> {
        let grid = [self.rows.div_ceil(THREADS / self.lanes), batch.columns];
        let matrix = self.matrix.addresses();
        let args = Args { operands: batch.operands, matrix, rows: self.rows };
        // SAFETY: `Csr::new` validated the matrix, and the caller vouches for the batch.
        unsafe { self.entry_point.launch(batch.stream, grid, args) }
    }
}
