//! A CUDA device as a back end.

use sparse_cpu::spgemm::Numeric;
use sparse_format::assembly::ValueMap;
use sparse_format::backend::{Executor, Footprint, Solve, Triangle};
use sparse_format::{Element, Field};
use sparse_kernels::{Cuda, Device, DeviceBuffer, DeviceProduct, DeviceSolver, DeviceValueMap};
use tile_layout::{AsDense, DenseMut, DenseRef};

use super::Backend;
use super::private::{Gather, Refill, Substitute};
use crate::triangular::Schedule;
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
    type Numeric<T: Field> = DeviceProduct<T>;

    fn host(&self) -> Cpu {
        Cpu::new()
    }

    fn numeric<T: Field>(&self, on_host: Numeric) -> Result<DeviceProduct<T>> {
        let ([a, b], product) = on_host.patterns();
        Ok(DeviceProduct::new(self, [a, b, product])?)
    }

    fn numeric_scratch<T: Field>(&self, _: &DeviceProduct<T>) -> Result<Self::Scratch> {
        Ok(self.scratch(0)?)
    }

    fn refill<T: Field>(
        &self,
        numeric: &DeviceProduct<T>,
        factors: [DenseRef<'_, T, Device>; 2],
        product: DenseMut<'_, T, Device>,
        _: &mut Self::Scratch,
    ) -> Result<()> {
        Ok(numeric.run(self, factors, product)?)
    }
}

impl Substitute for Cuda {
    type Solver<T: Field> = DeviceSolver<T>;

    fn solver<T: Field>(
        &self,
        triangle: &Triangle<'_>,
        is_unit: bool,
    ) -> Result<(DeviceSolver<T>, Vec<u32>, Schedule)> {
        let (solver, slots) = DeviceSolver::new(self, triangle, is_unit)?;
        let schedule = Schedule::Cuda { launches: solver.launches() };
        Ok((solver, slots, schedule))
    }

    fn solver_footprint<T: Field>(solver: &DeviceSolver<T>) -> Footprint {
        solver.footprint()
    }

    fn solver_scratch_bytes<T: Field>(_: &DeviceSolver<T>, _: usize) -> usize {
        0
    }

    fn substitute<T: Field>(
        &self,
        solver: &DeviceSolver<T>,
        values: DenseRef<'_, T, Device>,
        operands: Solve<'_, T, Device>,
        _: &mut Self::Scratch,
    ) -> Result<()> {
        Ok(solver.solve(self, values, operands)?)
    }
}
