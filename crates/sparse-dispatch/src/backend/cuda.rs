//! A CUDA device as a back end.

use std::sync::Arc;

use sparse_format::{Csr, Element, Matrix, Product, Sample};
use sparse_kernels::{Cuda, Device, DeviceBuffer, DeviceMatrix, DeviceSampler, Scratch};
use tile_layout::{AsDense, DenseRef};

use super::{Backend, Engine, Gather, Prepared, PreparedSampler};
use crate::target::Entry;
use crate::{Kernel, Result, Target};

impl Backend for Cuda {
    type Space = Device;
    type Buffer<T: Element> = DeviceBuffer<T>;

    fn target(&self) -> Target {
        Target::Cuda(self.info().clone())
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        Ok(self.upload(values)?)
    }

    fn zeros<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        Ok(self.zeros(len)?)
    }

    fn download<T: Element>(&self, buffer: &DeviceBuffer<T>) -> Result<Vec<T>> {
        Ok(self.download(buffer)?)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.synchronize()?)
    }
}

pub(crate) fn own(kernel: Kernel) -> sparse_kernels::Kernel {
    let Entry::Cuda(kernel) = kernel.0 else {
        unreachable!("selection used this back end's target")
    };
    kernel
}

impl Engine<Device> for Cuda {
    type Scratch = Scratch;
    type Prepared<T: Element> = DeviceMatrix<T>;
    type Sampler<T: Element> = DeviceSampler<T>;
    type Gather<T: Element> = CudaGather<T>;

    fn prepare<T: Element>(
        &self,
        matrix: &Matrix<T>,
        exact: Option<Arc<Csr<T>>>,
        kernels: &[Kernel],
    ) -> Result<DeviceMatrix<T>> {
        let kernels: Vec<_> = kernels.iter().copied().map(own).collect();
        let matrix = DeviceMatrix::new(self, matrix, &kernels)?;
        Ok(match exact {
            Some(exact) => matrix.masked_by(&exact)?,
            None => matrix,
        })
    }

    fn prepare_sampler<T: Element>(&self, matrix: &Matrix<T>) -> Result<DeviceSampler<T>> {
        Ok(DeviceSampler::new(self, matrix)?)
    }

    fn prepare_gather<T: Element>(&self, order: Vec<u32>) -> Result<CudaGather<T>> {
        Ok(CudaGather {
            cuda: self.clone(),
            gathered: self.zeros(order.len())?,
            order: self.upload(&order)?,
        })
    }

    fn to_host<T: Element>(&self, vector: DenseRef<'_, T, Device>) -> Result<Vec<T>> {
        Ok(self.download(&vector)?)
    }
}

pub struct CudaGather<T> {
    cuda: Cuda,
    order: DeviceBuffer<u32>,
    gathered: DeviceBuffer<T>,
}

impl<T: Element> Gather<T, Device> for CudaGather<T> {
    fn apply(&mut self, vector: DenseRef<'_, T, Device>) -> Result<DenseRef<'_, T, Device>> {
        self.cuda.gather(&vector, &self.order, &mut self.gathered)?;
        Ok(self.gathered.as_dense())
    }
}

impl<T: Element> Prepared<T, Device, Scratch> for DeviceMatrix<T> {
    fn bytes(&self, kernel: Kernel) -> usize {
        self.bytes(own(kernel)).expect("each route's kernel was prepared")
    }

    fn scratch(&self, width: usize) -> Result<Scratch> {
        Ok(self.scratch(width)?)
    }

    fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        self.fits(scratch, width)
    }

    fn multiply(
        &self,
        kernel: Kernel,
        product: Product<'_, T, Device>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        Ok(self.multiply(own(kernel), product, scratch)?)
    }

    fn set_values(&mut self, values: DenseRef<'_, T, Device>) -> Result<bool> {
        Ok(self.set_values(&values)?)
    }
}

impl<T: Element> PreparedSampler<T, Device, Scratch> for DeviceSampler<T> {
    fn scratch(&self, width: usize) -> Result<Scratch> {
        Ok(self.scratch(width)?)
    }

    fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        self.fits(scratch, width)
    }

    fn sample(&self, sample: Sample<'_, T, Device>, scratch: &mut Scratch) -> Result<()> {
        Ok(self.sample(sample, scratch)?)
    }
}
