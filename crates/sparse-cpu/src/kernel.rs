//! The catalogue of kernels.

use std::any::Any;

use sparse_format::{Dtype, E4m3, Element, Format, Matrix, Product, bf16, f16};

use crate::simd::Stored;
use crate::{
    Cpu, CpuError, Scratch, blocks, csr, csr5, dense, eight_bit, ell, sell, spmm, two_four,
};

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
    /// The family tells its layouts apart by this number.
    Spmm(u8),
    SellSpmv,
    EllSpmv,
    HybSpmv,
    Csr5Spmv,
    Dense,
    TwoFour,
    EightBit,
    Blocks,
    BlockSpmv,
}

const UNSTRUCTURED: &[Kernel] = &[
    Kernel::new("csr-simd", Format::Csr, Method::CsrSpmv),
    Kernel::new("sell-8", Format::Sell, Method::SellSpmv),
    Kernel::new("ell-8", Format::Ell, Method::EllSpmv),
    Kernel::new("hyb-8", Format::Hyb, Method::HybSpmv),
    Kernel::new("csr5-8x16", Format::Csr5, Method::Csr5Spmv),
    Kernel::new("dense-gemm", Format::Dense, Method::Dense),
];

impl Kernel {
    /// A kernel for one format and every float of 16 bits or more.
    pub(crate) const fn new(name: &'static str, format: Format, method: Method) -> Self {
        Self { name, format, any_block: false, dtypes: Dtype::FLOATS, method }
    }

    /// Every kernel.
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        [UNSTRUCTURED, spmm::KERNELS, two_four::KERNELS, eight_bit::KERNELS, blocks::KERNELS]
            .into_iter()
            .flatten()
            .copied()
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

pub(crate) type Preparation<T> = Result<Box<dyn Prepared<T>>, CpuError>;

/// Lays `matrix` out for `kernels`, which have one method and all take it.
pub(crate) fn prepare<T: Element>(
    cpu: &Cpu,
    matrix: &Matrix<T>,
    kernels: &[Kernel],
) -> Preparation<T> {
    *prepare_any(cpu, matrix, kernels).downcast().expect("the element type is the matrix's own")
}

/// Not generic, so that the kernels are compiled once, here, and not in each calling crate.
fn prepare_any(cpu: &Cpu, matrix: &dyn Any, kernels: &[Kernel]) -> Box<dyn Any> {
    fn with<T: Element>(
        prepare: fn(&Cpu, &Matrix<T>, &[Kernel]) -> Preparation<T>,
        (cpu, matrix, kernels): (&Cpu, &dyn Any, &[Kernel]),
    ) -> Option<Box<dyn Any>> {
        Some(Box::new(prepare(cpu, matrix.downcast_ref()?, kernels)))
    }
    let arguments = (cpu, matrix, kernels);
    (with(prepare_float::<f64>, arguments))
        .or_else(|| with(prepare_float::<f32>, arguments))
        .or_else(|| with(prepare_float::<f16>, arguments))
        .or_else(|| with(prepare_float::<bf16>, arguments))
        .or_else(|| with(eight_bit::prepare::<i8>, arguments))
        .or_else(|| with(eight_bit::prepare::<E4m3>, arguments))
        .expect("no kernel takes another type")
}

fn prepare_float<T: Stored>(cpu: &Cpu, matrix: &Matrix<T>, kernels: &[Kernel]) -> Preparation<T> {
    Ok(match (kernels[0].method, matrix.clone()) {
        (Method::CsrSpmv, Matrix::Csr(csr)) => csr::prepare(cpu, csr),
        (Method::SellSpmv, Matrix::Csr(csr)) => sell::prepare(cpu, &csr)?,
        (Method::EllSpmv, Matrix::Csr(csr)) => ell::prepare(cpu, &csr, Format::Ell)?,
        (Method::HybSpmv, Matrix::Csr(csr)) => ell::prepare(cpu, &csr, Format::Hyb)?,
        (Method::Csr5Spmv, Matrix::Csr(csr)) => csr5::prepare(cpu, &csr)?,
        (Method::Dense, Matrix::Csr(csr)) => dense::prepare(cpu, &csr)?,
        (Method::BlockSpmv, Matrix::Bsr(matrix)) => blocks::spmv::prepare(cpu, matrix),
        (Method::Spmm(_), Matrix::Csr(csr)) => spmm::prepare(cpu, csr, kernels)?,
        (Method::TwoFour, Matrix::TwoFour(matrix)) => two_four::prepare(cpu, &matrix, kernels)?,
        (Method::Blocks, Matrix::Bsr(matrix)) => blocks::prepare(cpu, &matrix, kernels)?,
        (method, matrix) => unreachable!("{method:?} does not take {}", matrix.format()),
    })
}
