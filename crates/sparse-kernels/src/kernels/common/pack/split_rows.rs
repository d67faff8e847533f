//! Rows that several tiles share, for `common/sum_carries.cuh` and `csr/carries.cuh`.

use bytemuck::{Pod, Zeroable};

/// The most parts that the lanes of a short row in `common/sum_carries.cuh` load in one round.
const SHORT_ROW_CARRIES: u32 = 64;

/// A row, and where the tiles' parts of its sum lie.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SplitRow {
    pub row: u32,
    pub first_carry: u32,
    pub end_carry: u32,
}

impl SplitRow {
    pub fn is_long(&self) -> bool {
        self.end_carry - self.first_carry > SHORT_ROW_CARRIES
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct SplitRows(Vec<SplitRow>);

impl SplitRows {
    /// Gives the next carry to `row`. A row's carries must follow one another.
    pub fn push_carry(&mut self, row: u32) {
        let carry = self.carries();
        match self.0.last_mut() {
            Some(last) if last.row == row => last.end_carry += 1,
            _ => self.0.push(SplitRow { row, first_carry: carry, end_carry: carry + 1 }),
        }
    }

    pub fn carries(&self) -> u32 {
        self.0.last().map_or(0, |last| last.end_carry)
    }

    /// The rows with the long ones first, and how many those are.
    pub fn long_first(mut self) -> (Vec<SplitRow>, usize) {
        self.0.sort_by_key(|split| !split.is_long());
        let long_rows = self.0.partition_point(SplitRow::is_long);
        (self.0, long_rows)
    }
}
