//! The one error type of planning and running.

use sparse_cpu::CpuError;
use sparse_format::{Dtype, Format, FormatError, OperandError};
use tile_layout::ViewError;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a plan could not be made or run.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Operand(#[from] OperandError),
    #[error(transparent)]
    View(#[from] ViewError),
    #[error(transparent)]
    Cpu(#[from] CpuError),
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Cuda(#[from] sparse_kernels::CudaError),
    #[error("no {device} kernel is named like {name:?}; the choices are {}", choices.join(", "))]
    #[non_exhaustive]
    UnknownKernel { device: &'static str, name: String, choices: Vec<&'static str> },
    #[error("none of the kernels asked for takes {dtype} in the format {format}")]
    #[non_exhaustive]
    NoKernelFits { format: Format, dtype: Dtype },
    #[error(
        "this workspace is too small for a product of width {width}; get one from the same plan"
    )]
    #[non_exhaustive]
    WorkspaceTooSmall { width: usize },
    #[error(
        "a matrix on the device can be planned only as it is; download it to convert or transpose it"
    )]
    NeedsHost,
    #[error("a mean row length must be finite and not negative, but is {mean_row}")]
    #[non_exhaustive]
    MeanRow { mean_row: f64 },
    #[error("could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
}
