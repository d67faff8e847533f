//! Sliced ELL without padding: only rows of one length share a slice.
//!
//! A loop over such a run also ends at the same place in every row, which the processor foresees.

use crate::simd::QUAD;

/// `count` rows of `len` entries. Each whole four of them lie slot by slot, and the rest row by row.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub len: u32,
    pub count: u32,
}

impl Run {
    /// Where among the run's entries one of its rows starts, and how far apart that row's lie.
    #[inline(always)]
    pub fn place(self, index: usize) -> (usize, usize) {
        let len = self.len as usize;
        match index / QUAD < self.count as usize / QUAD {
            true => (index / QUAD * QUAD * len + index % QUAD, QUAD),
            false => (index * len, 1),
        }
    }

    #[inline(always)]
    pub fn entries(self) -> usize {
        self.len as usize * self.count as usize
    }
}
