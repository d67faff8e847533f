//! Cuts the output of a block-sparse product into pieces that share no element.

use std::ops::Range;

use crate::memory::{collected, push};
use crate::shape::check_extent;
use crate::{CsrPattern, FormatError};

/// A rectangle of a block-sparse product's output. The items of a list cover it exactly once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WorkItem {
    block_rows: Range<usize>,
    columns: Range<usize>,
}

impl WorkItem {
    /// An item for each worker: every block row, and the next `ceil(width / workers)` columns while
    /// they last.
    ///
    /// # Errors
    /// If there are no workers, or there is not enough memory.
    pub fn simplest(
        blocks: &CsrPattern,
        width: usize,
        workers: usize,
    ) -> Result<Vec<Self>, FormatError> {
        check_workers(workers)?;
        collected(workers, Self::across(0..blocks.shape.rows(), width, workers))
    }

    /// At most `workers` non-empty items with similar numbers of blocks. It cuts between block
    /// rows, and cuts columns only where a row holds more than one worker's share.
    ///
    /// # Errors
    /// If there are no workers, or there is not enough memory.
    pub fn balanced(
        blocks: &CsrPattern,
        width: usize,
        workers: usize,
    ) -> Result<Vec<Self>, FormatError> {
        check_workers(workers)?;
        // A row costs a block more than it holds, since even an empty one is written.
        let cost_before = |row: usize| u64::from(blocks.offsets[row]) + row as u64;
        let rows = blocks.shape.rows();
        let (mut items, mut start, mut busy) = (Vec::new(), 0, 0);
        for end in 1..=rows {
            let due = (cost_before(end) * workers as u64 / cost_before(rows)) as usize;
            if due > busy {
                let pieces = Self::across(start..end, width, due - busy);
                for item in pieces.take_while(|item| !item.columns.is_empty()) {
                    push(&mut items, item)?;
                }
                (start, busy) = (end, due);
            }
        }
        Ok(items)
    }

    fn across(block_rows: Range<usize>, width: usize, pieces: usize) -> impl Iterator<Item = Self> {
        let edge = move |piece: usize| piece.saturating_mul(width.div_ceil(pieces)).min(width);
        (0..pieces).map(move |piece| Self {
            block_rows: block_rows.clone(),
            columns: edge(piece)..edge(piece + 1),
        })
    }

    /// Its rows, counted in blocks.
    pub fn block_rows(&self) -> Range<usize> {
        self.block_rows.clone()
    }

    /// Its columns of the output.
    pub fn columns(&self) -> Range<usize> {
        self.columns.clone()
    }
}

fn check_workers(workers: usize) -> Result<(), FormatError> {
    if workers == 0 {
        return Err(FormatError::Zero { what: "number of workers" });
    }
    check_extent("workers", workers)
}
