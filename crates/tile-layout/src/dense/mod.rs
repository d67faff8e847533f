//! Borrowed, strided views of dense matrices, in host or device memory.

mod foreign;
mod layout;
mod sources;
mod view;

pub use layout::{DenseLayout, ViewError};
pub use sources::{AsDense, AsDenseMut};
pub use view::{DenseMut, DenseRef};

/// Where a view's elements live. Only [`Host`] views can be read by the CPU.
///
/// Implement it to make views of other memory with [`DenseRef::from_raw_parts`]. Two equal values
/// name the same memory, such as one device's.
pub trait Space: Copy + PartialEq + std::fmt::Debug + Send + Sync + 'static {}

/// Ordinary CPU memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Host;

impl Space for Host {}
