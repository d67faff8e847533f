//! Rows that several tiles share, and the host side of `spmv/sum_carries.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::Element;

use super::{Batch, FAMILY};
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Operands, Result};
use crate::packing::split_rows::{SplitRow, SplitRows};

const THREADS: u32 = 256;
const SHORT_ROW_LANES: u32 = 8;

#[derive(Debug)]
pub(super) struct SplitRowBuffer {
    /// The long ones come first.
    pub rows: DeviceBuffer<SplitRow>,
    pub long_rows: u32,
    pub carries: u32,
}

impl SplitRowBuffer {
    pub fn upload(cuda: &Cuda, split: SplitRows) -> Result<Self> {
        let carries = split.carries();
        let (rows, long_rows) = split.long_first();
        Ok(Self { rows: cuda.upload_plain(&rows)?, long_rows: long_rows as u32, carries })
    }

    pub fn bytes(&self) -> usize {
        self.rows.bytes()
    }

    /// For a kernel whose blocks each take one long row, or this many short ones.
    pub fn blocks(&self, short_rows: u32) -> u32 {
        self.long_rows + (self.rows.len() as u32 - self.long_rows).div_ceil(short_rows)
    }
}

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    split_rows: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
    long_rows: u32,
    rows: u32,
}

#[derive(Debug)]
pub(super) struct SumCarries {
    entry_point: EntryPoint,
    pub split: SplitRowBuffer,
}

impl SumCarries {
    pub fn new<T: Element>(cuda: &Cuda, split: SplitRows) -> Result<Self> {
        Ok(Self {
            entry_point: EntryPoint::load(cuda, &FAMILY, "sum_carries", T::DTYPE, THREADS)?,
            split: SplitRowBuffer::upload(cuda, split)?,
        })
    }

    /// # Safety
    /// As for `Resident::launch`, and an earlier launch writes every carry to the batch's scratch.
    pub unsafe fn launch<T: Element>(&self, batch: &Batch<T>) -> Result<()> {
        let split = &self.split;
        if split.rows.is_empty() {
            return Ok(());
        }
        let args = Args {
            operands: batch.operands,
            split_rows: split.rows.address(),
            carries: batch.scratch,
            carries_per_column: split.carries,
            long_rows: split.long_rows,
            rows: split.rows.len() as u32,
        };
        let grid = [split.blocks(THREADS / SHORT_ROW_LANES), batch.columns];
        // SAFETY: the caller vouches for the batch and the carries.
        unsafe { self.entry_point.launch(batch.stream, grid, args) }
    }
}
