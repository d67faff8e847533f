//! Pairs rows for `csr-pairs`: with a neighbour that has many of the same columns, or else by length.

use std::ops::Range;

use sparse_format::Csr;

use super::pairs::Packed;
use crate::CpuError;
use crate::runtime::memory::reserve;
use crate::simd::Stored;

// The tuned constants come from `cargo xtask bench spmm/32`.

/// How many of the following rows are tried as a partner.
const NEIGHBOURS: usize = 8;
/// The share of two rows' entries that must have their column in common.
const MIN_SHARED_PERCENT: usize = 33;

/// Two rows. Their entries are stored in the order of these counts, and by turns within the first two.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    /// Within the window. A row without a partner is named twice, with all its entries in `rest`.
    pub rows: [u16; 2],
    /// The columns that both have, which are stored once.
    pub shared: u16,
    /// Whether an earlier tile began these rows' sums.
    pub resumes: bool,
    /// How many other entries the first row has. The second has as many, and then `rest`.
    pub both: u32,
    pub rest: u32,
}

/// Some consecutive entries of a row.
#[derive(Clone, Copy)]
pub(super) struct Segment<'a, T> {
    row: u16,
    pub columns: &'a [u32],
    values: &'a [T],
}

impl<'a, T: Stored> Segment<'a, T> {
    /// `place` is the row's within its window.
    pub fn new(csr: &'a Csr<T>, place: usize, entries: Range<usize>) -> Self {
        let (columns, values) = (&csr.pattern().columns()[entries.clone()], &csr.values()[entries]);
        Self { row: u16::try_from(place).expect("a window's rows fit 16 bits"), columns, values }
    }

    /// Cuts off the entries to the left of column `end`, of which there are at most `most`.
    pub fn take_before(&mut self, end: usize, most: usize) -> Self {
        let near = &self.columns[..self.columns.len().min(most)];
        let len = near.partition_point(|&col| (col as usize) < end);
        let taken =
            Self { row: self.row, columns: &self.columns[..len], values: &self.values[..len] };
        (self.columns, self.values) = (&self.columns[len..], &self.values[len..]);
        taken
    }
}

/// Memory that each tile reuses.
#[derive(Default)]
pub(super) struct Pairing {
    /// For each segment that is still free, a bit for each of its columns modulo 128.
    signatures: Vec<u128>,
    singles: Vec<u64>,
    /// With places among the segments for rows.
    pairs: Vec<Pair>,
}

impl Pairing {
    /// Appends the segments of one tile, of which no two are of one row.
    pub fn push<T: Stored>(
        &mut self,
        packed: &mut Packed<T>,
        segments: &[Segment<'_, T>],
        resumes: bool,
    ) -> Result<(), CpuError> {
        let pair = |places: [usize; 2], shared: u16| {
            let [first, second] = places.map(|place| (segments[place].columns.len(), place as u16));
            let (short, long) = (first.min(second), first.max(second));
            let (both, rest) = ((short.0 - usize::from(shared)) as u32, (long.0 - short.0) as u32);
            Pair { rows: [short.1, long.1], shared, resumes, both, rest }
        };
        let signature = |segment: &Segment<'_, T>| {
            segment.columns.iter().fold(0, |bits, col| bits | 1_u128 << (col % 128))
        };
        self.signatures.clear();
        self.signatures.extend(segments.iter().map(signature));
        self.singles.clear();
        self.pairs.clear();
        for (place, segment) in segments.iter().enumerate() {
            if self.signatures[place] == 0 && !segment.columns.is_empty() {
                continue;
            }
            match self.partner(segments, place) {
                Some((other, shared)) => {
                    self.signatures[other] = 0;
                    self.pairs.push(pair([place, other], shared));
                }
                None => self.singles.push((segment.columns.len() as u64) << 16 | place as u64),
            }
        }
        self.pairs.sort_unstable_by_key(|pair| (pair.shared, pair.both, pair.rest, pair.rows));
        self.singles.sort_unstable();

        reserve(&mut packed.pairs, segments.len().div_ceil(2))?;
        let place = |key: u64| usize::from(key as u16);
        let (lone, singles) = self.singles.split_at(self.singles.len() % 2);
        for &key in lone {
            let Segment { row, columns, values } = segments[place(key)];
            let rest = columns.len() as u32;
            packed.pairs.push(Pair { rows: [row; 2], shared: 0, resumes, both: 0, rest });
            packed.columns.extend_from_slice(columns);
            packed.values.extend_from_slice(values);
        }
        let by_length = singles.as_chunks().0.iter().map(|keys| pair(keys.map(place), 0));
        for pair in by_length.chain(self.pairs.iter().copied()) {
            let two = pair.rows.map(|place| segments[usize::from(place)]);
            packed.pairs.push(Pair { rows: two.map(|segment| segment.row), ..pair });
            interleave(packed, pair, two);
        }
        Ok(())
    }

    /// The place of a free segment that is worth sharing with, and the columns that they share.
    fn partner<T>(&self, segments: &[Segment<'_, T>], place: usize) -> Option<(usize, u16)> {
        let own = self.signatures[place];
        let others = (place + 1..segments.len()).take(NEIGHBOURS);
        let (differences, other) = (others.filter(|&other| self.signatures[other] & own != 0))
            .map(|other| ((self.signatures[other] ^ own).count_ones(), other))
            .min()?;
        let (left, right) = (segments[place].columns, segments[other].columns);
        let is_enough = |shared: usize| {
            shared >= 2 && 200 * shared >= MIN_SHARED_PERCENT * (left.len() + right.len())
        };
        // Signatures differ in no more places than their segments.
        if !is_enough((left.len() + right.len() - differences as usize) / 2) {
            return None;
        }
        let (mut places, mut shared) = ([0, 0], 0);
        while let (Some(left), Some(right)) = (left.get(places[0]), right.get(places[1])) {
            shared += usize::from(left == right);
            places =
                [places[0] + usize::from(left <= right), places[1] + usize::from(right <= left)];
        }
        is_enough(shared).then_some((other, u16::try_from(shared).ok()?))
    }
}

/// Appends a pair's columns and values. There is room for them.
fn interleave<T: Stored>(packed: &mut Packed<T>, pair: Pair, [short, long]: [Segment<'_, T>; 2]) {
    let (shared, both) = (usize::from(pair.shared), pair.both as usize);
    let (first_column, first_value) = (packed.columns.len(), packed.values.len());
    let entries = short.columns.len() + long.columns.len();
    packed.columns.resize(first_column + entries - shared, 0);
    packed.values.resize(first_value + entries, T::default());
    let (shared_columns, columns) = packed.columns[first_column..].split_at_mut(shared);
    let (shared_values, values) = packed.values[first_value..].split_at_mut(2 * shared);
    for (side, (own, other)) in [(short, long), (long, short)].into_iter().enumerate() {
        let (mut found, mut others) = (0, other.columns);
        for (entry, (&col, &value)) in own.columns.iter().zip(own.values).enumerate() {
            if found < shared {
                others = &others[others.iter().take_while(|&&other| other < col).count()..];
                if others.first() == Some(&col) {
                    (shared_columns[found], shared_values[2 * found + side]) = (col, value);
                    found += 1;
                    continue;
                }
            }
            let place = (2 * (entry - found) + side).min(both + entry - found);
            (columns[place], values[place]) = (col, value);
        }
    }
}
