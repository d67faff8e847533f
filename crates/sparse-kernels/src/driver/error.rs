//! Why CUDA work failed.

use std::ffi::CStr;

use sparse_format::{Dtype, FormatError, KernelError, OperandError};
use tile_layout::DenseLayout;

use super::sys::{self, Status};

/// Why CUDA work failed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum CudaError {
    #[error(
        "the NVIDIA driver did not start: {reason}; install one for CUDA 13.0 or later from \
         https://www.nvidia.com/drivers and check that `nvidia-smi` runs"
    )]
    #[non_exhaustive]
    NoDriver { reason: String },
    #[error(
        "there is no CUDA device {ordinal}: the driver finds {count}; check that `nvidia-smi` \
         lists an NVIDIA GPU and that CUDA_VISIBLE_DEVICES does not hide it"
    )]
    #[non_exhaustive]
    NoDevice { ordinal: usize, count: usize },
    #[error(
        "this build has no kernels for {name}, of compute capability {major}.{minor}; they need \
         8.0 or later, and SPARSE_CUDA_ARCHS chooses the architectures at build time"
    )]
    #[non_exhaustive]
    UnsupportedDevice { name: String, major: u32, minor: u32 },
    /// `ordinal` is the GPU that lacked the memory, or `None` if the host did.
    #[error("could not allocate {bytes} bytes{}", ordinal.map_or(String::new(), |ordinal| format!(" on CUDA device {ordinal}")))]
    #[non_exhaustive]
    OutOfMemory { bytes: usize, ordinal: Option<usize> },
    #[error("{what} is on CUDA device {found}, but the work is on device {expected}")]
    #[non_exhaustive]
    WrongDevice { what: &'static str, found: usize, expected: usize },
    #[error(
        "the kernel {kernel} does not run on {name}, of compute capability {major}.{minor}; the \
         wgmma kernels need 9.0 and sm_90a in SPARSE_CUDA_ARCHS, and large tiles need more shared \
         memory than some cards have"
    )]
    #[non_exhaustive]
    KernelUnavailable { kernel: &'static str, name: String, major: u32, minor: u32 },
    #[error(
        "this build gave the kernel {kernel} {found} registers a thread, and it needs {needed}; \
         build with another release of nvcc"
    )]
    #[non_exhaustive]
    TooFewRegisters { kernel: &'static str, found: u32, needed: u32 },
    #[error(
        "the kernel {kernel} cannot address an X of {dtype} that is {layout} at {address:#x}; each \
         column, or for 16-bit types each row, must be contiguous and start at a multiple of 16 bytes"
    )]
    #[non_exhaustive]
    UnaddressableX { kernel: &'static str, dtype: Dtype, layout: DenseLayout, address: usize },
    #[error("the device slice at {address:#x} {reason}")]
    #[non_exhaustive]
    UnusableSlice { address: u64, reason: &'static str },
    /// Work is asynchronous, so the cause may lie in an earlier launch.
    #[error("could not {operation}: {reason} (CUDA error {code})")]
    #[non_exhaustive]
    Driver { operation: String, code: u32, reason: String },
    /// Never a lack of memory, which is [`OutOfMemory`](Self::OutOfMemory).
    #[error(transparent)]
    Format(FormatError),
    #[error(transparent)]
    Kernel(#[from] KernelError),
    #[error(transparent)]
    Operand(#[from] OperandError),
}

impl From<FormatError> for CudaError {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::OutOfMemory { bytes, .. } => Self::OutOfMemory { bytes, ordinal: None },
            other => Self::Format(other),
        }
    }
}

/// Turns a driver status into a result. `operation` completes "could not", and is only formatted
/// on failure, so success allocates nothing.
pub fn check(status: Status, operation: impl std::fmt::Display) -> super::Result<()> {
    if status == Status::SUCCESS {
        return Ok(());
    }
    let (operation, reason) = (operation.to_string(), describe(status));
    Err(CudaError::Driver { operation, code: status.0, reason })
}

pub(crate) fn describe(status: Status) -> String {
    let mut text = std::ptr::null();
    // SAFETY: the driver takes any status, and writes only `text`.
    unsafe { sys::cuGetErrorString(status, &mut text) };
    if text.is_null() {
        return "unknown error".into();
    }
    // SAFETY: the driver gave a static string that ends in NUL.
    unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned()
}
