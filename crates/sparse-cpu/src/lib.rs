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
//!   matrix is [masked](CpuMatrix::masked_by).

// Sizes such as columns times pitch multiply two 31-bit numbers unchecked, and then index memory.
#[cfg(not(target_pointer_width = "64"))]
compile_error!("sparse-cpu needs a 64-bit target: its offsets would overflow on this one");

mod blocks;
mod columns;
mod cpu;
mod csr;
mod csr5;
mod dense;
mod eight_bit;
mod ell;
mod error;
mod finite;
mod kernel;
mod matrix;
mod memory;
mod output;
mod partition;
mod pool;
pub mod reference;
mod scratch;
mod sell;
mod simd;
mod spmm;
mod spmv;
mod two_four;
mod widen;

pub use blocks::CpuSampler;
pub use cpu::Cpu;
pub use error::CpuError;
pub use kernel::kernels;
pub use matrix::CpuMatrix;
pub use scratch::Scratch;
pub use sparse_format::Kernel;

/// What `sparse-dispatch` needs of this crate. It is not API: any release may change it.
#[doc(hidden)]
pub mod internal {
    pub use crate::kernel::Kind;
}
