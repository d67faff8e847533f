//! Cuts a matrix into parts of equal cost.

use std::ops::Range;

use sparse_format::backend::{RowsRef, Words};

use super::split::SplitRows;
use crate::runtime::partition::{last_within, steps};
use crate::runtime::pool;

// The tuned constants come from `cargo xtask bench spmm/32`.

/// What storing a row of Y costs, in entries.
const ROW_COST: usize = 3;
/// Parts beyond one a thread let a fast thread help a slow one, but each costs a little.
const MIN_PART_COST: usize = 8_000;
const MAX_PARTS_PER_THREAD: usize = 32;
/// The mean entries of a piece. Shorter ones would cost too much to add up.
const MIN_PIECE: usize = 32;
/// The widest panel's sums for this many split rows take 256 KiB, which leaves L2 room for X.
/// A part of shorter rows may have twice as many.
const PIECES_PER_PART: usize = 2048;
/// With fewer jumps among the columns, prefetches cost more than they save.
const MIN_JUMP_PERCENT: usize = 15;

/// Every row is whole in one part, or has a piece in one part of each band of columns.
pub(super) struct Parts {
    pub list: Vec<Part>,
    pub split: SplitRows,
    pub bands: usize,
}

#[derive(Clone, Debug)]
pub(super) struct Part {
    /// Its place among the parts.
    pub index: usize,
    /// Rows of the matrix, less the split ones among them. With a band, places among the split rows.
    pub rows: Range<usize>,
    pub band: Option<Band>,
    /// Whether its columns jump about, so that the hardware cannot foresee the rows of X.
    pub is_scattered: bool,
}

#[derive(Clone, Debug)]
pub(super) struct Band {
    pub index: usize,
    pub cols: Range<usize>,
}

impl Band {
    /// The entries of `row` that lie in it. The bands share out an unsorted row too, since a search
    /// for a later edge never ends earlier.
    pub fn entries(&self, pattern: RowsRef<'_>, row: u32) -> Range<usize> {
        let whole = pattern.row_range(row as usize);
        let at = |edge| {
            last_within(whole.start..whole.end + 1, edge, |end| pattern.columns.at(end - 1) + 1)
        };
        at(self.cols.start)..at(self.cols.end)
    }
}

pub(super) fn cost(pattern: RowsRef<'_>) -> usize {
    pattern.nnz() + ROW_COST * pattern.shape.rows()
}

impl Parts {
    /// Those of whole rows have `least_height` of them on average, if each thread still gets one.
    pub fn new(
        pattern: RowsRef<'_>,
        split: SplitRows,
        threads: usize,
        least_height: usize,
    ) -> Self {
        let bands = (split.entries() / MIN_PIECE / split.rows.len().max(1)).clamp(1, threads);
        let kinds = [
            pieces(pattern, &split, threads, bands),
            whole_rows(pattern, &split, threads, least_height),
        ];
        // Each thread starts on its own stretch of the list, and there on the large parts.
        let shares = (0..threads).flat_map(|thread| {
            kinds.iter().flat_map(move |parts| &parts[pool::share(parts.len(), threads, thread)])
        });
        let list = shares.enumerate().map(|(index, part)| Part { index, ..part.clone() }).collect();
        Self { list, split, bands }
    }
}

fn whole_rows(
    pattern: RowsRef<'_>,
    split: &SplitRows,
    threads: usize,
    least_height: usize,
) -> Vec<Part> {
    let (rows, total) = (pattern.shape.rows(), cost(pattern) - split.entries());
    let wanted = (total / MIN_PART_COST).min(rows / least_height) / threads;
    let start_of = |row: usize| pattern.offsets.at(row);
    let cost_before =
        |row| start_of(row) + ROW_COST * row - split.entries_of_first(split.count_above(row));
    let part = |rows: Range<usize>| {
        let longest = split.between(rows.clone()).max_by_key(Range::len)?;
        let columns = pattern.columns.slice(start_of(longest.start)..start_of(longest.end));
        Some(Part { index: 0, rows, band: None, is_scattered: is_scattered(columns) })
    };
    let count = threads * wanted.clamp(1, MAX_PARTS_PER_THREAD);
    even_ranges(rows, count, cost_before).filter_map(part).collect()
}

fn pieces(pattern: RowsRef<'_>, split: &SplitRows, threads: usize, bands: usize) -> Vec<Part> {
    if split.rows.is_empty() {
        return Vec::new();
    }
    let groups = threads.div_ceil(bands) * split.rows.len().div_ceil(PIECES_PER_PART);
    let groups = even_ranges(split.rows.len(), groups, |count| split.entries_of_first(count));
    let groups: Vec<_> = groups.flat_map(|group| steps(group, 2 * PIECES_PER_PART)).collect();
    let edges = split.column_edges(pattern, bands);
    let parts = (0..bands).flat_map(|index| {
        let band = Some(Band { index, cols: edges[index]..edges[index + 1] });
        let part = move |rows| Part { index: 0, rows, band: band.clone(), is_scattered: false };
        groups.iter().cloned().map(part)
    });
    parts.collect()
}

/// `count` ranges of about equal cost, some perhaps empty, that cover `0..len`.
fn even_ranges(
    len: usize,
    count: usize,
    cost_before: impl Fn(usize) -> usize,
) -> impl Iterator<Item = Range<usize>> {
    let (total, mut done) = (cost_before(len), 0);
    (1..=count).map(move |index| {
        let goal = total * index / count;
        let mut end = last_within(done..len + 1, goal, &cost_before);
        end += usize::from(end < len && goal > cost_before(end).midpoint(cost_before(end + 1)));
        std::mem::replace(&mut done, end)..end
    })
}

/// Whether many of a sample of these columns lie next to none of those just before them.
pub(crate) fn is_scattered(columns: Words<'_>) -> bool {
    const SAMPLE: usize = 192;
    let first = columns.count().saturating_sub(2 * SAMPLE) / 2;
    let sample = first..columns.count().min(first + 2 * SAMPLE);
    let (mut recent, mut jumps) = ([u32::MAX; 256], 0);
    for (place, col) in sample.clone().map(|entry| columns.at(entry) as u32).enumerate() {
        let group = col / 2 + 1;
        let is_recent = |group: u32| recent[group as usize % recent.len()] == group;
        // The first half only fills the table.
        let is_near = is_recent(group - 1) | is_recent(group) | is_recent(group + 1);
        jumps += usize::from(!is_near & (2 * place >= sample.len()));
        recent[group as usize % 256] = group;
    }
    200 * jumps > MIN_JUMP_PERCENT * sample.len()
}
