//! `csr-pairs`: two rows at a time, which share each load of X where their columns agree.
//!
//! Suits    short or uneven rows, rows that resemble their neighbours, hubs, and pruned networks.
//! Layout   [`pairing`](super::pairing) pairs and sorts the rows of each window, so that each loop's
//!          end is foreseen. A dense enough matrix is first cut into tiles of columns, whose X stays
//!          in L1. So are the [split rows](super::split) of any other.
//! Numerics sums a tile's shared columns, and then its others, each in entry order.

use sparse_format::Csr;

use super::packed::{self, PackedPart};
use super::pairing::{Pair, Pairing, Segment};
use super::panel::{self, Loop, MAX_AHEAD, Panel, Strip};
use super::parts::{Band, Part, Parts};
use super::split::SplitRows;
use crate::kernels::Preparation;
use crate::kernels::csr::geometry::{
    MIN_TILE_ENTRIES, PAIRS_PANEL_BYTES, TILE, WINDOW, is_tiled, tile_of,
};
use crate::runtime::memory::{held, trim, with_capacity};
use crate::runtime::partition::steps;
use crate::simd::{Isa, Level, Stored};
use crate::{Cpu, CpuError};

// The tuned constants come from `cargo xtask bench spmm/32`.

/// Sorting more rows at a time foresees more loops' ends, but scatters regular reads of X past L1.
const SORTED_ROWS: usize = 32;

/// One part of the matrix.
pub(super) struct Packed<T> {
    /// Where each window starts among the pairs, the columns and the values, and then the ends.
    windows: Vec<[usize; 3]>,
    pub pairs: Vec<Pair>,
    /// Followed by `MAX_AHEAD` zeros, for prefetching.
    pub columns: Vec<u32>,
    pub values: Vec<T>,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation {
    let (pattern, shape, threads) = (csr.pattern().as_rows(), csr.shape(), cpu.threads());
    let is_tiled = is_tiled(shape.rows(), shape.cols(), csr.nnz(), threads);
    let parts = match is_tiled {
        // A tile of X is fetched once for each window.
        true => Parts::new(pattern, SplitRows::for_threads(pattern, threads)?, threads, WINDOW / 2),
        false => Parts::new(pattern, SplitRows::for_cache(pattern, threads)?, threads, 1),
    };
    packed::prepare(cpu, csr, (parts, Window::<T>::WIDEST, is_tiled), |part, split| {
        let pairing = &mut Pairing::default();
        let mut packed = match &part.band {
            Some(band) => Packed::of_pieces(csr, &split.rows[part.rows.clone()], band, pairing),
            None => Packed::of_rows(csr, part, split, is_tiled, pairing),
        }?;
        packed.mark_window();
        packed.columns.extend([0; MAX_AHEAD]);
        trim(&mut packed.pairs)?;
        trim(&mut packed.columns)?;
        Ok(packed)
    })
}

impl<T: Stored> PackedPart<T> for Packed<T> {
    const WINDOW: usize = WINDOW;

    fn bytes(&self) -> usize {
        let Self { pairs, columns, values, .. } = self;
        size_of_val(&pairs[..]) + size_of_val(&columns[MAX_AHEAD..]) + size_of_val(&values[..])
    }

    fn held_bytes(&self) -> usize {
        held(&self.windows) + held(&self.pairs) + held(&self.columns) + held(&self.values)
    }

    fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    fn for_each(&self, mut visit: impl FnMut(usize, u32, T)) {
        let (mut column, mut value) = (0, 0);
        for (first, ends) in (0..).step_by(WINDOW).zip(self.windows.windows(2)) {
            for pair in &self.pairs[ends[0][0]..ends[1][0]] {
                let shared = 2 * usize::from(pair.shared);
                let by_turns = shared + 2 * pair.both as usize;
                for entry in 0..by_turns + pair.rest as usize {
                    let place = pair.rows[usize::from(entry % 2 == 1 || entry >= by_turns)];
                    visit(first + usize::from(place), self.columns[column], self.values[value]);
                    column += usize::from(entry % 2 == 1 || entry >= shared);
                    value += 1;
                }
            }
        }
    }

    unsafe fn sum(&self, level: Level, window: usize, panel: Panel<T>) {
        let ([pair, column, value], [end, ..]) = (self.windows[window], self.windows[window + 1]);
        let window = Window {
            pairs: &self.pairs[pair..end],
            columns: &self.columns[column..],
            values: &self.values[value..],
        };
        // SAFETY: our caller vouches for the panel.
        unsafe { panel::run(level, panel, window) }
    }
}

impl<T: Stored> Packed<T> {
    fn with_room(windows: usize, entries: usize) -> Result<Self, CpuError> {
        Ok(Self {
            windows: with_capacity(windows + 1)?,
            pairs: Vec::new(),
            columns: with_capacity(entries + MAX_AHEAD)?,
            values: with_capacity(entries)?,
        })
    }

    fn of_rows(
        csr: &Csr<T>,
        part: &Part,
        split: &SplitRows,
        is_tiled: bool,
        pairing: &mut Pairing,
    ) -> Result<Self, CpuError> {
        let offsets = csr.pattern().offsets();
        let stretches = split.between(part.rows.clone());
        let entries =
            stretches.map(|rows| (offsets[rows.end] - offsets[rows.start]) as usize).sum();
        let mut packed = Self::with_room(part.rows.len().div_ceil(WINDOW), entries)?;
        let (mut unread, mut segments) = (Vec::new(), Vec::new());
        for rows in steps(part.rows.clone(), WINDOW) {
            packed.mark_window();
            unread.clear();
            let segment = |row| Segment::new(csr, row - rows.start, csr.pattern().row_range(row));
            unread.extend(split.between(rows.clone()).flatten().map(segment));
            if !is_tiled {
                for unread in unread.chunks(if part.is_scattered { WINDOW } else { SORTED_ROWS }) {
                    pairing.push(&mut packed, unread, false)?;
                }
                continue;
            }
            for cols in steps(0..csr.shape().cols(), tile_of(size_of::<T>())) {
                // The first tile keeps empty rows, since it starts every sum.
                let resumes = cols.start > 0;
                segments.clear();
                segments.extend(
                    unread.iter_mut().map(|unread| unread.take_before(cols.end, cols.len())),
                );
                segments.retain(|segment| !resumes || !segment.columns.is_empty());
                pairing.push(&mut packed, &segments, resumes)?;
            }
        }
        Ok(packed)
    }

    fn of_pieces(
        csr: &Csr<T>,
        rows: &[u32],
        band: &Band,
        pairing: &mut Pairing,
    ) -> Result<Self, CpuError> {
        let piece =
            |(place, &row)| Segment::new(csr, place, band.entries(csr.pattern().as_rows(), row));
        let mut unread: Vec<_> = rows.iter().enumerate().map(piece).collect();
        let entries = unread.iter().map(|piece| piece.columns.len()).sum::<usize>();
        let tile = TILE.max(MIN_TILE_ENTRIES * rows.len() * band.cols.len() / entries.max(1));
        let mut packed = Self::with_room(1, entries)?;
        packed.mark_window();
        // An empty first tile starts every sum.
        let mut segments: Vec<_> = unread.iter_mut().map(|piece| piece.take_before(0, 0)).collect();
        pairing.push(&mut packed, &segments, false)?;

        while let Some(&first) = unread.iter().filter_map(|piece| piece.columns.first()).min() {
            segments.clear();
            segments.extend(
                unread.iter_mut().map(|piece| piece.take_before(first as usize + tile, tile)),
            );
            segments.retain(|segment| !segment.columns.is_empty());
            pairing.push(&mut packed, &segments, true)?;
        }
        Ok(packed)
    }

    fn mark_window(&mut self) {
        self.windows.push([self.pairs.len(), self.columns.len(), self.values.len()]);
    }
}

#[derive(Clone, Copy)]
struct Window<'a, T> {
    pairs: &'a [Pair],
    columns: &'a [u32],
    values: &'a [T],
}

impl<T: Stored> Loop<T> for Window<'_, T> {
    const WIDEST: usize = PAIRS_PANEL_BYTES / size_of::<T::Accumulator>();

    #[inline(always)]
    unsafe fn run<S: Isa, const L: usize, const N: usize>(self, simd: S, panel: Panel<T>) {
        let panel = &panel;
        let (mut column, mut value) = (self.columns.as_ptr(), self.values.as_ptr());
        for pair in self.pairs {
            let rows = [usize::from(pair.rows[0]), usize::from(pair.rows[1])];
            let [mut first, mut second] = [Strip::<T, S, L, N>::zero(simd); 2];
            // SAFETY: `Pairing::push` stored the columns and values that the pair counts, the first
            // tile stores every row of the window, and our caller vouches for the panel.
            unsafe {
                if pair.resumes {
                    first = Strip::of_sums(simd, panel, rows[0]);
                    second = Strip::of_sums(simd, panel, rows[1]);
                }
                let end = value.add(2 * pair.shared as usize);
                while value != end {
                    let x = next::<T, S, L, N>(simd, panel, &mut column);
                    first.add_scaled(simd, value.read(), x);
                    second.add_scaled(simd, value.add(1).read(), x);
                    value = value.add(2);
                }
                let end = value.add(2 * pair.both as usize);
                while value != end {
                    let x = next::<T, S, L, N>(simd, panel, &mut column);
                    first.add_scaled(simd, value.read(), x);
                    let x = next::<T, S, L, N>(simd, panel, &mut column);
                    second.add_scaled(simd, value.add(1).read(), x);
                    value = value.add(2);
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
unsafe fn next<T: Stored, S: Isa, const L: usize, const N: usize>(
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
