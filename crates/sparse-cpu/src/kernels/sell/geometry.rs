//! The sizes that the kernel and its cost share. They come from `cargo xtask bench spmv`.

/// Eight rows keep two AVX2 chains of `f64` in flight, and pad less than sixteen would.
pub(super) const SLICE_ROWS: usize = 8;

/// A longer row goes alone. A row's bits must fit a word after a shift of up to 7.
pub const MAX_ROW: usize = 56;

/// The stretch of a scattered x that stays in L2.
pub(super) const PANEL_BYTES: usize = 256 << 10;
/// Panels pay only if more of the reads than this would miss without them.
pub(super) const MIN_PANEL_MISSES: f64 = 2.0 / 3.0;

/// Whether rows have enough entries in each of these panels to repay a pass over Y for each.
pub(super) fn fills_panels(panels: usize, rows: usize, entries: usize) -> bool {
    panels > 2 && entries >= 3 * panels * rows / 2
}
