//! A CUDA device as a back end.

use sparse_format::Element;
use sparse_kernels::internal::gather;
use sparse_kernels::{Cuda, CudaMatrix, CudaSampler, Device, DeviceBuffer, Scratch};
use tile_layout::{AsDense, DenseRef};

use super::{Backend, parts};
use crate::{Result, Target};

parts::implement!(Cuda, CudaMatrix, CudaSampler);

impl Backend for Cuda {
    type Space = Device;
    type Buffer<T: Element> = DeviceBuffer<T>;
    type Scratch = Scratch;
    type Matrix<T: Element> = CudaMatrix<T>;
    type Sampler<T: Element> = CudaSampler<T>;
    type Gather<T: Element> = CudaGather<T>;

    fn target(&self) -> Target {
        Target::Cuda(self.info().clone())
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        Ok(self.upload(values)?)
    }

    fn zeros<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        Ok(self.zeros(len)?)
    }

    fn download<T: Element>(&self, buffer: &(impl AsDense<T, Device> + ?Sized)) -> Result<Vec<T>> {
        Ok(self.download(buffer)?)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.synchronize()?)
    }
}

pub struct CudaGather<T> {
    cuda: Cuda,
    order: DeviceBuffer<u32>,
    gathered: DeviceBuffer<T>,
}

impl<T: Element> parts::Gather<T, Cuda> for CudaGather<T> {
    fn new(cuda: &Cuda, order: Vec<u32>) -> Result<Self> {
        let (gathered, order) = (cuda.zeros(order.len())?, cuda.upload_plain(&order)?);
        Ok(Self { cuda: cuda.clone(), order, gathered })
    }

    fn apply(&mut self, vector: DenseRef<'_, T, Device>) -> Result<DenseRef<'_, T, Device>> {
        gather(&self.cuda, &vector, &self.order, &mut self.gathered)?;
        Ok(self.gathered.as_dense())
    }
}
