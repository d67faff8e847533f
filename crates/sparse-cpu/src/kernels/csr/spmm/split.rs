//! The rows that are summed apart from their neighbours, in pieces that are added up afterwards.
//!
//! A row is split so that threads can share it, or so that long rows can sweep X together: each
//! alone would evict from the cache what the next one needs.

use std::ops::Range;

use sparse_format::CsrPattern;

use super::parts;
use crate::CpuError;
use crate::kernels::csr::geometry::TILE;
use crate::runtime::memory::push;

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
    pub fn for_threads(pattern: &CsrPattern, threads: usize) -> Result<Self, CpuError> {
        Self::of(pattern, shared_length(pattern, threads), |_| true)
    }

    /// Those, and the long rows that mostly miss the cache, if together they read X often enough.
    pub fn for_cache(pattern: &CsrPattern, threads: usize) -> Result<Self, CpuError> {
        let (shared, cols) = (shared_length(pattern, threads), pattern.shape().cols());
        let least = MIN_SWEPT_ROW.max(MIN_IN_TWO_TILES * cols / (2 * TILE));
        // About as many rows of X as L1 holds.
        let mut cached = [u32::MAX; 256];
        let split = Self::of(pattern, least.min(shared), |columns| {
            let misses =
                |&&col: &&u32| std::mem::replace(&mut cached[col as usize % 256], col) != col;
            4 * columns.iter().filter(misses).count() > 3 * columns.len() || columns.len() >= shared
        })?;
        let pays = cols > 2 * TILE && split.rows.len() > 1 && split.entries() >= cols;
        if pays { Ok(split) } else { Self::for_threads(pattern, threads) }
    }

    fn of(
        pattern: &CsrPattern,
        least: usize,
        mut is_split: impl FnMut(&[u32]) -> bool,
    ) -> Result<Self, CpuError> {
        let mut split = Self::default();
        let offsets = if least <= pattern.nnz() { pattern.offsets() } else { &[] };
        for (row, span) in offsets.windows(2).enumerate() {
            let entries = span[0] as usize..span[1] as usize;
            if entries.len() >= least && is_split(&pattern.columns()[entries.clone()]) {
                let end = split.entries() + entries.len();
                push(&mut split.rows, row as u32)?;
                push(&mut split.ends, end)?;
            }
        }
        Ok(split)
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
    pub fn column_edges(&self, pattern: &CsrPattern, bands: usize) -> Vec<usize> {
        let samples = self.entries().min(512 * bands);
        let column = |sample: usize| {
            let entry = (2 * sample + 1) * self.entries() / (2 * samples);
            let place = self.ends.partition_point(|&end| end <= entry);
            let first = pattern.offsets()[self.rows[place] as usize] as usize;
            pattern.columns()[first + entry - self.entries_of_first(place)] as usize
        };
        let mut columns: Vec<_> = (0..samples).map(column).collect();
        columns.sort_unstable();
        let inner = (1..bands).map(|band| columns[band * samples / bands]);
        [0].into_iter().chain(inner).chain([pattern.shape().cols()]).collect()
    }
}

fn shared_length(pattern: &CsrPattern, threads: usize) -> usize {
    match threads {
        1 => usize::MAX,
        _ => MIN_SHARED_ROW.max(parts::cost(pattern) / (4 * threads)),
    }
}
