//! The catalogue of kernels.

use std::any::Any;
use std::sync::Arc;

use sparse_format::{Csr, Element, Format, Product, bf16, f16};

use crate::csr::{CsrSpmm, CsrSpmv};
use crate::sell::SellSpmv;
use crate::simd::Stored;
use crate::spmv::ByColumn;
use crate::{Cpu, Scratch};

/// One way to multiply on the CPU. Each takes any operands. Names may change between versions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel {
    name: &'static str,
    format: Format,
    algorithm: Algorithm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Algorithm {
    CsrSpmv,
    CsrSpmm,
    SellSpmv,
}

impl Kernel {
    /// Every kernel.
    pub fn all() -> &'static [Self] {
        &[
            Self { name: "csr-simd", format: Format::Csr, algorithm: Algorithm::CsrSpmv },
            Self { name: "csr-wide", format: Format::Csr, algorithm: Algorithm::CsrSpmm },
            Self { name: "sell-8", format: Format::Sell, algorithm: Algorithm::SellSpmv },
        ]
    }

    /// The name, as `--kernel` takes it.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The format that it converts the matrix to.
    pub fn format(self) -> Format {
        self.format
    }

    pub(crate) fn prepare<T: Element>(self, cpu: &Cpu, csr: Arc<Csr<T>>) -> Box<dyn Prepared<T>> {
        *self.prepare_any(cpu, csr).downcast().expect("the element type is the matrix's own")
    }

    /// Not generic, so that the kernels are compiled once, here, and not in each calling crate.
    fn prepare_any(self, cpu: &Cpu, csr: Arc<dyn Any + Send + Sync>) -> Box<dyn Any> {
        (csr.downcast().map(|csr| self.prepare_as::<f64>(cpu, csr)))
            .or_else(|csr| csr.downcast().map(|csr| self.prepare_as::<f32>(cpu, csr)))
            .or_else(|csr| csr.downcast().map(|csr| self.prepare_as::<f16>(cpu, csr)))
            .or_else(|csr| csr.downcast().map(|csr| self.prepare_as::<bf16>(cpu, csr)))
            .expect("`Element` is sealed, and these are its types")
    }

    fn prepare_as<T: Stored>(self, cpu: &Cpu, csr: Arc<Csr<T>>) -> Box<dyn Any> {
        let prepared: Box<dyn Prepared<T>> = match self.algorithm {
            Algorithm::CsrSpmv => Box::new(ByColumn::<CsrSpmv<T>>::new(cpu, csr)),
            Algorithm::CsrSpmm => Box::new(CsrSpmm::new(cpu, csr)),
            Algorithm::SellSpmv => Box::new(ByColumn::<SellSpmv<T>>::new(cpu, csr)),
        };
        Box::new(prepared)
    }
}

/// A matrix converted and partitioned for one kernel.
pub(crate) trait Prepared<T: Element>: Send + Sync {
    /// The bytes of the matrix that one product reads.
    fn bytes(&self) -> usize;

    fn threads(&self, width: usize) -> usize;

    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// `product` must have passed its check against the matrix's shape.
    unsafe fn multiply(&self, product: Product<'_, T>, scratch: &mut Scratch);
}
