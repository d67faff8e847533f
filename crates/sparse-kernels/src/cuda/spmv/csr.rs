//! Plain CSR on the device, as `spmv/csr.cuh` takes it.

use cust::sys::CUdeviceptr;
use sparse_format::Element;

use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::CSR_ALIGNMENT;

#[repr(C)]
pub(super) struct Csr {
    offsets: CUdeviceptr,
    columns: CUdeviceptr,
    values: CUdeviceptr,
}

#[derive(Debug)]
pub(super) struct CsrBuffers<T> {
    offsets: DeviceBuffer<u32>,
    columns: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
}

impl<T: Element> CsrBuffers<T> {
    pub fn upload(cuda: &Cuda, csr: &sparse_format::Csr<T>) -> Result<Self> {
        Ok(Self {
            offsets: cuda.upload_plain(csr.pattern().offsets())?,
            columns: cuda.upload_padded(csr.pattern().columns(), CSR_ALIGNMENT)?,
            values: cuda.upload_padded(csr.values(), CSR_ALIGNMENT)?,
        })
    }

    pub fn bytes(&self) -> usize {
        self.offsets.bytes() + self.columns.bytes() + self.values.bytes()
    }

    pub fn addresses(&self) -> Csr {
        let Self { offsets, columns, values } = self;
        Csr { offsets: offsets.address(), columns: columns.address(), values: values.address() }
    }
}
