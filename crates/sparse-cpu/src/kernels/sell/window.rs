//! Sorts some nearby rows by length, and decides which share a slice and which go alone.

use std::ops::Range;

use super::Columns;
use super::adjacent::Adjacent;
use super::geometry::{MAX_ROW, SLICE_ROWS};
use super::pack::Packer;
use crate::CpuError;
use crate::simd::Stored;

// The tuned constants come from `cargo xtask bench spmv/files`.

/// Rows are sorted this many at a time, so that a slice's rows stay near each other in X and Y.
pub(super) const WINDOW: usize = 1024;
/// The most padded lanes a slice may have. With more, its longest row is cheaper alone.
const MAX_PADDING: u32 = 4 * SLICE_ROWS as u32;
/// With fewer adjacent entries, sorting by pairs scatters the rows for too little.
const MIN_ADJACENT_PERCENT: usize = 10;

/// A row, or its entries in one panel, short enough to slice.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub row: u32,
    pub start: u32,
    pub len: u32,
    pub pair_count: u8,
    is_wide: bool,
    /// A bit for the first entry of each of its pairs.
    pub pairs: u64,
}

/// Memory that windows reuse.
#[derive(Default)]
pub(super) struct Sorter {
    /// The rows that are left to pack, with their entries.
    pub spans: Vec<(u32, Range<usize>)>,
    rows: Vec<Row>,
    spare: Vec<Row>,
    adjacent: Adjacent,
}

impl<T: Stored> Packer<'_, T> {
    /// Packs whole rows, of which there are at most `WINDOW`.
    pub fn push_window(&mut self, rows: Range<usize>, sorter: &mut Sorter) -> Result<(), CpuError> {
        let spans = &mut sorter.spans;
        spans.clear();
        let mut first = rows.start;
        for row in rows.start + 1..=rows.end {
            if row == rows.end || !self.continues_diagonals(row) {
                let end = row - (row - first) % SLICE_ROWS;
                if end > first {
                    self.push_diagonals(first..end)?;
                }
                spans.extend((end..row).map(|row| (row as u32, self.entries(row))));
                first = row;
            }
        }
        let entries = self.entries(rows.start).start..self.entries(rows.end - 1).end;
        let is_mostly_short = entries.len() <= 2 * MAX_ROW * spans.len();
        let has_pairs = is_mostly_short
            && 100 * sorter.adjacent.mark(&self.columns[entries.clone()])
                > MIN_ADJACENT_PERCENT * entries.len();
        let base = self.base_for(spans);
        self.push_spans(rows.start, base, has_pairs.then_some(entries.start), sorter)
    }

    /// Packs the sorter's spans, whose rows lie within `WINDOW` after `first_row`. `base` is 0 or a
    /// column of the matrix. `marked` is the entry at which the sorter's marks of adjacency start.
    pub fn push_spans(
        &mut self,
        first_row: usize,
        base: u32,
        marked: Option<usize>,
        Sorter { spans, rows, spare, adjacent }: &mut Sorter,
    ) -> Result<(), CpuError> {
        rows.clear();
        for (row, span) in spans.iter().cloned() {
            if span.len() > MAX_ROW {
                self.push_alone(false, row, span)?;
                continue;
            }
            let columns = &self.columns[span.clone()];
            let is_far = |col: &u32| col.wrapping_sub(base) > u16::MAX.into();
            let is_wide = columns.first().is_some_and(is_far) | columns.last().is_some_and(is_far);
            let pairs = marked.map_or(0, |first| adjacent.pairs(span.start - first, span.len()));
            let (start, len) = (span.start as u32, span.len() as u32);
            rows.push(Row {
                row,
                start,
                len,
                pair_count: pairs.count_ones() as u8,
                is_wide,
                pairs,
            });
        }
        if marked.is_some() {
            sort(rows, spare, |row| row.pair_count.into());
        }
        sort(rows, spare, |row| usize::from(row.is_wide) << 6 | (MAX_ROW - row.len as usize));
        let (narrow, wide) = rows.split_at(rows.partition_point(|row| !row.is_wide));
        self.slice(first_row as u32, Columns::Narrow(base), narrow)?;
        self.slice(first_row as u32, Columns::Wide, wide)
    }

    /// A column of the matrix, or 0, from which 16 bits reach most of these rows' columns.
    fn base_for(&self, spans: &[(u32, Range<usize>)]) -> u32 {
        let middle = |(_, span): &(u32, Range<usize>)| {
            let columns = &self.columns[span.clone()];
            Some(columns.first()?.midpoint(*columns.last()?))
        };
        let sample = spans.iter().step_by(spans.len().div_ceil(15).max(1));
        let mut middles: Vec<_> = sample.filter_map(middle).collect();
        middles.sort_unstable();
        let median = *middles.get(middles.len() / 2).unwrap_or(&0);
        median.saturating_sub(1 << 15).min((self.cols as u32).saturating_sub(1 << 16))
    }

    /// `rows` are by falling length.
    fn slice(&mut self, first_row: u32, form: Columns, mut rows: &[Row]) -> Result<(), CpuError> {
        let is_even = |rows: &[Row; SLICE_ROWS]| {
            rows.iter().map(|row| rows[0].len - row.len).sum::<u32>() <= MAX_PADDING
        };
        // What does not fill a slice is taken from the long end, where going alone costs least.
        while let [longest, shorter @ ..] = rows {
            let are_whole = rows.len().is_multiple_of(SLICE_ROWS);
            match rows.split_first_chunk().filter(|(slice, _)| are_whole && is_even(slice)) {
                Some((slice, after)) => {
                    self.push_slice(first_row, form, slice)?;
                    rows = after;
                }
                None => {
                    let start = longest.start as usize;
                    self.push_alone(false, longest.row, start..start + longest.len as usize)?;
                    rows = shorter;
                }
            }
        }
        Ok(())
    }
}

/// A stable counting sort, by a rank below 128.
fn sort(rows: &mut Vec<Row>, spare: &mut Vec<Row>, rank: impl Fn(&Row) -> usize) {
    let mut next = [0_u32; 128];
    rows.iter().for_each(|row| next[rank(row)] += 1);
    let mut start = 0;
    next.iter_mut().for_each(|next| start += std::mem::replace(next, start));
    spare.resize(rows.len(), Row::default());
    for row in &*rows {
        spare[next[rank(row)] as usize] = *row;
        next[rank(row)] += 1;
    }
    std::mem::swap(rows, spare);
}
