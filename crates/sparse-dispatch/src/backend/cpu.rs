//! The CPU as a back end.

use sparse_cpu::spgemm::Numeric;
use sparse_cpu::triangular::Solver;
use sparse_cpu::{Cpu, CpuValueMap, Scratch};
use sparse_format::assembly::ValueMap;
use sparse_format::backend::{Footprint, Solve, Triangle, check_vector};
use sparse_format::{Element, Field};
use tile_layout::{AsDense, DenseMut, DenseRef, Host};

use super::Backend;
use super::private::{Gather, Refill, Substitute};
use crate::triangular::Schedule;
use crate::{Result, Target};

impl Backend for Cpu {
    type Space = Host;
    type Buffer<T: Element> = Vec<T>;

    fn target(&self) -> Target {
        Target::Cpu { threads: self.threads(), instruction_set: self.instruction_set() }
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut buffer = self.zeros(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }

    fn zeros<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        Ok(self.zeroed(len)?)
    }

    fn download<T: Element>(&self, buffer: &(impl AsDense<T> + ?Sized)) -> Result<Vec<T>> {
        let buffer = buffer.as_dense();
        check_vector("buffer", buffer.layout().rows(), buffer.layout())?;
        self.upload(buffer.column_slice(0).expect("the vector was checked"))
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

impl Gather for Cpu {
    type ValueMap = CpuValueMap;

    fn value_map(&self, map: &ValueMap) -> Result<CpuValueMap> {
        Ok(CpuValueMap::new(self, map)?)
    }

    fn gather_footprint(map: &CpuValueMap, target: usize) -> Footprint {
        Footprint::on_host(map.bytes() + target)
    }

    fn gather<T: Element>(
        &self,
        source: DenseRef<'_, T>,
        map: &CpuValueMap,
        target: &mut Vec<T>,
    ) -> Result<()> {
        map.apply(self, source.column_slice(0).expect("the vector was checked"), target);
        Ok(())
    }
}

impl Refill for Cpu {
    type Numeric<T: Field> = Numeric;

    fn host(&self) -> Cpu {
        self.clone()
    }

    fn numeric<T: Field>(&self, on_host: Numeric) -> Result<Numeric> {
        Ok(on_host)
    }

    fn numeric_scratch<T: Field>(&self, numeric: &Numeric) -> Result<Scratch> {
        Ok(numeric.scratch::<T>()?)
    }

    fn refill<T: Field>(
        &self,
        numeric: &Numeric,
        factors: [DenseRef<'_, T>; 2],
        mut product: DenseMut<'_, T>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let factors = factors.map(|values| values.column_slice(0).expect("it was checked"));
        Ok(numeric.run(factors, product.column_slice_mut(0).expect("it was checked"), scratch)?)
    }
}

impl Substitute for Cpu {
    type Solver<T: Field> = Solver;

    fn solver<T: Field>(
        &self,
        triangle: &Triangle<'_>,
        is_unit: bool,
    ) -> Result<(Solver, Vec<u32>, Schedule)> {
        let (solver, slots) = Solver::new(self, triangle, is_unit)?;
        let schedule =
            Schedule::Cpu { threads: solver.threads(), offered: self.threads(), gain: solver.gain };
        Ok((solver, slots, schedule))
    }

    fn solver_footprint<T: Field>(solver: &Solver) -> Footprint {
        Footprint::on_host(solver.held_bytes())
    }

    fn solver_scratch_bytes<T: Field>(solver: &Solver, width: usize) -> usize {
        solver.scratch_bytes::<T>(width)
    }

    fn substitute<T: Field>(
        &self,
        solver: &Solver,
        values: DenseRef<'_, T>,
        operands: Solve<'_, T, Host>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        Ok(solver.solve(values.column_slice(0).expect("it is a buffer"), operands, scratch)?)
    }
}
