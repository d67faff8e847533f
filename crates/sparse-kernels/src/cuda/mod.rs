//! Everything that needs the driver.

mod buffer;
mod context;
mod driver;
mod error;
mod handle;
pub(crate) mod launch;
pub(crate) mod matrix;
mod prepared;
mod spmv;
mod support;
pub(crate) mod tensor_map;

pub use buffer::DeviceBuffer;
pub use error::CudaError;
pub use handle::{Cuda, Device};
pub use matrix::{DeviceMatrix, Scratch};
pub(crate) use prepared::{Launch, Operands, Prepared};

pub(crate) type Result<T> = std::result::Result<T, CudaError>;
