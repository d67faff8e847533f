//! Everything that needs the driver.

mod buffer;
mod context;
mod error;
mod handle;
mod launch;
mod matrix;
mod spmv;

pub use buffer::DeviceBuffer;
pub use error::CudaError;
pub use handle::{Cuda, Device};
pub use matrix::{DeviceMatrix, Scratch};

type Result<T> = std::result::Result<T, CudaError>;
