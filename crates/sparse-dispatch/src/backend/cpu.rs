//! The CPU as a back end.

use sparse_cpu::{Cpu, CpuMatrix, CpuSampler, Scratch};
use sparse_format::Element;
use sparse_format::internal::{check_vector, zeroed};
use tile_layout::{AsDense, DenseRef, Host};

use super::{Backend, parts};
use crate::{Result, Target};

parts::implement!(Cpu, CpuMatrix, CpuSampler);

impl Backend for Cpu {
    type Space = Host;
    type Buffer<T: Element> = Vec<T>;
    type Scratch = Scratch;
    type Matrix<T: Element> = CpuMatrix<T>;
    type Sampler<T: Element> = CpuSampler<T>;
    type Gather<T: Element> = CpuGather<T>;

    fn target(&self) -> Target {
        Target::Cpu { threads: self.threads(), instruction_set: self.instruction_set() }
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut buffer = self.zeros(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }

    fn zeros<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        Ok(zeroed(len)?)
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

pub struct CpuGather<T> {
    order: Vec<u32>,
    gathered: Vec<T>,
}

impl<T: Element> parts::Gather<T, Cpu> for CpuGather<T> {
    fn new(cpu: &Cpu, order: Vec<u32>) -> Result<Self> {
        Ok(Self { gathered: cpu.zeros(order.len())?, order })
    }

    fn apply(&mut self, vector: DenseRef<'_, T>) -> Result<DenseRef<'_, T>> {
        let vector = vector.column_slice(0).expect("the vector was checked");
        for (gathered, &from) in self.gathered.iter_mut().zip(&self.order) {
            *gathered = vector.get(from as usize).copied().unwrap_or_default();
        }
        Ok(self.gathered.as_dense())
    }
}
