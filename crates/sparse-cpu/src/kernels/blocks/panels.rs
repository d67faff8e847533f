//! How the columns of X are cut into panels.
//!
//! With rows `K`, a wide panel is `[N24 | K N]` with eight lanes, or one or two vectors narrower. An
//! X of up to four columns is one narrow panel, `[ | K N]`.

use std::ops::Range;

use super::{Blocks, geometry, wide};
use crate::runtime::partition::aligned_share;
use crate::simd::{Stored, with_isa};

/// The panels packed at once stay in the last-level cache, and bound the scratch.
const PASS_BYTES: usize = 8 << 20;
const MAX_PASS_PANELS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub width: usize,
    /// The rows of each: those of X, and then zeros.
    pub depth: usize,
    pub lanes: usize,
    max_width: usize,
    pub count: usize,
    /// How many are packed at one time.
    pub per_pass: usize,
}

impl Panels {
    pub fn new<T: Stored>(matrix: &Blocks<T>, width: usize) -> Self {
        let grid_cols =
            if matrix.stream.block_count() == 0 { 0 } else { matrix.stream.grid().cols() };
        let lanes = matrix.cpu.level.lanes::<T>();
        let depth = (grid_cols * matrix.size).next_multiple_of(lanes);
        let max_width =
            lanes * with_isa!(matrix.cpu.level, simd => wide::max_vectors::<T, _>(simd));
        let bytes = depth * max_width * size_of::<T::Accumulator>();
        let per_pass = (PASS_BYTES / bytes.max(1)).clamp(1, MAX_PASS_PANELS);
        Self { width, depth, lanes, max_width, count: width.div_ceil(max_width), per_pass }
    }

    pub fn is_narrow(self) -> bool {
        self.width <= geometry::MAX_NARROW_WIDTH
    }

    /// The columns of a panel, with its padding. Panels are alike, as a thin one runs slowly.
    pub fn columns(self, panel: usize) -> Range<usize> {
        if self.is_narrow() {
            0..self.width
        } else {
            aligned_share(self.padded_width(), self.lanes, self.count, panel)
        }
    }

    pub fn packed_len(self) -> usize {
        let width = if self.is_narrow() { self.width } else { self.padded_width() };
        self.depth * width.min(self.per_pass * self.max_width)
    }

    fn padded_width(self) -> usize {
        self.width.div_ceil(self.lanes).saturating_mul(self.lanes)
    }
}
