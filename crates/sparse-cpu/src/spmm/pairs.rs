//! `csr-pairs`: two rows of like length at a time, so that each loop's end is foreseen.
//!
//! Suits    short or uneven rows, rows that repeat a pattern, and pruned networks.
//! Layout   the rows of each window are sorted by length and paired, and a pair's entries are
//!          interleaved. Neighbours with the same columns store them once, and share each load of
//!          X. A dense enough matrix is first cut into tiles of columns, whose X stays in L1.
//! Numerics sums in entry order.

use std::ops::Range;

use fearless_simd::prelude::*;
use sparse_format::{Csr, CsrPattern};

use super::panel::{self, Loop, MAX_AHEAD, Panel, Strip, columns_in};
use super::parts::Part;
use super::product::Layout;
use super::steps;
use crate::memory::reserve;
use crate::simd::{Level, Stored};
use crate::{CpuError, pool};

const WINDOW: usize = 256;
/// This many rows of the widest panel take 24 KiB.
const TILE: usize = 192;
/// With fewer entries of a row in each tile, reloading its sums costs more than L1 saves.
const MIN_TILE_ENTRIES: usize = 6;

fn is_tiled(pattern: &CsrPattern) -> bool {
    let (rows, cols) = (pattern.shape().rows(), pattern.shape().cols());
    cols > TILE && pattern.nnz() / MIN_TILE_ENTRIES / cols.div_ceil(TILE) >= rows
}

/// How many rows a part should have: a tile of X is fetched once for each window.
pub(super) fn least_height(pattern: &CsrPattern) -> usize {
    if is_tiled(pattern) { WINDOW / 2 } else { 1 }
}

pub(super) struct Pairs<T> {
    parts: Vec<Packed<T>>,
    is_tiled: bool,
}

/// One part of the matrix.
struct Packed<T> {
    /// Where each window starts among the pairs, the columns and the values, and then the ends.
    windows: Vec<[usize; 3]>,
    pairs: Vec<Pair>,
    /// Followed by `MAX_AHEAD` zeros, for prefetching.
    columns: Vec<u32>,
    values: Vec<T>,
}

#[derive(Clone, Copy)]
struct Pair {
    /// Within the window. A row without a partner is named twice, with all its entries in `rest`.
    rows: [u8; 2],
    shares_columns: bool,
    /// Whether an earlier tile began these rows' sums.
    resumes: bool,
    /// How many entries each row has in the interleaved stretch.
    both: u32,
    /// How many the second row has after it.
    rest: u32,
}

/// A row's entries within one tile.
#[derive(Clone, Copy)]
struct Segment<'a, T> {
    row: u8,
    columns: &'a [u32],
    values: &'a [T],
}

impl<T: Stored> Pairs<T> {
    pub fn new(csr: &Csr<T>, parts: &[Part], threads: usize) -> Result<Self, CpuError> {
        let is_tiled = is_tiled(csr.pattern());
        let tile = if is_tiled { TILE } else { csr.shape().cols().max(1) };
        let threads = threads.min(1 + super::parts::cost(csr.pattern()) / 4096);
        let parts = pool::map(threads, parts.len(), |part| Packed::new(csr, &parts[part], tile));
        Ok(Self { parts: parts.into_iter().collect::<Result<_, _>>()?, is_tiled })
    }
}

impl<T: Stored> Packed<T> {
    fn new(csr: &Csr<T>, part: &Part, tile: usize) -> Result<Self, CpuError> {
        let mut packed = Self {
            windows: Vec::new(),
            pairs: Vec::new(),
            columns: Vec::new(),
            values: Vec::new(),
        };
        reserve(&mut packed.windows, part.rows.len().div_ceil(WINDOW) + 1)?;
        reserve(&mut packed.columns, part.entries.len() + MAX_AHEAD)?;
        reserve(&mut packed.values, part.entries.len())?;
        let (mut unread, mut segments) = (Vec::new(), Vec::new());
        for rows in steps(part.rows.clone(), WINDOW) {
            packed.mark_window();
            unread.clear();
            unread.extend(rows.enumerate().map(|(place, row)| {
                let whole = csr.pattern().row_range(row);
                let entries = whole.start.max(part.entries.start)..whole.end.min(part.entries.end);
                let columns = &csr.pattern().columns()[entries.clone()];
                Segment { row: place as u8, columns, values: &csr.values()[entries] }
            }));
            if tile >= csr.shape().cols() {
                packed.push_tile(&unread, false)?;
                continue;
            }
            for cols in steps(0..csr.shape().cols(), tile) {
                segments.clear();
                for Segment { row, columns, values } in &mut unread {
                    let near = &columns[..columns.len().min(tile)];
                    let len = near.partition_point(|&col| (col as usize) < cols.end);
                    // The first tile keeps empty rows, since it starts every sum.
                    if len > 0 || cols.start == 0 {
                        let (columns, values) = (&columns[..len], &values[..len]);
                        segments.push(Segment { row: *row, columns, values });
                    }
                    (*columns, *values) = (&columns[len..], &values[len..]);
                }
                packed.push_tile(&segments, cols.start > 0)?;
            }
        }
        packed.mark_window();
        packed.columns.extend([0; MAX_AHEAD]);
        Ok(packed)
    }

    fn mark_window(&mut self) {
        self.windows.push([self.pairs.len(), self.columns.len(), self.values.len()]);
    }

    fn push_tile(&mut self, segments: &[Segment<'_, T>], resumes: bool) -> Result<(), CpuError> {
        reserve(&mut self.pairs, segments.len().div_ceil(2))?;
        // A key is whether the next segment has the same columns, a length, and a place.
        let (mut keys, mut count, mut place) = ([0_u64; WINDOW], 0, 0);
        while let Some(Segment { columns, .. }) = segments.get(place) {
            let is_twin = segments.get(place + 1).is_some_and(|next| {
                columns.len() > 2
                    && next.columns.first() == columns.first()
                    && next.columns == *columns
            });
            keys[count] = u64::from(is_twin) << 63 | (columns.len() as u64) << 8 | place as u64;
            (count, place) = (count + 1, place + 1 + usize::from(is_twin));
        }
        let keys = &mut keys[..count];
        keys.sort_unstable();
        let (others, twins) = keys.split_at(keys.partition_point(|key| key >> 63 == 0));
        let place = |key: u64| key as u8 as usize;
        let (lone, others) = others.split_at(others.len() % 2);
        for &key in lone {
            let segment = segments[place(key)];
            self.push_pair(
                [Segment { columns: &[], values: &[], ..segment }, segment],
                false,
                resumes,
            );
        }
        for keys in others.as_chunks().0 {
            self.push_pair(keys.map(|key| segments[place(key)]), false, resumes);
        }
        for &key in twins {
            self.push_pair([segments[place(key)], segments[place(key) + 1]], true, resumes);
        }
        Ok(())
    }

    fn push_pair(
        &mut self,
        [short, long]: [Segment<'_, T>; 2],
        shares_columns: bool,
        resumes: bool,
    ) {
        fn interleave<E: Copy>(to: &mut Vec<E>, short: &[E], long: &[E]) {
            to.extend(short.iter().zip(long).flat_map(|(&first, &second)| [first, second]));
            if long.len() > short.len() {
                to.extend_from_slice(&long[short.len()..]);
            }
        }
        interleave(
            &mut self.columns,
            if shares_columns { &[] } else { short.columns },
            long.columns,
        );
        interleave(&mut self.values, short.values, long.values);
        let (both, rest) =
            (short.values.len() as u32, (long.values.len() - short.values.len()) as u32);
        self.pairs.push(Pair { rows: [short.row, long.row], shares_columns, resumes, both, rest });
    }
}

impl<T: Stored> Layout<T> for Pairs<T> {
    fn bytes(&self) -> usize {
        let bytes = |Packed { pairs, columns, values, .. }: &Packed<T>| {
            size_of_val(&pairs[..]) + size_of_val(&columns[MAX_AHEAD..]) + size_of_val(&values[..])
        };
        self.parts.iter().map(bytes).sum()
    }

    fn widest_panel(&self) -> usize {
        <Window<'_, T> as Loop<T>>::WIDEST
    }

    fn window_height(&self) -> Option<usize> {
        Some(WINDOW)
    }

    fn revisits_sums(&self) -> bool {
        self.is_tiled
    }

    unsafe fn sum(&self, level: Level, part: &Part, rows: Range<usize>, panel: Panel<T>) {
        let (packed, index) = (&self.parts[part.index], (rows.start - part.rows.start) / WINDOW);
        let ([pair, column, value], [end, ..]) = (packed.windows[index], packed.windows[index + 1]);
        let window = Window {
            pairs: &packed.pairs[pair..end],
            columns: &packed.columns[column..],
            values: &packed.values[value..],
        };
        for index in 0..panel.count {
            // SAFETY: our caller vouches for the panels.
            unsafe { panel::run(level, panel.nth(index), window) }
        }
    }
}

#[derive(Clone, Copy)]
struct Window<'a, T> {
    pairs: &'a [Pair],
    columns: &'a [u32],
    values: &'a [T],
}

impl<T: Stored> Loop<T> for Window<'_, T> {
    const WIDEST: usize = columns_in::<T>(4);

    #[inline(always)]
    unsafe fn run<S: Simd, const L: usize, const N: usize>(self, simd: S, panel: Panel<T>) {
        let panel = &panel;
        let (mut column, mut value) = (self.columns.as_ptr(), self.values.as_ptr());
        for pair in self.pairs {
            let rows = [usize::from(pair.rows[0]), usize::from(pair.rows[1])];
            let [mut first, mut second] = [Strip::<T, S, L, N>::zero(simd); 2];
            // SAFETY: `push_pair` stored the columns and values that the pair counts, the first
            // tile stores every row of the window, and our caller vouches for the panel.
            unsafe {
                if pair.resumes {
                    first = Strip::of_sums(simd, panel, rows[0]);
                    second = Strip::of_sums(simd, panel, rows[1]);
                }
                let end = value.add(2 * pair.both as usize);
                if pair.shares_columns {
                    while value != end {
                        let x = next::<T, S, L, N>(simd, panel, &mut column);
                        first.add_scaled(simd, value.read(), x);
                        second.add_scaled(simd, value.add(1).read(), x);
                        value = value.add(2);
                    }
                } else {
                    while value != end {
                        let x = next::<T, S, L, N>(simd, panel, &mut column);
                        first.add_scaled(simd, value.read(), x);
                        let x = next::<T, S, L, N>(simd, panel, &mut column);
                        second.add_scaled(simd, value.add(1).read(), x);
                        value = value.add(2);
                    }
                }
                first.store(panel, rows[0]);
                let end = value.add(pair.rest as usize);
                while value != end {
                    let x = next::<T, S, L, N>(simd, panel, &mut column);
                    second.add_scaled(simd, value.read(), x);
                    value = value.add(1);
                }
                second.store(panel, rows[1]);
            }
        }
    }
}

/// The row of X that `column` names. It then moves on.
#[inline(always)]
unsafe fn next<T: Stored, S: Simd, const L: usize, const N: usize>(
    simd: S,
    panel: &Panel<T>,
    column: &mut *const u32,
) -> Strip<T, S, L, N> {
    // SAFETY: the caller vouches for the column, which is a row of X, and `MAX_AHEAD` more follow.
    unsafe {
        if panel.ahead != 0 {
            Strip::<T, S, L, N>::prefetch_x(panel, column.add(panel.ahead).read());
        }
        let row = column.read();
        *column = column.add(1);
        Strip::of_x(simd, panel, row)
    }
}
