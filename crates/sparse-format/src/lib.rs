//! Validated sparse matrix storage.
//!
//! Every constructor checks its input once, so kernels never have to. Each takes the shape, then
//! the arrays of the pattern, and then the values.
//!
//! | To | Use |
//! |---|---|
//! | Build a matrix | [`Coo`], [`Csr`] or [`Csc`] |
//! | Borrow your own arrays | [`CsrRef`] or [`CscRef`] |
//! | Hold more than two billion entries | [`LargeCsr`], or those views |
//! | Prune dense weights | [`TwoFour`] or [`Bsr`] |
//! | Hold whichever was given | [`Matrix`] |
//! | Lay one out for a kernel of your own | [`Ell`], [`Sell`], [`Hyb`], [`Csr5`] or [`BlockStream`] |
//!
//! Formats convert through [`Csr`], with `from_csr` and `to_csr`.
//!
//! ```
//! use sparse_format::Coo;
//!
//! // Entries may come in any order. Duplicates are summed.
//! let a = Coo::from_triplets((1, 2), [(0, 0, 1.0), (0, 1, 5.0), (0, 0, 2.0)])?.to_csr()?;
//! assert_eq!(a.values(), [3.0, 5.0]);
//! # Ok::<(), sparse_format::FormatError>(())
//! ```

#![deny(unsafe_code)]

mod aggregation;
mod any_dense;
#[doc(hidden)]
pub mod backend;
mod borrowed;
mod bsr;
#[cfg(feature = "complex")]
mod complex;
mod coo;
mod csc;
mod csr;
mod csr5;
mod dense;
mod e4m3;
mod element;
mod ell;
mod error;
mod field;
mod format;
mod given;
mod hyb;
mod kernel;
mod large;
mod lines;
mod matrix;
mod memory;
mod packed;
mod pattern;
mod product;
mod sample;
mod sell;
mod shape;
mod sort;
mod two_four;

pub use aggregation::{Aggregation, Reduction};
pub use borrowed::{CscRef, CsrRef, SparseIndex};
pub use bsr::{BlockStream, Bsr, StreamRow, StreamWords, WorkItem};
pub use coo::Coo;
pub use csc::Csc;
pub use csr::Csr;
pub use csr5::Csr5;
pub use e4m3::E4m3;
pub use element::{Dtype, Element, Gives, Takes};
pub use ell::Ell;
pub use error::FormatError;
pub use field::{Field, Real};
pub use format::Format;
pub use half::{bf16, f16};
pub use hyb::Hyb;
pub use kernel::{Kernel, KernelError};
pub use large::LargeCsr;
pub use matrix::Matrix;
#[cfg(feature = "complex")]
pub use num_complex::Complex;
pub use packed::matrix::PackedMatrix;
pub use packed::pattern::PackedPattern;
pub use pattern::CsrPattern;
pub use product::{Activation, OperandError, Product};
pub use sample::Sample;
pub use sell::Sell;
pub use shape::{MAX_EXTENT, Shape};
pub use two_four::{Indices, Masks, TwoFour};

/// What builds matrices in other crates. It is not API; `docs/architecture.md` describes it.
#[doc(hidden)]
pub mod assembly {
    pub use crate::bsr::{Ranking, strongest_blocks};
    pub use crate::csr::{Excess, sorted_csr};
    pub use crate::given::{Given, Order, ValueMap};
    pub use crate::large::{Offsets, bands, rebased, set_small_limit, small_limit};
    pub use crate::sort::{Band, is_scattered};
}
