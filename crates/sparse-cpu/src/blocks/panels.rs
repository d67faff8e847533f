//! How the columns of X are cut into panels.
//!
//! With rows `K`, a wide panel is `[N24 | K N]`, or one or two vectors narrower. An X of up to four
//! columns is one narrow panel, `[ | K N]`.

use std::ops::Range;

use super::{Blocks, narrow, wide};
use crate::pool::share;
use crate::simd::{LANES, Stored};

/// The panels packed at once stay in the last-level cache, and bound the scratch.
const PASS_BYTES: usize = 8 << 20;
const MAX_PASS_PANELS: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Panels {
    pub width: usize,
    /// The rows of each: those of X, and then zeros.
    pub depth: usize,
    max_vectors: usize,
    pub count: usize,
    /// How many are packed at one time.
    pub per_pass: usize,
}

impl Panels {
    pub fn new<T: Stored>(matrix: &Blocks<T>, width: usize) -> Self {
        let grid_cols =
            if matrix.stream.block_count() == 0 { 0 } else { matrix.stream.grid().cols() };
        let depth = (grid_cols * matrix.size).next_multiple_of(LANES);
        let max_vectors = wide::max_vectors::<T>(matrix.cpu.level);
        let bytes = depth * max_vectors * size_of::<[T::Accumulator; LANES]>();
        let per_pass = (PASS_BYTES / bytes.max(1)).clamp(1, MAX_PASS_PANELS);
        Self { width, depth, max_vectors, count: width.div_ceil(max_vectors * LANES), per_pass }
    }

    pub fn is_narrow(self) -> bool {
        self.width <= narrow::MAX_WIDTH
    }

    /// The columns of a panel, with its padding. Panels are alike, as a thin one runs slowly.
    pub fn columns(self, panel: usize) -> Range<usize> {
        if self.is_narrow() {
            return 0..self.width;
        }
        let vectors = share(self.width.div_ceil(LANES), self.count, panel);
        vectors.start * LANES..vectors.end * LANES
    }

    pub fn packed_len(self) -> usize {
        let padded = if self.is_narrow() {
            self.width
        } else {
            self.width.div_ceil(LANES).saturating_mul(LANES)
        };
        self.depth * padded.min(self.per_pass * self.max_vectors * LANES)
    }
}
