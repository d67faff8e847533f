//! The sizes that the micro-kernels and their costs share.

/// An X of up to this many columns takes the narrow micro-kernel.
pub(super) const MAX_NARROW_WIDTH: usize = 4;
/// The wide micro-kernel's tile of sums: this many rows, by up to this many vectors.
pub(super) const STRIP: usize = 4;
pub(super) const MAX_VECTORS: usize = 3;
