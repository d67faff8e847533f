//! The CPU as a back end.

use std::sync::Arc;

use sparse_cpu::{Cpu, CpuMatrix, CpuSampler, Scratch};
use sparse_format::{Csr, Element, Matrix, Product, Sample};
use tile_layout::{AsDense, DenseRef, Host};

use super::{Backend, Engine, Gather, Prepared, PreparedSampler};
use crate::target::Entry;
use crate::{Error, Kernel, Result, Target};

impl Backend for Cpu {
    type Space = Host;
    type Buffer<T: Element> = Vec<T>;

    fn target(&self) -> Target {
        Target::Cpu { threads: self.threads() }
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<Vec<T>> {
        let mut buffer = self.zeros(values.len())?;
        buffer.copy_from_slice(values);
        Ok(buffer)
    }

    fn zeros<T: Element>(&self, len: usize) -> Result<Vec<T>> {
        bytemuck::allocation::try_zeroed_vec(len)
            .map_err(|()| Error::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })
    }

    fn download<T: Element>(&self, buffer: &Vec<T>) -> Result<Vec<T>> {
        self.upload(buffer)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(())
    }
}

fn own(kernel: Kernel) -> sparse_cpu::Kernel {
    let Entry::Cpu(kernel) = kernel.0 else {
        unreachable!("selection used this back end's target")
    };
    kernel
}

impl Engine<Host> for Cpu {
    type Scratch = Scratch;
    type Prepared<T: Element> = CpuMatrix<T>;
    type Sampler<T: Element> = CpuSampler<T>;
    type Gather<T: Element> = CpuGather<T>;

    fn prepare<T: Element>(
        &self,
        matrix: &Matrix<T>,
        exact: Option<Arc<Csr<T>>>,
        kernels: &[Kernel],
    ) -> Result<CpuMatrix<T>> {
        let kernels: Vec<_> = kernels.iter().copied().map(own).collect();
        let matrix = CpuMatrix::new(self, matrix, &kernels)?;
        Ok(match exact {
            Some(exact) => matrix.masked_by(exact)?,
            None => matrix,
        })
    }

    fn prepare_sampler<T: Element>(&self, matrix: &Matrix<T>) -> Result<CpuSampler<T>> {
        Ok(CpuSampler::new(self, matrix)?)
    }

    fn prepare_gather<T: Element>(&self, order: Vec<u32>) -> Result<CpuGather<T>> {
        Ok(CpuGather { gathered: self.zeros(order.len())?, order })
    }

    fn to_host<T: Element>(&self, vector: DenseRef<'_, T>) -> Result<Vec<T>> {
        self.upload(vector.column_slice(0).expect("the vector was checked"))
    }
}

pub struct CpuGather<T> {
    order: Vec<u32>,
    gathered: Vec<T>,
}

impl<T: Element> Gather<T, Host> for CpuGather<T> {
    fn apply(&mut self, vector: DenseRef<'_, T>) -> Result<DenseRef<'_, T>> {
        let vector = vector.column_slice(0).expect("the vector was checked");
        for (gathered, &from) in self.gathered.iter_mut().zip(&self.order) {
            *gathered = vector.get(from as usize).copied().unwrap_or_default();
        }
        Ok(self.gathered.as_dense())
    }
}

impl<T: Element> Prepared<T, Host, Scratch> for CpuMatrix<T> {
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
        product: Product<'_, T, Host>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        Ok(self.multiply(own(kernel), product, scratch)?)
    }

    fn set_values(&mut self, values: DenseRef<'_, T, Host>) -> Result<bool> {
        Ok(self.set_values(&values)?)
    }
}

impl<T: Element> PreparedSampler<T, Host, Scratch> for CpuSampler<T> {
    fn scratch(&self, width: usize) -> Result<Scratch> {
        Ok(self.scratch(width)?)
    }

    fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        self.fits(scratch, width)
    }

    fn sample(&self, sample: Sample<'_, T, Host>, scratch: &mut Scratch) -> Result<()> {
        Ok(self.sample(sample, scratch)?)
    }
}
