//! Other crates' sparse matrices and solvers. Their dense types are `tile-layout`'s business.

#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "faer")]
mod faer_solvers;
#[cfg(any(feature = "faer", feature = "nalgebra", feature = "sprs"))]
mod from_csr;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "sprs")]
mod sprs;

#[cfg(any(feature = "faer", feature = "nalgebra", feature = "sprs"))]
pub use self::from_csr::FromCsr;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
