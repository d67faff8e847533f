//! Stable counting sorts of entries into rows.
//!
//! Entries whose rows follow each other closely go straight to their places. For the rest that
//! would miss the cache and the TLB every time, so they go first to a bucket of consecutive rows,
//! and each bucket is then sorted while it is in the cache.

use std::mem::replace;

use crate::csr::{Excess, sorted_csr};
use crate::memory::{collected, reserve, zeroed};
use crate::{Csr, Element, FormatError, Shape};

/// Each bucket is written through three pages, and a second-level TLB holds about 2,000.
const MAX_BUCKETS: usize = 512;
/// A bucket and its copy fit in a second-level cache.
const BUCKET_ENTRIES: usize = 1 << 14;

/// Sorts `entries`, whose rows are `rows`, and sums duplicates in the order given.
pub(crate) fn sort<T: Element>(
    excess: Excess,
    shape: Shape,
    rows: &[u32],
    entries: impl Iterator<Item = (u32, u32, T)>,
) -> Result<Csr<T>, FormatError> {
    let mut offsets = starts(shape.rows(), rows)?;
    let (mut columns, mut values) = (zeroed(rows.len())?, zeroed(rows.len())?);
    let runs = rows.chunks(rows.len().div_ceil(8).max(1));
    let mut sample = runs.flat_map(|run| run.iter().take(BUCKET_ENTRIES / 2)).copied();
    Band::new(&mut offsets[1..], &mut columns, &mut values)
        .fill(is_scattered(rows.len(), &mut sample), |band| {
            entries.for_each(|(row, col, value)| band.offer(row as usize, col, value))
        })?;
    sorted_csr(shape, offsets, columns, values, excess)
}

/// Offsets in which slot `row + 1` holds the row's start, so that filling the row makes it its end.
pub(crate) fn starts(height: usize, rows: &[u32]) -> Result<Vec<u32>, FormatError> {
    let mut offsets = zeroed::<u32>(height + 1)?;
    rows.iter().for_each(|&row| offsets[row as usize + 1] += 1);
    offsets.iter_mut().fold(0, |start, offset| start + replace(offset, start));
    Ok(offsets)
}

/// Whether `count` entries, whose rows come in runs like those of `sample`, sort faster in buckets.
pub fn is_scattered(count: usize, sample: &mut dyn Iterator<Item = u32>) -> bool {
    if count < 16 * BUCKET_ENTRIES {
        return false;
    }
    // A model of a cache, in which eight neighbouring rows share a place.
    let mut recent = [u32::MAX; 1024];
    let (mut seen, mut missed) = (0, 0);
    for group in sample.map(|row| row / 8) {
        missed += usize::from(replace(&mut recent[group as usize % 1024], group) != group);
        seen += 1;
    }
    3 * missed > seen
}

/// Consecutive rows of a CSR matrix under construction, whose lengths are known.
pub struct Band<'a, T> {
    first_row: usize,
    /// Where each row's next entry goes, counted from the start of the matrix.
    cursors: &'a mut [u32],
    first_entry: usize,
    columns: &'a mut [u32],
    values: &'a mut [T],
    /// The same for each bucket of `1 << shift` rows, while entries go to buckets.
    buckets: Vec<u32>,
    shift: u32,
    /// Each entry's row within its bucket.
    rows_within: Vec<u16>,
}

impl<'a, T: Element> Band<'a, T> {
    /// All the rows, given where each starts. Once they are filled, `cursors` holds their ends.
    pub fn new(cursors: &'a mut [u32], columns: &'a mut [u32], values: &'a mut [T]) -> Self {
        let (buckets, rows_within) = (Vec::new(), Vec::new());
        Self {
            first_row: 0,
            cursors,
            first_entry: 0,
            columns,
            values,
            buckets,
            shift: 0,
            rows_within,
        }
    }

    /// Its rows.
    pub fn rows(&self) -> std::ops::Range<usize> {
        self.first_row..self.first_row + self.cursors.len()
    }

    /// Cuts off the first rows, with about one `parts`th of the entries, and also gives the rest.
    pub fn split(self, parts: usize) -> (Self, Self) {
        let Self { first_row, cursors, first_entry, columns, values, .. } = self;
        let due = first_entry + columns.len() / parts;
        let rows = cursors.partition_point(|&start| (start as usize) < due);
        let count = cursors.get(rows).map_or(columns.len(), |&start| start as usize - first_entry);
        let (cursors, columns) = (cursors.split_at_mut(rows), columns.split_at_mut(count));
        let values = values.split_at_mut(count);
        let (head, rest) =
            (Self::new(cursors.0, columns.0, values.0), Self::new(cursors.1, columns.1, values.1));
        let rest = Self { first_row: first_row + rows, first_entry: first_entry + count, ..rest };
        (Self { first_row, first_entry, ..head }, rest)
    }

    /// Has `offer_all` offer every entry. Scattered ones need two more bytes each, and a copy of the
    /// fullest bucket.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn fill(
        mut self,
        is_scattered: bool,
        offer_all: impl FnOnce(&mut Self),
    ) -> Result<(), FormatError> {
        if is_scattered {
            let buckets = (self.columns.len() / BUCKET_ENTRIES).clamp(1, MAX_BUCKETS);
            self.shift = self.cursors.len().div_ceil(buckets).next_power_of_two().ilog2().min(16);
            let starts = self.cursors.iter().step_by(1 << self.shift).copied();
            self.buckets = collected(starts.len(), starts)?;
            self.rows_within = zeroed(self.columns.len())?;
        }
        offer_all(&mut self);
        self.sort_buckets()
    }

    /// Appends an entry to its row, if that row is in this band.
    #[inline(always)]
    pub fn offer(&mut self, row: usize, col: u32, value: T) {
        let row = row.wrapping_sub(self.first_row);
        let Some(cursor) = self.cursors.get_mut(row) else { return };
        let entry = if self.buckets.is_empty() {
            advance(cursor) - self.first_entry
        } else {
            let entry = advance(&mut self.buckets[row >> self.shift]) - self.first_entry;
            self.rows_within[entry] = (row & ((1 << self.shift) - 1)) as u16;
            entry
        };
        (self.columns[entry], self.values[entry]) = (col, value);
    }

    fn sort_buckets(self) -> Result<(), FormatError> {
        let Self { cursors, first_entry, columns, values, .. } = self;
        let mut copy = Vec::new();
        for (cursors, &end) in cursors.chunks_mut(1 << self.shift).zip(&self.buckets) {
            let span = cursors[0] as usize - first_entry..end as usize - first_entry;
            copy.clear();
            reserve(&mut copy, span.len())?;
            copy.extend(span.clone().map(|entry| (columns[entry], values[entry])));
            for (&row, &given) in self.rows_within[span].iter().zip(&copy) {
                let entry = advance(&mut cursors[usize::from(row)]) - first_entry;
                (columns[entry], values[entry]) = given;
            }
        }
        Ok(())
    }
}

#[inline(always)]
fn advance(cursor: &mut u32) -> usize {
    replace(cursor, *cursor + 1) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    const COUNT: u32 = 300_000;

    fn shuffled(rows: u32) -> impl Iterator<Item = u32> + Clone {
        (0..COUNT).map(move |entry| (entry / 3).wrapping_mul(2_654_435_761) % rows)
    }

    #[test]
    fn only_rows_that_jump_about_are_scattered() {
        let is_scattered = |rows: &mut dyn Iterator<Item = u32>| is_scattered(1 << 20, rows);
        assert!(is_scattered(&mut shuffled(1 << 20).step_by(3)));
        assert!(!is_scattered(&mut shuffled(5000)) && !is_scattered(&mut (0..COUNT)));
        assert!(!is_scattered(&mut (0..COUNT).flat_map(|row| [row, row + 1000, row + 900_000])));
    }

    #[test]
    fn buckets_keep_the_order_given_in_any_bands() {
        for (height, used) in [(1, 1), (70_001, 70_001), (1_300_000, 1_300_000), (90_000, 100)] {
            let rows: Vec<_> = shuffled(used).collect();
            let mut expected: Vec<_> = (0..COUNT).collect();
            expected.sort_by_key(|&entry| rows[entry as usize]);

            let mut offsets = starts(height, &rows).unwrap();
            let (mut columns, mut values) = (vec![0; rows.len()], vec![0; rows.len()]);
            let (head, rest) = Band::new(&mut offsets[1..], &mut columns, &mut values).split(3);
            for band in [head, rest] {
                let offer_all = |band: &mut Band<'_, i32>| {
                    rows.iter()
                        .zip(0..)
                        .for_each(|(&row, at)| band.offer(row as usize, at, at as i32));
                };
                band.fill(true, offer_all).unwrap();
            }
            assert!(columns == expected && values.iter().map(|&at| at as u32).eq(expected));
            assert_eq!(offsets[height], COUNT);
        }
    }
}
