//! What can go wrong on the CPU.

use sparse_format::{Dtype, Format, FormatError, OperandError, Shape};

/// Why a product was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum CpuError {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Operand(#[from] OperandError),
    #[error("the kernel {kernel} does not take a {format} matrix of {dtype}")]
    #[non_exhaustive]
    WrongKernel { kernel: &'static str, format: Format, dtype: Dtype },
    #[error("the matrix was not laid out for the kernel {kernel}")]
    #[non_exhaustive]
    KernelNotPrepared { kernel: &'static str },
    #[error("the matrix is {matrix}, but its mask is {mask}")]
    #[non_exhaustive]
    MaskShape { matrix: Shape, mask: Shape },
    #[error("the product needs {needed} bytes of scratch, but was given {found}")]
    #[non_exhaustive]
    ScratchTooSmall { needed: usize, found: usize },
    #[error("could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    #[error("the number of threads must be from 1 to {limit}, not {threads}")]
    #[non_exhaustive]
    Threads { threads: usize, limit: usize },
}
