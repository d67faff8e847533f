//! The sizes that the CSR kernels' layouts, launches and costs share. They mirror the kernels' own.

/// The multiple to which columns and values are padded.
pub const CSR_ALIGNMENT: usize = 8;

/// A block of `csr-merge` loads this many entries, with this many threads.
pub const MERGE_SLOTS: usize = 1024;
pub const MERGE_THREADS: u32 = 128;

/// In `csr-wide-staged`, a panel's warps take a few rows each, and share X.
pub const PANEL_WARPS: usize = 16;
pub const WARP_ROWS: usize = 4;
pub const PANEL_ROWS: usize = PANEL_WARPS * WARP_ROWS;
