//! Converts one task's rows from CSR: decides which are diagonals, which share a slice, and which go
//! alone.

use std::ops::Range;

use sparse_format::Csr;

use super::adjacent::{Adjacent, MAX_ROW};
use super::values::ValuesBuilder;
use super::{Columns, Kind, Packed, Step};
use crate::CpuError;
use crate::memory::{push, reserve, with_capacity};
use crate::partition::Partition;
use crate::simd::{LANES, Stored};

// The tuned constants come from `cargo xtask bench spmv/files`.

/// Rows are sorted this many at a time, so that a slice's rows stay near each other in X and Y.
const SORT_WINDOW: usize = 1024;
/// The most padded lanes a slice may have. With more, its longest row is cheaper alone.
const MAX_PADDING: u32 = 4 * LANES as u32;
/// With fewer adjacent entries, sorting by pairs scatters the rows for too little.
const MIN_ADJACENT_PERCENT: usize = 10;

pub(super) fn pack<T: Stored>(
    csr: &Csr<T>,
    partition: &Partition,
    task: usize,
) -> Result<Packed<T>, CpuError> {
    let task = &partition.tasks[task];
    let offsets = csr.pattern().offsets();
    let pieces = &partition.pieces[task.pieces.clone()];
    let whole_rows = offsets[task.rows.start] as usize..offsets[task.rows.end] as usize;
    let stretches = pieces.iter().map(|piece| piece.entries.clone()).chain([whole_rows]);
    let entries: usize = stretches.clone().map(|entries| entries.len()).sum();
    let mut packer = Packer {
        offsets,
        columns: csr.pattern().columns(),
        values: csr.values(),
        last_base: (csr.shape().cols() as u32).saturating_sub(1 << 16),
        steps: Vec::new(),
        // Capacity that stays unused is never touched, and so costs no memory.
        words: with_capacity((entries + task.rows.len()) * 2 / 3 + 64)?,
        slots: ValuesBuilder::new(stretches.map(|entries| &csr.values()[entries])),
        scattered: Vec::new(),
    };
    let mut sorter = Sorter::default();
    for first in task.rows.clone().step_by(SORT_WINDOW) {
        packer.window(first..task.rows.end.min(first + SORT_WINDOW), &mut sorter)?;
    }
    for (index, piece) in task.pieces.clone().zip(pieces) {
        packer.push_alone(true, index as u32, piece.entries.clone())?;
    }
    Ok(Packed { steps: packer.steps, words: packer.words, values: packer.slots.finish() })
}

pub(super) struct Packer<'a, T: Stored> {
    offsets: &'a [u32],
    pub columns: &'a [u32],
    pub values: &'a [T],
    /// From here 16 bits reach the last column.
    last_base: u32,
    steps: Vec<Step>,
    pub words: Vec<u32>,
    slots: ValuesBuilder<T>,
    /// Reused for a lone row's entries that are in no run.
    pub scattered: Vec<usize>,
}

/// A row that is short enough to slice.
#[derive(Clone, Copy, Default)]
pub(super) struct Row {
    pub row: u32,
    pub start: u32,
    pub len: u32,
    pub pair_count: u8,
    pub is_wide: bool,
    /// A bit for the first entry of each of its pairs.
    pub pairs: u64,
}

/// Memory that windows reuse.
#[derive(Default)]
struct Sorter {
    others: Vec<u32>,
    rows: Vec<Row>,
    spare: Vec<Row>,
    adjacent: Adjacent,
}

impl<T: Stored> Packer<'_, T> {
    fn window(&mut self, window: Range<usize>, sorter: &mut Sorter) -> Result<(), CpuError> {
        let Sorter { others, rows, spare, adjacent } = sorter;
        others.clear();
        let mut first = window.start;
        for row in window.start + 1..=window.end {
            if row == window.end || !self.continues_diagonals(row) {
                let end = row - (row - first) % LANES;
                if end > first {
                    self.push_diagonals(first..end)?;
                }
                others.extend(end as u32..row as u32);
                first = row;
            }
        }
        let Some(base) = self.base_for(others) else { return Ok(()) };

        let entries = self.offsets[window.start] as usize..self.offsets[window.end] as usize;
        let is_mostly_short = entries.len() <= 2 * MAX_ROW * others.len();
        let has_pairs = is_mostly_short
            && 100 * adjacent.mark(&self.columns[entries.clone()])
                > MIN_ADJACENT_PERCENT * entries.len();
        rows.clear();
        for &row in &*others {
            let span = self.entries(row as usize);
            if span.len() > MAX_ROW {
                self.push_alone(false, row, span)?;
                continue;
            }
            let columns = &self.columns[span.clone()];
            let is_far = |col: &u32| col.wrapping_sub(base) > u16::MAX.into();
            let is_wide = columns.first().is_some_and(is_far) | columns.last().is_some_and(is_far);
            let pairs =
                if has_pairs { adjacent.pairs(span.start - entries.start, span.len()) } else { 0 };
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
        if has_pairs {
            sort(rows, spare, |row| row.pair_count.into());
        }
        sort(rows, spare, |row| usize::from(row.is_wide) << 6 | (MAX_ROW - row.len as usize));
        let (narrow, wide) = rows.split_at(rows.partition_point(|row| !row.is_wide));
        self.slice(window.start as u32, Columns::Narrow(base), narrow)?;
        self.slice(window.start as u32, Columns::Wide, wide)
    }

    /// A column of the matrix, or 0, from which 16 bits reach most of these rows' columns.
    fn base_for(&self, rows: &[u32]) -> Option<u32> {
        let middle = |row: &u32| {
            let columns = &self.columns[self.entries(*row as usize)];
            Some(columns.first()?.midpoint(*columns.last()?))
        };
        let sample = rows.iter().step_by(rows.len().div_ceil(15).max(1));
        let mut middles: Vec<_> = sample.filter_map(middle).collect();
        middles.sort_unstable();
        let median = *middles.get(middles.len() / 2).unwrap_or(&0);
        (!rows.is_empty()).then(|| median.saturating_sub(1 << 15).min(self.last_base))
    }

    /// `rows` are by falling length.
    fn slice(&mut self, first_row: u32, form: Columns, mut rows: &[Row]) -> Result<(), CpuError> {
        let is_even = |rows: &[Row; LANES]| {
            rows.iter().map(|row| rows[0].len - row.len).sum::<u32>() <= MAX_PADDING
        };
        // What does not fill a slice is taken from the long end, where going alone costs least.
        while let [longest, shorter @ ..] = rows {
            let are_whole = rows.len().is_multiple_of(LANES);
            match rows.split_first_chunk().filter(|(slice, _)| are_whole && is_even(slice)) {
                Some((slice, after)) => {
                    self.push_slice(first_row, form, slice)?;
                    rows = after;
                }
                None => {
                    self.push_alone(false, longest.row, self.entries(longest.row as usize))?;
                    rows = shorter;
                }
            }
        }
        Ok(())
    }

    pub fn entries(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Counts one more item of this kind.
    #[inline]
    pub fn count(&mut self, kind: Kind) -> Result<(), CpuError> {
        match self.steps.last_mut() {
            Some(last) if last.kind == kind => last.count += 1,
            _ => push(&mut self.steps, Step { kind, count: 1 })?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_words(&mut self, words: &[u32]) -> Result<(), CpuError> {
        reserve(&mut self.words, words.len())?;
        self.words.extend_from_slice(words);
        Ok(())
    }

    /// Each of `numbers` fits 16 bits.
    #[inline(always)]
    pub fn push_narrow(&mut self, numbers: [u32; LANES]) -> Result<(), CpuError> {
        let narrow: [u16; LANES] = std::array::from_fn(|lane| numbers[lane] as u16);
        self.push_words(&bytemuck::cast::<_, [u32; LANES / 2]>(narrow))
    }

    /// A slot with the values of `entry` for each lane below `live`, and then zeros.
    #[inline(always)]
    pub fn push_values(
        &mut self,
        live: usize,
        entry: impl Fn(usize) -> usize,
    ) -> Result<(), CpuError> {
        self.slots.push(|lane| if lane < live { self.values[entry(lane)] } else { T::default() })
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
