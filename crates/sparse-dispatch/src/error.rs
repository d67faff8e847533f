//! The one error type of planning and running.

use sparse_cpu::CpuError;
use sparse_format::{Dtype, Format, FormatError, KernelError, OperandError, Shape};
#[cfg(feature = "cuda")]
use sparse_kernels::CudaError;
use tile_layout::ViewError;

use crate::Shift;

/// A result whose error is [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a plan could not be made or run.
///
/// A fault has the same variant on every back end: `Cpu` and `Cuda` hold only what is their own,
/// and a lack of memory is always `OutOfMemory`.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(transparent)]
    Format(FormatError),
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    Operand(#[from] OperandError),
    #[error(transparent)]
    View(#[from] ViewError),
    #[error(transparent)]
    Cpu(CpuError),
    #[cfg(feature = "cuda")]
    #[error(transparent)]
    Cuda(CudaError),
    #[error("no {device} kernel is named like {name:?}; the choices are {}", choices.join(", "))]
    #[non_exhaustive]
    UnknownKernel { device: &'static str, name: String, choices: Vec<String> },
    #[error("none of the kernels asked for takes {dtype} in the format {format}")]
    #[non_exhaustive]
    NoKernelFits { format: Format, dtype: Dtype },
    #[error(
        "none of the kernels asked for multiplies {dtype} in the format {format} by an X of {input}"
    )]
    #[non_exhaustive]
    NoKernelMixes { format: Format, dtype: Dtype, input: Dtype },
    #[error("spmv takes one column, but X has {width}; use spmm")]
    #[non_exhaustive]
    NotAVector { width: usize },
    #[error(
        "a matrix on the device can be planned only as it is; download it to convert or transpose it"
    )]
    #[non_exhaustive]
    NeedsHost {},
    #[error(
        "the matrix's {count} values were given in another order than the sorted one, so new ones could be in either; \
         plan with `changing_values(true)` for your own order, or plan `matrix.into_matrix()?` for values by row and then column"
    )]
    #[non_exhaustive]
    AmbiguousValueOrder { count: usize },
    #[error(
        "the matrix's {count} values were given in another order than the sorted one, which is all that a sampler writes; \
         make the sampler and its plans from `matrix.into_matrix()?`, and keep the values by row and then column"
    )]
    #[non_exhaustive]
    AmbiguousSampleOrder { count: usize },
    #[error(
        "values for a matrix given as {format} could be in that format's order or in CSR's; \
         use `matrix.to_csr()?` in its place, and keep the values by row and then column"
    )]
    #[non_exhaustive]
    AmbiguousPackedOrder { format: Format },
    #[error(
        "this product adds up a large matrix's bands in Y, so it needs floats for X and a Y that keeps \
         its sums, not {input} and {output}; give an f32 Y, or plan the matrix in the other orientation"
    )]
    #[non_exhaustive]
    RoundedBands { input: Dtype, output: Dtype },
    #[error(
        "a plan of over two billion entries takes new values only under `changing_values(true)`"
    )]
    #[non_exhaustive]
    FixedBands {},
    #[error("the matrix must be square, but is {shape}")]
    #[non_exhaustive]
    NotSquare { shape: Shape },
    #[error(
        "the matrix is not {} triangular: it has an entry at ({row}, {col}); to leave those out, \
         ask to ignore the other triangle",
        if row < col { "lower" } else { "upper" }
    )]
    #[non_exhaustive]
    NotTriangular { row: usize, col: usize },
    #[error(
        "the matrix is singular: row {row} has {} on the diagonal",
        if *is_missing { "no entry" } else { "a zero" }
    )]
    #[non_exhaustive]
    Singular { row: usize, is_missing: bool },
    #[error(
        "IC(0) needs a symmetric or Hermitian matrix, but the entries at ({row}, {col}) and \
         ({col}, {row}) do not match; use ILU(0), or give one triangle"
    )]
    #[non_exhaustive]
    NotHermitian { row: usize, col: usize },
    /// `pivot` is `None` if the row has no diagonal entry. `remedy` has been tried, and works.
    #[error("the pivot of row {row} is {}; {}", describe_pivot(*pivot), describe_remedy(*remedy))]
    #[non_exhaustive]
    Pivot { row: usize, pivot: Option<f64>, remedy: Option<Shift> },
    #[error("a shift must be finite")]
    #[non_exhaustive]
    InfiniteShift {},
    #[error("the threshold is NaN")]
    #[non_exhaustive]
    NanThreshold {},
    #[error("a mean row length must be finite and not negative, but is {mean_row}")]
    #[non_exhaustive]
    MeanRow { mean_row: f64 },
    /// `ordinal` is the GPU that lacked the memory, or `None` if the host did.
    #[error("could not allocate {bytes} bytes{}", ordinal.map_or(String::new(), |ordinal| format!(" on CUDA device {ordinal}")))]
    #[non_exhaustive]
    OutOfMemory { bytes: usize, ordinal: Option<usize> },
}

fn describe_pivot(pivot: Option<f64>) -> String {
    match pivot {
        None => "missing".into(),
        Some(0.0) => "zero".into(),
        Some(pivot) if pivot < 0.0 => format!("negative, at {pivot:.2e}"),
        Some(_) => "not finite, or an entry beside it is not".into(),
    }
}

fn describe_remedy(remedy: Option<Shift>) -> String {
    match remedy {
        Some(Shift::Relative(by)) => {
            format!("a relative shift of {by:?} gives factors, of A + {by:?} diag(A)")
        }
        Some(Shift::Absolute(by)) => format!("a shift of {by:?} gives factors, of A + {by:?} I"),
        _ => "no shift of the diagonal mends that".into(),
    }
}

impl From<FormatError> for Error {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::OutOfMemory { bytes, .. } => Self::OutOfMemory { bytes, ordinal: None },
            other => Self::Format(other),
        }
    }
}

impl From<CpuError> for Error {
    fn from(error: CpuError) -> Self {
        match error {
            CpuError::Format(error) => error.into(),
            CpuError::Kernel(error) => error.into(),
            CpuError::Operand(error) => error.into(),
            CpuError::OutOfMemory { bytes, .. } => Self::OutOfMemory { bytes, ordinal: None },
            own => Self::Cpu(own),
        }
    }
}

#[cfg(feature = "cuda")]
impl From<CudaError> for Error {
    fn from(error: CudaError) -> Self {
        match error {
            CudaError::Format(error) => error.into(),
            CudaError::Kernel(error) => error.into(),
            CudaError::Operand(error) => error.into(),
            CudaError::OutOfMemory { bytes, ordinal, .. } => Self::OutOfMemory { bytes, ordinal },
            own => Self::Cuda(own),
        }
    }
}
