//! The sizes of the layout.

/// Each row of a group takes a lane of an octet.
pub(super) const GROUP_ROWS: usize = 8;
/// The overflow of this many rows is summed at a time, in the first-level cache.
pub(super) const WINDOW: usize = 512;
