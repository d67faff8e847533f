//! Picks the fastest format and kernel for a sparse matrix, says why, and runs it.
//!
//! ```
//! use sparse_dispatch::{Cpu, Csr, Plan, PlanOptions};
//!
//! let a = Csr::new((2, 2), vec![0, 2, 3], vec![0, 1, 1], vec![1.0, 2.0, 3.0])?;
//! let plan = Plan::new(&Cpu::new(), a, PlanOptions::new().expected_runs(500))?;
//! println!("{}", plan.decision());
//!
//! let mut y = [0.0; 2];
//! plan.spmv(&[1.0, 1.0], &mut y)?;
//! assert_eq!(y, [3.0, 3.0]);
//! # Ok::<(), sparse_dispatch::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Build a matrix | [`Csr`], [`Coo`], [`Bsr`], [`TwoFour`], or anything else that is [`IntoMatrix`] |
//! | Multiply your own arrays once | [`multiply`], on a [`CsrRef`] or anything else that is [`AsSparse`] |
//! | Go past two billion entries | Those views or a [`LargeCsr`], and for sparse results [`large`] |
//! | Say how it will be used | [`PlanOptions`] |
//! | Multiply | A [`Plan`], on slices or on [`DenseRef`] and [`DenseMut`] views |
//! | Scale, add a bias, activate | [`Product`] |
//! | Run on a GPU | The `cuda` feature, and its `Cuda` as the [`Backend`] |
//! | Multiply by the transpose too | [`Plan::multiply_transposed`] |
//! | Change the values | [`PlanOptions::changing_values`] and [`Plan::set_values`] |
//! | Take a mean or a maximum, or give values for one call | An [`Aggregator`] |
//! | Multiply by another sparse matrix | [`multiply_sparse`], [`multiply_top`], [`gram`], or for values that change a [`SparsePlan`] |
//! | Solve with a triangular matrix | A [`TriangularPlan`] |
//! | Precondition a solver | [`Preconditioner::ilu0`] or [`Preconditioner::ic0`] |
//! | Use complex numbers | The `complex` feature, and its `Complex` as the element type |
//! | Get the gradient of the values | A [`Sampler`] |
//! | See a choice without making a plan | [`select`] and [`candidates`] |
//! | Check a result | [`reference`](mod@reference) |
//!
//! Kernel names, the planner's choices and the wording of reasons and errors may change between
//! releases. So may anything that this documentation does not show.

#![deny(unsafe_code)]

mod aggregator;
mod backend;
pub mod baseline;
mod compressed;
mod cost;
mod decision;
mod error;
mod interop;
mod matrix;
mod once;
mod options;
mod plan;
mod preconditioner;
mod sampler;
mod select;
mod spgemm;
mod stats;
mod target;
mod triangular;
mod workspace;

pub use aggregator::Aggregator;
pub use backend::Backend;
pub use decision::Decision;
pub use error::{Error, Result};
#[cfg(any(feature = "faer", feature = "nalgebra", feature = "sprs"))]
pub use interop::FromCsr;
pub use matrix::IntoMatrix;
pub use once::{AsSparse, multiply};
pub use options::PlanOptions;
pub use plan::{Plan, Timing};
pub use preconditioner::{Preconditioner, Shift};
pub use sampler::Sampler;
pub use select::{Candidate, candidates, select};
pub use sparse_cpu::{Cpu, CpuError, reference};
#[cfg(feature = "complex")]
pub use sparse_format::Complex;
pub use sparse_format::{
    Activation, Aggregation, Bsr, Coo, Csc, CscRef, Csr, Csr5, CsrPattern, CsrRef, Dtype, E4m3,
    Element, Ell, Field, Format, FormatError, Gives, Hyb, Kernel, KernelError, LargeCsr, Matrix,
    OperandError, Product, Real, Reduction, Sample, Sell, Shape, SparseIndex, Takes, TwoFour, bf16,
    f16,
};
pub use sparse_kernels::DeviceInfo;
#[cfg(feature = "cuda")]
pub use sparse_kernels::{Cuda, CudaError, CustScope, Device, DeviceBuffer, DeviceTwoFour, cust};
pub use spgemm::{
    SparseDecision, SparsePlan, add, gram, gram_dense, large, multiply_sparse, multiply_top,
};
pub use stats::Stats;
pub use target::Target;
pub use tile_layout::{
    AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, MatrixLayout, Space, ViewError,
};
pub use triangular::{TriangularDecision, TriangularOptions, TriangularPlan};
pub use workspace::Workspace;
// For the rarer types that the signatures of those above name.
pub use {sparse_format, tile_layout};
