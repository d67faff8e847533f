//! Tiled storage layouts and strided dense views.
//!
//! A [`StoragePartitioning`] says how a tensor is cut into tiles. Over given extents it becomes a
//! [`Placement`], which maps coordinates to offsets, and [`repack`] moves elements from one
//! placement to another. Extents, strides and offsets all count elements.
//!
//! ```
//! use tile_layout::{Axis, StorageLevels, repack};
//!
//! let (k, n) = (Axis::K, Axis::N);
//! let extents = [(k, 3), (n, 2)];
//! let rows = StorageLevels::new(&[]).grid(&[n, k])?.over(&extents)?;
//! let panels = StorageLevels::new(&[(k, 2)]).grid(&[n, k])?.over(&extents)?;
//!
//! let mut packed = vec![0; panels.len()];
//! repack(&[1, 2, 3, 4, 5, 6], &rows, &mut packed, &panels, -1)?;
//! assert_eq!(packed, [1, 3, 2, 4, 5, -1, 6, -1]);
//! # Ok::<(), tile_layout::StorageMisfit>(())
//! ```

#![deny(unsafe_code)]

mod axis;
#[allow(unsafe_code)]
mod dense;
mod error;
mod geometry;
mod matrix;
mod partitioning;
mod pieces;
mod placement;
mod recovery;
mod repack;
mod vector;

pub use axis::Axis;
pub use dense::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, Space, ViewError};
pub use error::{StorageMisfit, TileMisfit};
pub use geometry::{Geometry, Tiling};
pub use matrix::{MatrixLayout, MatrixMisfit};
pub use partitioning::{StorageLevels, StoragePartitioning};
pub use placement::Placement;
pub use repack::repack;
pub use vector::VectorMisfit;

/// Long enough that the lists of an ordinary layout need no heap.
type List<T> = smallvec::SmallVec<[T; 8]>;

// Packaging moves the page, and changes this variable to match.
#[cfg(doctest)]
#[doc = include_str!(concat!("../", env!("CARGO_PKG_README")))]
struct Manual;
