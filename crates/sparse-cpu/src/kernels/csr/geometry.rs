//! The sizes that the kernels for a wide X and their costs share. They come from
//! `cargo xtask bench spmm/32`.

/// The sums of a row of the widest panel, in `csr-wide` and for each row of `csr-pairs`.
pub(super) const WIDE_PANEL_BYTES: usize = 256;
pub(super) const PAIRS_PANEL_BYTES: usize = 128;

/// The rows that `csr-pairs` sums at a time.
pub(super) const WINDOW: usize = 256;
/// This many rows of its widest panel take 24 KiB, and so fit L1.
pub const TILE: usize = 192;

/// The same for a matrix that is tiled throughout, where a 16-bit X leaves room for twice the rows.
pub(super) const fn tile_of(element_bytes: usize) -> usize {
    if element_bytes < 4 { 2 * TILE } else { TILE }
}

/// With fewer entries of a row in each tile, reloading its sums costs more than L1 saves.
pub(super) const MIN_TILE_ENTRIES: usize = 6;

/// A Y of this size would not stay in the last-level cache beside X, so `csr-wide` streams it.
pub(super) const MIN_STREAMED_BYTES: usize = 10 << 20;

/// Whether all rows are worth tiling, and each thread would have enough to reuse a tile of X.
pub(super) fn is_tiled(rows: usize, cols: usize, nnz: usize, threads: usize) -> bool {
    cols > TILE
        && rows >= threads * WINDOW / 4
        && nnz / MIN_TILE_ENTRIES / cols.div_ceil(TILE) >= rows
}
