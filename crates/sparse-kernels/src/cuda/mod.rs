//! Everything that needs the driver.

mod buffer;
mod context;
mod driver;
mod error;
mod handle;
pub(crate) mod launch;
mod matrix;
mod prepared;
mod scratch;
pub(crate) mod spmv;
mod support;
pub(crate) mod tensor_map;

pub use buffer::DeviceBuffer;
pub use error::CudaError;
pub use handle::{Cuda, Device};
pub use matrix::CudaMatrix;
pub(crate) use prepared::{Launch, Operands, Pack, Prepared, Source};
pub use scratch::Scratch;
pub use support::gather;

pub(crate) type Result<T> = std::result::Result<T, CudaError>;
