//! What several families share.

pub(super) mod cost;
#[cfg(feature = "cuda")]
pub(crate) mod launch;
#[forbid(unsafe_code)]
pub(super) mod pack {
    pub mod segments;
    pub mod split_rows;
}

pub(super) mod shares;

pub(crate) const WARP_SIZE: usize = 32;
/// The most that a thread loads at once.
pub(crate) const VECTOR_BYTES: usize = 16;
/// The columns of X that a kernel for vectors multiplies in one pass, if it has a form for that.
/// Mirrors `common/panel.cuh`.
pub(crate) const PANEL_COLUMNS: usize = 4;
/// The least that a read from the L2 cache moves.
pub(crate) const SECTOR_BYTES: usize = 32;

/// The logarithm of the lanes that share a row. Each gets a few entries, and not very many of the longest.
#[cfg(any(feature = "cuda", feature = "complex"))]
pub(crate) fn lane_bits(rows: usize, entries: usize, longest: usize) -> u32 {
    (entries / (4 * rows).max(1)).max(longest / 256).next_power_of_two().min(WARP_SIZE).ilog2()
}
