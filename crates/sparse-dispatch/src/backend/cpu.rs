//! The CPU as a back end.

use std::sync::Arc;

use sparse_cpu::{Cpu, CpuMatrix, Kernel, Scratch};
use sparse_format::{Csr, Element, Product};
use tile_layout::Host;

use super::{Backend, Engine, Prepared};
use crate::{Error, Result, Target};

impl Backend for Cpu {
    type Space = Host;
    type Buffer<T: Element> = Vec<T>;

    fn target(&self) -> Target {
        Target::Cpu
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

impl Engine<Host> for Cpu {
    type Scratch = Scratch;
    type Prepared<T: Element> = CpuMatrix<T>;

    fn prepare<T: Element>(&self, csr: &Arc<Csr<T>>, kernel: &str) -> Result<CpuMatrix<T>> {
        let kernel = Kernel::all().iter().find(|candidate| candidate.name() == kernel);
        Ok(CpuMatrix::new(self, Arc::clone(csr), *kernel.expect("selection used the catalogue")))
    }
}

impl<T: Element> Prepared<T, Host, Scratch> for CpuMatrix<T> {
    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn scratch(&self, width: usize) -> Result<Scratch> {
        Ok(self.scratch(width)?)
    }

    fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        self.fits(scratch, width)
    }

    fn multiply(&self, product: Product<'_, T>, scratch: &mut Scratch) -> Result<()> {
        Ok(self.multiply(product, scratch)?)
    }
}
