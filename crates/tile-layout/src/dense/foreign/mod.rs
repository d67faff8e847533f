//! Other crates' matrices as dense operands. Nothing here copies.
//!
//! A type whose strides are always usable is an operand as it is. One whose strides may be negative
//! becomes one through `TryFrom`.

#[cfg(feature = "faer")]
mod faer;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(any(feature = "faer", feature = "ndarray"))]
mod signed;
