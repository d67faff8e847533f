//! The catalogue of kernels, and what each implements.

use sparse_format::{Element, Format, Kernel, Matrix, Product, internal};

use crate::{
    Cpu, CpuError, Scratch, blocks, csr, csr5, dense, eight_bit, ell, sell, spmm, two_four,
};

pub(crate) type Entry = internal::Entry<Kind>;

/// How a kernel works. The cost model has an estimate for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Kind {
    Csr,
    CsrWide,
    CsrPairs,
    Sell,
    Ell,
    Hyb,
    Csr5,
    Dense,
    TwoFourNarrow,
    TwoFourWide,
    EightBit,
    SizedBlocks,
    GeneralBlocks,
    BlockSpmv,
}

impl internal::KernelKind for Kind {
    const IS_PROVEN: bool = cfg!(target_arch = "x86_64");
}

impl Kind {
    /// The kind of one of this crate's kernels.
    pub fn of(kernel: Kernel) -> Self {
        internal::kind(kernel).expect("the kernel is the CPU's")
    }
}

/// Makes a [`Packer`](internal::Packer) of an expression that gives a [`Preparation`], for the
/// listed element types or else for the floats. It sees the matrix as an `&Arc` of its format.
macro_rules! packer {
    (|$cpu:ident, $format:ident($matrix:ident)| $body:expr) => {
        $crate::kernel::packer!(
            f64, f32, sparse_format::f16, sparse_format::bf16 => |$cpu, $format($matrix)| $body
        )
    };
    ($($type:ty),* => |$cpu:ident, $format:ident($matrix:ident)| $body:expr) => {
        sparse_format::internal::Packer(&[$(&((|$cpu, matrix| match matrix {
            sparse_format::Matrix::$format($matrix) => $body,
            other => unreachable!("`Layouts` gives this packer no {}", other.format()),
        }) as $crate::kernel::Pack<$type>)),*])
    };
}
pub(crate) use packer;

static UNSTRUCTURED: &[Entry] = &[
    Entry::new(
        "csr-simd",
        Format::Csr,
        Kind::Csr,
        &packer!(|cpu, Csr(matrix)| Ok(csr::prepare(cpu, matrix.clone()))),
        "the rows are read as they were given",
    ),
    Entry::new(
        "sell-8",
        Format::Sell,
        Kind::Sell,
        &packer!(|cpu, Csr(matrix)| sell::prepare(cpu, matrix)),
        "{rows}, and grouping like lengths fills the SIMD lanes",
    ),
    Entry::new(
        "ell-8",
        Format::Ell,
        Kind::Ell,
        &packer!(|cpu, Csr(matrix)| ell::prepare(cpu, matrix, Format::Ell)),
        "{rows}, and each is padded to the longest",
    ),
    Entry::new(
        "hyb-8",
        Format::Hyb,
        Kind::Hyb,
        &packer!(|cpu, Csr(matrix)| ell::prepare(cpu, matrix, Format::Hyb)),
        "{rows}, and those past the median overflow into a list",
    ),
    Entry::new(
        "csr5-8x16",
        Format::Csr5,
        Kind::Csr5,
        &packer!(|cpu, Csr(matrix)| csr5::prepare(cpu, matrix)),
        "{rows}, and work is shared out by entries",
    ),
    Entry::new(
        "dense-gemm",
        Format::Dense,
        Kind::Dense,
        &packer!(|cpu, Csr(matrix)| dense::prepare(cpu, matrix)),
        "{fill}, and a dense product needs no indices",
    ),
];

/// Every kernel for the CPU. Each takes operands of any width, strides and alignment.
pub fn kernels() -> impl Iterator<Item = Kernel> + Clone {
    [UNSTRUCTURED, spmm::KERNELS, two_four::KERNELS, eight_bit::KERNELS, blocks::KERNELS]
        .into_iter()
        .flatten()
        .map(Entry::kernel)
}

/// A matrix converted and partitioned for the kernels of one packer.
pub(crate) trait Prepared<T: Element>: Send + Sync {
    /// The bytes of the matrix that one pass of `kernel` reads.
    fn bytes(&self, kernel: Kernel) -> usize;

    /// Enough for any of its kernels and any operands of up to this width.
    /// It must not depend on the values, since workspaces outlive them.
    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// `kernel` is one that it was prepared for. `product` has passed its check against the matrix's
    /// shape, Y is not empty, and the scratch is large enough.
    unsafe fn multiply(&self, kernel: Kernel, product: Product<'_, T>, scratch: &mut Scratch);

    /// Replaces the values, of which there are as many as before, and returns true. The layouts of
    /// structured formats must, and no other is asked to.
    fn set_values(&mut self, _values: &[T]) -> bool {
        false
    }
}

pub(crate) type Preparation<T> = Result<Box<dyn Prepared<T>>, CpuError>;

/// What a packer holds for each element type.
pub(crate) type Pack<T> = fn(&Cpu, &Matrix<T>) -> Preparation<T>;
