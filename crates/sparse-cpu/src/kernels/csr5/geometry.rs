//! The sizes of a tile.

/// Each column of a tile takes a lane of an octet.
pub(super) const WIDTH: usize = 8;
pub(super) const DEPTH: usize = 16;
pub(super) const TILE: usize = DEPTH * WIDTH;

/// A tile's running sums have a vector for each step, between two more. The first takes the carries
/// that no row needs, and the last holds the zero that is an empty row's sum.
pub(super) const SUM_VECTORS: usize = DEPTH + 2;
pub(super) const EMPTY_ROW: u8 = ((DEPTH + 1) * WIDTH) as u8;
