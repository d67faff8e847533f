//! The rows that are summed apart from their neighbours, in pieces that are added up afterwards.
//!
//! A row is split so that threads can share it, or so that long rows can sweep X together: each
//! alone would evict from the cache what the next one needs.

use std::ops::Range;

use sparse_format::backend::RowsRef;

use super::parts;
use crate::CpuError;
use crate::kernels::csr::geometry::TILE;
use crate::runtime::memory::{held, push};

/// A shorter row unbalances threads too little to be worth a second pass.
const MIN_SHARED_ROW: usize = 1024;
/// With fewer entries, in all or in two tiles, a row's pieces cost more than they save
/// (`cargo xtask bench spmm/32`).
const MIN_SWEPT_ROW: usize = 32;
const MIN_IN_TWO_TILES: usize = 3;

#[derive(Default)]
pub(super) struct SplitRows {
    /// Ascending.
    pub rows: Vec<u32>,
    /// For each, its entries and those of the ones before it.
    ends: Vec<usize>,
}

impl SplitRows {
    pub const NONE: &Self = &Self { rows: Vec::new(), ends: Vec::new() };

    /// The rows that would unbalance the threads.
    pub fn for_threads(pattern: RowsRef<'_>, threads: usize) -> Result<Self, CpuError> {
        Self::of(pattern, shared_length(pattern, threads), |_| true)
    }

    /// Those, and the long rows that mostly miss the cache, if together they read X often enough.
    pub fn for_cache(pattern: RowsRef<'_>, threads: usize) -> Result<Self, CpuError> {
        let (shared, cols) = (shared_length(pattern, threads), pattern.shape.cols());
        let least = MIN_SWEPT_ROW.max(MIN_IN_TWO_TILES * cols / (2 * TILE));
        // About as many rows of X as L1 holds.
        let mut cached = [u32::MAX; 256];
        let split = Self::of(pattern, least.min(shared), |entries| {
            let misses =
                |&col: &usize| std::mem::replace(&mut cached[col % 256], col as u32) != col as u32;
            let columns = entries.clone().map(|entry| pattern.columns.at(entry));
            4 * columns.filter(misses).count() > 3 * entries.len() || entries.len() >= shared
        })?;
        let pays = cols > 2 * TILE && split.rows.len() > 1 && split.entries() >= cols;
        if pays { Ok(split) } else { Self::for_threads(pattern, threads) }
    }

    fn of(
        pattern: RowsRef<'_>,
        least: usize,
        mut is_split: impl FnMut(Range<usize>) -> bool,
    ) -> Result<Self, CpuError> {
        let mut split = Self::default();
        let rows = if least <= pattern.nnz() { pattern.shape.rows() } else { 0 };
        for (row, entries) in (0..rows).map(|row| (row, pattern.row_range(row))) {
            if entries.len() >= least && is_split(entries.clone()) {
                let end = split.entries() + entries.len();
                push(&mut split.rows, row as u32)?;
                push(&mut split.ends, end)?;
            }
        }
        Ok(split)
    }

    pub fn held_bytes(&self) -> usize {
        held(&self.rows) + held(&self.ends)
    }

    pub fn entries(&self) -> usize {
        self.entries_of_first(self.rows.len())
    }

    pub fn entries_of_first(&self, count: usize) -> usize {
        count.checked_sub(1).map_or(0, |last| self.ends[last])
    }

    /// How many lie above `row`.
    pub fn count_above(&self, row: usize) -> usize {
        self.rows.partition_point(|&split| (split as usize) < row)
    }

    /// The stretches of `rows` that hold none of them.
    pub fn between(&self, rows: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let inside = &self.rows[self.count_above(rows.start)..self.count_above(rows.end)];
        let mut start = rows.start;
        let ends = inside.iter().map(|&row| row as usize).chain([rows.end]);
        ends.map(move |end| std::mem::replace(&mut start, end + 1)..end)
            .filter(|stretch| !stretch.is_empty())
    }

    /// `bands + 1` columns, between which they have about equal numbers of entries.
    pub fn column_edges(&self, pattern: RowsRef<'_>, bands: usize) -> Vec<usize> {
        let samples = self.entries().min(512 * bands);
        let column = |sample: usize| {
            let entry = (2 * sample + 1) * self.entries() / (2 * samples);
            let place = self.ends.partition_point(|&end| end <= entry);
            let first = pattern.offsets.at(self.rows[place] as usize);
            pattern.columns.at(first + entry - self.entries_of_first(place))
        };
        let mut columns: Vec<_> = (0..samples).map(column).collect();
        columns.sort_unstable();
        let inner = (1..bands).map(|band| columns[band * samples / bands]);
        [0].into_iter().chain(inner).chain([pattern.shape.cols()]).collect()
    }
}

fn shared_length(pattern: RowsRef<'_>, threads: usize) -> usize {
    match threads {
        1 => usize::MAX,
        _ => MIN_SHARED_ROW.max(parts::cost(pattern) / (4 * threads)),
    }
}
