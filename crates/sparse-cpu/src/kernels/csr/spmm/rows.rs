//! `csr-wide`: a strip of one output row in registers, gaining a row of X for each entry.
//!
//! Suits    any matrix, with no conversion; best where rows are long or alike, or X is very wide.
//! Numerics sums in entry order, a long row of a narrow panel as two or four interleaved sums.

use std::ops::Range;

use sparse_format::backend::{RowsRef, Words, with_words};

use super::panel::{self, Loop, Panel, Strip};
use super::parts::Parts;
use super::product::{Blocking, Layout, Spmm, Work};
use super::split::SplitRows;
use crate::kernels::csr::geometry::WIDE_PANEL_BYTES;
use crate::kernels::csr::view::{Lows, View};
use crate::simd::{Index, Isa, Level, Stored};
use crate::{Cpu, CpuError};

/// A shorter row overlaps with the next one, which hides the latency of its single sum
/// (`cargo xtask bench spmm/32`).
const MIN_INTERLEAVED_ROW: usize = 8;

pub(crate) fn divide<T: Stored>(cpu: &Cpu, pattern: RowsRef<'_>) -> Result<Spmm, CpuError> {
    let (threads, widest_panel) = (cpu.threads(), Window::<T, u32>::WIDEST);
    let parts = Parts::new(pattern, SplitRows::for_threads(pattern, threads)?, threads, 1);
    let blocking = Blocking { widest_panel, window_height: None, revisits_sums: false };
    Ok(Spmm::new(cpu, pattern, parts, blocking))
}

impl<T: Stored> Layout<T> for View<'_, T> {
    unsafe fn sum(&self, level: Level, work: Work<'_>, panel: Panel<T>) {
        let (pattern, rows) = (self.rows, work.rows);
        let run = |offsets: Words<'_>, panel| {
            let (rows, start, offsets) = (offsets.count() - 1, offsets.at(0), Lows::new(offsets));
            // SAFETY: our caller vouches for the panel.
            with_words!(pattern.columns, columns => unsafe {
                panel::run(level, panel, Window { rows, start, offsets, columns, values: self.values })
            })
        };
        let Some(band) = &work.part.band else {
            return run(pattern.offsets.slice(rows.start..rows.end + 1), panel);
        };
        for (place, &row) in work.split_rows[rows].iter().enumerate() {
            let (entries, sums) = (band.entries(pattern, row), place * panel.sums_pitch);
            let panel = Panel { sums: panel.sums.wrapping_add(sums), ..panel };
            run(Words::Wide(&[entries.start as u64, entries.end as u64]), panel);
        }
    }
}

/// Some rows' offsets, and all the columns and values.
#[derive(Clone, Copy)]
struct Window<'a, T, I> {
    rows: usize,
    /// The first offset.
    start: usize,
    offsets: Lows,
    columns: &'a [I],
    values: &'a [T],
}

impl<T: Stored, I: Index> Loop<T> for Window<'_, T, I> {
    const WIDEST: usize = WIDE_PANEL_BYTES / size_of::<T::Accumulator>();

    #[inline(always)]
    unsafe fn run<S: Isa, const L: usize, const N: usize>(self, simd: S, panel: Panel<T>) {
        let count = if N * Strip::<T, S, L, N>::LANES == Self::WIDEST { panel.count } else { 1 };
        debug_assert_eq!(count, panel.count, "only the widest panels come several at a time");
        let mut start = self.start;
        for row in 0..self.rows {
            // SAFETY: there is one more offset than there are rows.
            let end = start + unsafe { self.offsets.past(start, row + 1) };
            // Finishing one row before the next reads and writes whole rows, which memory prefers.
            for index in 0..count {
                let panel = &panel.nth(index);
                // SAFETY: these are a row's entries, and our caller vouches for the panels.
                unsafe { self.sum::<S, L, N>(simd, panel, start..end).stream(panel, row) };
            }
            start = end;
        }
    }
}

impl<T: Stored, I: Index> Window<'_, T, I> {
    #[inline(always)]
    unsafe fn sum<S: Isa, const L: usize, const N: usize>(
        self,
        simd: S,
        panel: &Panel<T>,
        Range { start: mut entry, end }: Range<usize>,
    ) -> Strip<T, S, L, N> {
        let chains = const {
            match Strip::<T, S, L, N>::REGISTERS {
                ..=2 => 4,
                3..=4 => 2,
                _ => 1,
            }
        };
        let ahead = panel.ahead.min(self.values.len() - end);
        let mut sums = [Strip::<T, S, L, N>::zero(simd); 4];
        // SAFETY: our caller vouches for the entries and the panel, and `ahead` stops at the last entry.
        unsafe {
            if chains > 1 && end - entry >= MIN_INTERLEAVED_ROW {
                while entry + chains <= end {
                    for sum in &mut sums[..chains] {
                        self.add::<S, L, N>(simd, panel, (entry, ahead), sum);
                        entry += 1;
                    }
                }
                for chain in 1..chains {
                    let other = sums[chain];
                    sums[0].add(other);
                }
            }
            while entry < end {
                self.add::<S, L, N>(simd, panel, (entry, ahead), &mut sums[0]);
                entry += 1;
            }
        }
        sums[0]
    }

    #[inline(always)]
    unsafe fn add<S: Isa, const L: usize, const N: usize>(
        self,
        simd: S,
        panel: &Panel<T>,
        (entry, ahead): (usize, usize),
        sum: &mut Strip<T, S, L, N>,
    ) {
        // SAFETY: our caller vouches for both entries, and each column is a row of X.
        unsafe {
            if panel.ahead != 0 {
                Strip::<T, S, L, N>::prefetch_x(
                    panel,
                    self.columns.as_ptr().add(entry.wrapping_add(ahead)).read().into() as u32,
                );
            }
            let x = Strip::of_x(simd, panel, self.columns.as_ptr().add(entry).read().into() as u32);
            sum.add_scaled(simd, self.values.as_ptr().add(entry).read(), x);
        }
    }
}
