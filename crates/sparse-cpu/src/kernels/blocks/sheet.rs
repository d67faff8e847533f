//! The sums of up to 64 rows of one panel, on their way to Y.
//!
//! Gathering several block rows lets even 4 x 4 blocks reach a column-major Y by whole vectors.

use crate::simd::{MAX_LANES, OCTET};

pub(super) const ROWS: usize = 64;
/// How far apart the columns of a narrow panel's sums are. An octet may start at any row.
pub(super) const COLUMN_PITCH: usize = ROWS + OCTET;
pub(super) const LEN: usize = ROWS * row_pitch(MAX_LANES);

/// How far apart the rows of a wide panel's sums are.
pub(super) const fn row_pitch(lanes: usize) -> usize {
    super::geometry::MAX_VECTORS * lanes
}

#[repr(align(64))]
pub(super) struct Sheet<A>(pub [A; LEN]);
