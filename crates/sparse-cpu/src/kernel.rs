//! The catalogue of kernels.

use std::any::Any;

use sparse_format::{Dtype, Element, Format, Matrix, Product, bf16, f16};

use crate::csr::{CsrSpmm, CsrSpmv};
use crate::sell::SellSpmv;
use crate::simd::Stored;
use crate::spmv::ByColumn;
use crate::{Cpu, Scratch, blocks, two_four};

/// One way to multiply on the CPU.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Kernel {
    pub(crate) name: &'static str,
    pub(crate) format: Format,
    /// Whether it takes blocks of any size, of which `format` gives one.
    pub(crate) any_block: bool,
    pub(crate) dtypes: &'static [Dtype],
    pub(crate) method: Method,
}

/// Which code lays the matrix out and runs the kernel. Kernels of one method share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Method {
    CsrSpmv,
    CsrSpmm,
    SellSpmv,
    TwoFour,
    Blocks,
}

const UNSTRUCTURED: &[Kernel] = &[
    Kernel::new("csr-simd", Format::Csr, Method::CsrSpmv),
    Kernel::CSR_WIDE,
    Kernel::new("sell-8", Format::Sell, Method::SellSpmv),
];

impl Kernel {
    pub(crate) const CSR_WIDE: Self = Self::new("csr-wide", Format::Csr, Method::CsrSpmm);

    /// A kernel for one format and every element type.
    pub(crate) const fn new(name: &'static str, format: Format, method: Method) -> Self {
        Self { name, format, any_block: false, dtypes: Dtype::ALL, method }
    }

    /// Every kernel.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        [UNSTRUCTURED, two_four::KERNELS, blocks::KERNELS].into_iter().flatten().copied()
    }

    /// The kernel's name, which may change between releases.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The format in which it keeps its matrix. One that takes any block size gives one of them.
    pub fn format(self) -> Format {
        self.format
    }

    /// Whether it runs on this format and element type. If so, it takes any operands.
    pub fn supports(self, format: Format, dtype: Dtype) -> bool {
        let takes_format =
            format == self.format || (self.any_block && matches!(format, Format::Bsr(_)));
        takes_format && self.dtypes.contains(&dtype)
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(self.name)
    }
}

/// A matrix converted and partitioned for the kernels of one method.
pub(crate) trait Prepared<T: Element>: Send + Sync {
    /// The bytes of the matrix that one pass of `kernel` reads.
    fn bytes(&self, kernel: Kernel) -> usize;

    /// Enough for any of its kernels and any operands of up to this width.
    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// `kernel` is one that it was prepared for. `product` has passed its check against the matrix's
    /// shape, Y is not empty, and the scratch is large enough.
    unsafe fn multiply(&self, kernel: Kernel, product: Product<'_, T>, scratch: &mut Scratch);

    /// Replaces the values, of which there are as many as before, and returns true. Or returns
    /// false, if the layout depends on them.
    fn set_values(&mut self, _values: &[T]) -> bool {
        false
    }
}

/// Lays `matrix` out for `kernels`, which have one method and all take it.
pub(crate) fn prepare<T: Element>(
    cpu: &Cpu,
    matrix: &Matrix<T>,
    kernels: &[Kernel],
) -> Box<dyn Prepared<T>> {
    *prepare_any(cpu, matrix, kernels).downcast().expect("the element type is the matrix's own")
}

/// Not generic, so that the kernels are compiled once, here, and not in each calling crate.
fn prepare_any(cpu: &Cpu, matrix: &dyn Any, kernels: &[Kernel]) -> Box<dyn Any> {
    (prepare_as::<f64>(cpu, matrix, kernels))
        .or_else(|| prepare_as::<f32>(cpu, matrix, kernels))
        .or_else(|| prepare_as::<f16>(cpu, matrix, kernels))
        .or_else(|| prepare_as::<bf16>(cpu, matrix, kernels))
        .expect("`Element` is sealed, and these are its types")
}

fn prepare_as<T: Stored>(cpu: &Cpu, matrix: &dyn Any, kernels: &[Kernel]) -> Option<Box<dyn Any>> {
    let prepared: Box<dyn Prepared<T>> =
        match (kernels[0].method, matrix.downcast_ref::<Matrix<T>>()?.clone()) {
            (Method::CsrSpmv, Matrix::Csr(csr)) => Box::new(ByColumn::<CsrSpmv<T>>::new(cpu, csr)),
            (Method::CsrSpmm, Matrix::Csr(csr)) => Box::new(CsrSpmm::new(cpu, csr)),
            (Method::SellSpmv, Matrix::Csr(csr)) => {
                Box::new(ByColumn::<SellSpmv<T>>::new(cpu, csr))
            }
            (Method::TwoFour, Matrix::TwoFour(matrix)) => two_four::prepare(cpu, &matrix, kernels),
            (Method::Blocks, Matrix::Bsr(matrix)) => blocks::prepare(cpu, &matrix, kernels),
            (method, matrix) => unreachable!("{method:?} does not take {}", matrix.format()),
        };
    Some(Box::new(prepared))
}
