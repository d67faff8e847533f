//! Plain CSR on the device, as `csr/matrix.cuh` takes it.

use crate::kernels::csr::geometry::CSR_ALIGNMENT;
use crate::kernels::launch::*;

/// Mirrors `Csr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Arrays {
    offsets: CUdeviceptr,
    columns: CUdeviceptr,
    pub values: CUdeviceptr,
}

pub(super) struct CsrBuffers<T> {
    offsets: DeviceBuffer<u32>,
    columns: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
}

impl<T: Element> CsrBuffers<T> {
    pub fn upload(cuda: &Cuda, csr: &Csr<T>) -> Result<Self> {
        Ok(Self {
            offsets: cuda.upload_plain(csr.pattern().offsets())?,
            columns: cuda.upload_padded(csr.pattern().columns(), CSR_ALIGNMENT)?,
            values: cuda.upload_padded(csr.values(), CSR_ALIGNMENT)?,
        })
    }

    pub fn bytes(&self) -> usize {
        self.offsets.bytes() + self.columns.bytes() + self.values.bytes()
    }

    /// The padding included.
    pub fn stored(&self) -> usize {
        self.values.len()
    }

    pub fn slots(&self) -> Vec<SlotArray> {
        vec![SlotArray::of(&self.values)]
    }

    pub fn addresses(&self) -> Arrays {
        let Self { offsets, columns, values } = self;
        Arrays { offsets: offsets.address(), columns: columns.address(), values: values.address() }
    }
}
