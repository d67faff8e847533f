//! The sizes of the 2:4 layout, and of each kernel's panels.

/// The narrow kernels give each row of a strip a lane of an octet.
pub(super) const STRIP_ROWS: usize = 8;
pub(super) const TILE_COLS: usize = 32;
/// Each comes from two groups of four columns.
pub(super) const QUADS: usize = TILE_COLS / 8;

/// `2:4-narrow` takes as many columns as have a register each for their sums.
pub(super) const fn pass_columns(is_double: bool) -> usize {
    if is_double { 4 } else { 8 }
}

/// `2:4-wide` has eight AVX2 registers of sums: enough to hide the latency of a multiply-add.
pub(super) const PANEL_ROW_BYTES: usize = 256;
