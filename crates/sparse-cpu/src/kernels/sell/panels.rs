//! Packs a task one panel of columns at a time, so that its reads of X stay in L2.
//!
//! Each panel costs another pass over Y, so this pays only for rows that have entries in most panels,
//! at random. The constants come from `cargo xtask bench spmv/generated/random`.

use std::ops::Range;

use super::Kind;
use super::geometry::{MIN_PANEL_MISSES, PANEL_BYTES, fills_panels};
use super::pack::{Packer, miss_share};
use super::window::{Sorter, WINDOW};
use crate::CpuError;
use crate::runtime::memory::{CACHE_LINE, collect};
use crate::simd::Stored;

const PANEL_LINES: usize = PANEL_BYTES / CACHE_LINE;

impl<T: Stored> Packer<'_, T> {
    const PANEL: usize = PANEL_BYTES / size_of::<T::Accumulator>();

    /// Whether these entries of `rows` rows are dense enough, and would mostly miss the cache.
    pub fn suits_panels(&self, rows: usize, entries: Range<usize>) -> bool {
        let panels = self.cols.div_ceil(Self::PANEL);
        fills_panels(panels, rows, entries.len())
            && entries.len() >= 2 * panels * PANEL_LINES
            && miss_share::<T, PANEL_LINES>(&self.columns[entries]) > MIN_PANEL_MISSES
    }

    pub fn push_panels(&mut self, rows: Range<usize>, sorter: &mut Sorter) -> Result<(), CpuError> {
        let mut unread = collect(rows.clone().map(|row| self.entries(row)))?;
        for base in (0..self.cols).step_by(Self::PANEL) {
            for (first, unread) in rows.clone().step_by(WINDOW).zip(unread.chunks_mut(WINDOW)) {
                sorter.spans.clear();
                for (row, unread) in (first as u32..).zip(unread) {
                    let is_inside = |&&col: &&u32| (col as usize) < base + Self::PANEL;
                    let len = self.columns[unread.clone()].iter().take_while(is_inside).count();
                    // The first panel keeps empty rows, since it starts every sum.
                    if len > 0 || base == 0 {
                        sorter.spans.push((row, unread.start..unread.start + len));
                    }
                    unread.start += len;
                }
                self.push_spans(first, base as u32, None, sorter)?;
            }
            if base == 0 {
                self.count(Kind::Resume)?;
            }
        }
        Ok(())
    }
}
