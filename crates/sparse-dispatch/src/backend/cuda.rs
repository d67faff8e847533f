//! A CUDA device as a back end.

use sparse_cpu::spgemm::Numeric;
use sparse_format::assembly::ValueMap;
use sparse_format::backend::{Executor, Footprint};
use sparse_format::{Element, Real};
use sparse_kernels::{Cuda, Device, DeviceBuffer, DeviceProduct, DeviceValueMap};
use tile_layout::{AsDense, DenseMut, DenseRef};

use super::Backend;
use super::private::{Gather, Refill};
use crate::{Cpu, Result, Target};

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
    type ValueMap = DeviceValueMap;

    fn value_map(&self, map: &ValueMap) -> Result<DeviceValueMap> {
        Ok(self.value_map(map)?)
    }

    fn gather_footprint(map: &DeviceValueMap, target: usize) -> Footprint {
        Footprint { host: 0, device: map.bytes() + target }
    }

    fn gather<T: Element>(
        &self,
        source: DenseRef<'_, T, Device>,
        map: &DeviceValueMap,
        target: &mut <Self as Backend>::Buffer<T>,
    ) -> Result<()> {
        Ok(self.gather(source, map, target)?)
    }
}

impl Refill for Cuda {
    type Numeric<T: Real> = DeviceProduct<T>;

    fn host(&self) -> Cpu {
        Cpu::new()
    }

    fn numeric<T: Real>(&self, on_host: Numeric) -> Result<DeviceProduct<T>> {
        let ([a, b], product) = on_host.patterns();
        Ok(DeviceProduct::new(self, [a, b, product])?)
    }

    fn numeric_scratch<T: Real>(&self, _: &DeviceProduct<T>) -> Result<Self::Scratch> {
        Ok(self.scratch(0)?)
    }

    fn refill<T: Real>(
        &self,
        numeric: &DeviceProduct<T>,
        factors: [DenseRef<'_, T, Device>; 2],
        product: DenseMut<'_, T, Device>,
        _: &mut Self::Scratch,
    ) -> Result<()> {
        Ok(numeric.run(self, factors, product)?)
    }
}
