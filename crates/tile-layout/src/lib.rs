//! Tiled storage layouts and strided dense views.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod dense;

pub use dense::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, Space, ViewError};
