//! The CUDA driver: contexts, memory, streams and launches. It knows no kernel.

mod buffer;
mod context;
mod cust_scope;
mod error;
mod handle;
mod launch;
pub mod sys;
mod tensor_map;

pub use buffer::DeviceBuffer;
pub(crate) use buffer::Meter;
pub use cust_scope::CustScope;
pub use error::CudaError;
pub use handle::{Cuda, Device};
pub(crate) use launch::{Aligned, EntryPoint, Module, module};
pub(crate) use sys::{CUdeviceptr, CUstream, TensorMap, check};

pub(crate) type Result<T> = std::result::Result<T, CudaError>;
