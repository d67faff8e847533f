//! Other crates' sparse matrices and solvers. Their dense types are `tile-layout`'s business.

#[cfg(any(feature = "faer", feature = "nalgebra", feature = "sprs"))]
mod compressed;
#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "sprs")]
mod sprs;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
