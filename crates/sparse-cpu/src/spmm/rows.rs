//! `csr-wide`: a strip of one output row in registers, gaining a row of X for each entry.
//!
//! Suits    any matrix, with no conversion; best where rows are long or alike, or X is very wide.
//! Numerics sums in entry order, a long row of a narrow panel as two or four interleaved sums.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use sparse_format::Csr;

use super::panel::{self, Loop, Panel, Strip, columns_in};
use super::product::{Layout, Work};
use crate::simd::{Level, Stored};

/// A shorter row overlaps with the next one, which hides the latency of its single sum
/// (`cargo xtask bench spmm/32`).
const MIN_INTERLEAVED_ROW: usize = 8;

pub(super) struct Rows<T>(pub Arc<Csr<T>>);

impl<T: Stored> Layout<T> for Rows<T> {
    fn bytes(&self) -> usize {
        crate::csr::bytes(&self.0)
    }

    fn widest_panel(&self) -> usize {
        <Window<'_, T> as Loop<T>>::WIDEST
    }

    fn window_height(&self) -> Option<usize> {
        None
    }

    fn revisits_sums(&self) -> bool {
        false
    }

    unsafe fn sum(&self, level: Level, work: Work<'_>, panel: Panel<T>) {
        let (pattern, rows) = (self.0.pattern(), work.rows);
        let run = |offsets: &[u32], panel| {
            let window = Window { offsets, columns: pattern.columns(), values: self.0.values() };
            // SAFETY: our caller vouches for the panel.
            unsafe { panel::run(level, panel, window) }
        };
        let Some(band) = &work.part.band else {
            return run(&pattern.offsets()[rows.start..=rows.end], panel);
        };
        for (place, &row) in work.split_rows[rows].iter().enumerate() {
            let (entries, sums) = (band.entries(pattern, row), place * panel.sums_pitch);
            let panel = Panel { sums: panel.sums.wrapping_add(sums), ..panel };
            run(&[entries.start as u32, entries.end as u32], panel);
        }
    }
}

#[derive(Clone, Copy)]
struct Window<'a, T> {
    offsets: &'a [u32],
    columns: &'a [u32],
    values: &'a [T],
}

impl<T: Stored> Loop<T> for Window<'_, T> {
    const WIDEST: usize = columns_in::<T>(8);

    #[inline(always)]
    unsafe fn run<S: Simd, const L: usize, const N: usize>(self, simd: S, panel: Panel<T>) {
        let count = if Strip::<T, S, L, N>::REGISTERS == 8 { panel.count } else { 1 };
        debug_assert_eq!(count, panel.count, "only the widest panels come several at a time");
        let mut start = self.offsets[0] as usize;
        for (row, &end) in self.offsets[1..].iter().enumerate() {
            // Finishing one row before the next reads and writes whole rows, which memory prefers.
            for index in 0..count {
                let panel = &panel.nth(index);
                // SAFETY: these are a row's entries, and our caller vouches for the panels.
                unsafe { self.sum::<S, L, N>(simd, panel, start..end as usize).stream(panel, row) };
            }
            start = end as usize;
        }
    }
}

impl<T: Stored> Window<'_, T> {
    #[inline(always)]
    unsafe fn sum<S: Simd, const L: usize, const N: usize>(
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
        let ahead = panel.ahead.min(self.columns.len() - end);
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
    unsafe fn add<S: Simd, const L: usize, const N: usize>(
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
                    self.columns.as_ptr().add(entry.wrapping_add(ahead)).read(),
                );
            }
            let x = Strip::of_x(simd, panel, self.columns.as_ptr().add(entry).read());
            sum.add_scaled(simd, self.values.as_ptr().add(entry).read(), x);
        }
    }
}
