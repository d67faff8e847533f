//! SIMD and threaded sparse kernels for the CPU.
//!
//! This crate runs the kernel it is told to. `sparse-dispatch` chooses one for you.
//!
//! ```
//! use sparse_cpu::{Cpu, CpuMatrix, kernels};
//! use sparse_format::{Csr, Product};
//!
//! let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0])?;
//! let kernel = kernels().find(|kernel| kernel.name() == "sell-8").unwrap();
//! let a = CpuMatrix::new(&Cpu::new(), &a.into(), &[kernel])?;
//! let mut y = [0.0; 2];
//! a.multiply(kernel, Product::new(&[1.0, 1.0], &mut y), &mut a.scratch(1)?)?;
//! assert_eq!(y, [3.0, 3.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`kernels`] lists the kernels, and [`Kernel::supports`] says which formats and element types each
//! takes. Their names and layouts may change between releases.
//!
//! # Results
//!
//! - Every element of Y is written. With `beta == 0`, Y is not read.
//! - 16-bit types are summed in `f32` and rounded once.
//! - A [`CpuMatrix`] gives the same bits on every run. Different kernels sum in different orders.
//! - Padding never meets X. The zeros that fill blocks, 2:4 groups or a dense layout do, unless the
//!   matrix is [masked](sparse_format::PackedMatrix::masked_by).

// Sizes such as columns times pitch multiply two 31-bit numbers unchecked, and then index memory.
#[cfg(not(target_pointer_width = "64"))]
compile_error!("sparse-cpu needs a 64-bit target: its offsets would overflow on this one");

#[doc(hidden)]
pub mod cost;
mod cpu;
mod error;
mod executor;
mod kernels;
pub mod reference;
mod runtime;
mod simd;

pub use cpu::Cpu;
pub use error::CpuError;
pub use executor::CpuMatrix;
pub use kernels::kernels;
pub use kernels::sample::CpuSampler;
#[doc(hidden)]
pub use kernels::{spgemm, triangular};
#[doc(hidden)]
pub use runtime::pool::team;
pub use runtime::scratch::Scratch;
#[doc(hidden)]
pub use runtime::slots::CpuValueMap;
pub use sparse_format::Kernel;
