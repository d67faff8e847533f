//! A CUDA device as a back end.

use sparse_format::Element;
use sparse_kernels::{Cuda, Device, DeviceBuffer};
use tile_layout::{AsDense, DenseRef};

use super::Backend;
use super::private::Gather;
use crate::{Result, Target};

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

    fn download<T: Element>(&self, buffer: &(impl AsDense<T, Device> + ?Sized)) -> Result<Vec<T>> {
        Ok(self.download(buffer)?)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.synchronize()?)
    }
}

impl Gather for Cuda {
    type Indices = DeviceBuffer<u32>;

    fn upload_indices(&self, order: Vec<u32>) -> Result<DeviceBuffer<u32>> {
        Ok(self.upload_plain(&order)?)
    }

    fn gather<T: Element>(
        &self,
        source: DenseRef<'_, T, Device>,
        order: &DeviceBuffer<u32>,
        target: &mut <Self as Backend>::Buffer<T>,
    ) -> Result<()> {
        Ok(self.gather(source, order, target)?)
    }
}
