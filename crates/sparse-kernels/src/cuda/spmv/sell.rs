//! The host side of `spmv/sell.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Csr, Element};

use super::{Batch, FAMILY, Operands, Resident};
use crate::Kernel;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::sell::{PackedSell, Slice};

const THREADS: u32 = 128;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    slices: CUdeviceptr,
    indices: CUdeviceptr,
    values: CUdeviceptr,
    row_order: CUdeviceptr,
    rows: u32,
}

#[derive(Debug)]
pub(crate) struct Sell<T> {
    entry_point: EntryPoint,
    slices: DeviceBuffer<Slice>,
    indices: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
    row_order: DeviceBuffer<u32>,
    rows: u32,
}

impl<T: Element> Sell<T> {
    pub fn new(cuda: &Cuda, csr: &Csr<T>, kernel: Kernel) -> Result<Self> {
        let entry_point = EntryPoint::load(cuda, &FAMILY, kernel.name(), T::DTYPE, THREADS)?;
        let packed = PackedSell::new(csr)?;
        Ok(Self {
            entry_point,
            slices: cuda.upload_plain(&packed.slices)?,
            indices: cuda.upload_plain(&packed.indices)?,
            values: cuda.upload(&packed.values)?,
            row_order: cuda.upload_plain(&packed.row_order)?,
            rows: csr.shape().rows() as u32,
        })
    }
}

impl<T: Element> Resident<T> for Sell<T> {
    fn bytes(&self) -> usize {
        self.slices.bytes() + self.indices.bytes() + self.values.bytes() + self.row_order.bytes()
    }

    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()> {
        let args = Args {
            operands: batch.operands,
            slices: self.slices.address(),
            indices: self.indices.address(),
            values: self.values.address(),
            row_order: self.row_order.address(),
            rows: self.rows,
        };
        let grid = [self.rows.div_ceil(THREADS), batch.columns];
        // SAFETY: `PackedSell::new` laid out a validated matrix, an empty row order has a null
        // address, and the caller vouches for the batch.
        unsafe { self.entry_point.launch(batch.stream, grid, args) }
    }
}
