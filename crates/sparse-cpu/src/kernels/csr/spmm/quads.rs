//! `csr-quads`: four rows of one length at a time, against up to four columns of X.
//!
//! Suits    a narrow X. A row's sums then fill only one short vector, so a row alone would wait for its
//!          own additions, and for the end of its loop.
//! Layout   each window's rows, sorted by length into [runs](crate::runtime::runs). A vector holds
//!          the rows of X for two entries.
//! Numerics a row among four has two interleaved sums, and any other has eight.

use std::ops::Range;

use fearless_simd::prelude::*;
use sparse_format::Csr;

use super::packed::{self, PackedPart};
use super::panel::Panel;
use super::parts::{Part, Parts};
use super::split::SplitRows;
use crate::kernels::Preparation;
use crate::runtime::memory::{held, push, trim, with_capacity, zeroed};
use crate::runtime::partition::steps;
use crate::runtime::runs::Run;
use crate::simd::{Isa, Lanes, Level, OCTET, Octet, QUAD, Quad, Stored, on_octets};
use crate::{Cpu, CpuError};

/// The rows that are sorted together. More make longer runs (`cargo xtask bench spmm/4`), but their sums
/// must fit a job's buffer.
const WINDOW: usize = 1024;

/// One part of the matrix.
struct Packed<T> {
    /// Where each window starts among the runs, the rows and the entries, and then the ends.
    windows: Vec<[usize; 3]>,
    runs: Vec<Run>,
    /// Places within their window.
    rows: Vec<u16>,
    columns: Vec<u32>,
    values: Vec<T>,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation {
    let (pattern, threads) = (csr.pattern().as_rows(), cpu.threads());
    let parts = Parts::new(pattern, SplitRows::for_threads(pattern, threads)?, threads, WINDOW);
    packed::prepare(cpu, csr, (parts, QUAD, false), |part, split| Packed::new(csr, part, split))
}

impl<T: Stored> Packed<T> {
    fn new(csr: &Csr<T>, part: &Part, split: &SplitRows) -> Result<Self, CpuError> {
        let pattern = csr.pattern().as_rows();
        let entries_of = |row: usize| match &part.band {
            Some(band) => band.entries(pattern, split.rows[row]),
            None => pattern.row_range(row),
        };
        let (skipped, height) =
            if part.band.is_some() { (SplitRows::NONE, 1 << 16) } else { (split, WINDOW) };
        let own = |rows: Range<usize>| skipped.between(rows).flatten();
        let nnz = own(part.rows.clone()).map(|row| entries_of(row).len()).sum();
        let (mut columns, mut values) = (zeroed(nnz)?, zeroed(nnz)?);
        let (mut windows, mut runs, mut first) = (Vec::new(), Vec::new(), 0);
        let (mut rows, mut keys) = (with_capacity(part.rows.len())?, Vec::new());
        for window in steps(part.rows.clone(), height) {
            push(&mut windows, [runs.len(), rows.len(), first])?;
            let key =
                |row: usize| (entries_of(row).len() as u64) << 16 | (row - window.start) as u64;
            keys.clear();
            keys.extend(own(window.clone()).map(key));
            keys.sort_unstable();
            for equal in keys.chunk_by(|left, right| left >> 16 == right >> 16) {
                let run = Run { len: (equal[0] >> 16) as u32, count: equal.len() as u32 };
                for (index, place) in equal.iter().map(|&key| key as u16).enumerate() {
                    let (start, stride) = run.place(index);
                    let slots = (first + start..).step_by(stride);
                    for (slot, entry) in slots.zip(entries_of(window.start + usize::from(place))) {
                        (columns[slot], values[slot]) =
                            (csr.pattern().columns()[entry], csr.values()[entry]);
                    }
                    rows.push(place);
                }
                first += run.entries();
                push(&mut runs, run)?;
            }
        }
        push(&mut windows, [runs.len(), rows.len(), first])?;
        trim(&mut runs)?;
        Ok(Self { windows, runs, rows, columns, values })
    }
}

impl<T: Stored> PackedPart<T> for Packed<T> {
    const WINDOW: usize = WINDOW;

    fn bytes(&self) -> usize {
        held(&self.runs) + size_of_val(&self.rows[..]) + held(&self.columns) + held(&self.values)
    }

    fn held_bytes(&self) -> usize {
        let Self { windows, runs, rows, columns, values } = self;
        held(windows) + held(runs) + held(rows) + held(columns) + held(values)
    }

    fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    fn for_each(&self, mut visit: impl FnMut(usize, u32, T)) {
        let (mut places, mut first) = (self.rows.iter(), 0);
        for (top, ends) in (0..).step_by(WINDOW).zip(self.windows.windows(2)) {
            for run in &self.runs[ends[0][0]..ends[1][0]] {
                for (index, &place) in places.by_ref().take(run.count as usize).enumerate() {
                    let (start, stride) = run.place(index);
                    for slot in (first + start..).step_by(stride).take(run.len as usize) {
                        visit(top + usize::from(place), self.columns[slot], self.values[slot]);
                    }
                }
                first += run.entries();
            }
        }
    }

    unsafe fn sum(&self, level: Level, window: usize, panel: Panel<T>) {
        let ([run, row, entry], [end, ..]) = (self.windows[window], self.windows[window + 1]);
        let (runs, rows) = (&self.runs[run..end], self.rows[row..].as_ptr());
        let (columns, values) = (self.columns[entry..].as_ptr(), self.values[entry..].as_ptr());
        let cursor = Cursor { rows, columns, values, panel };
        // SAFETY: the cursor is at these runs, and our caller vouches for the panel.
        unsafe {
            match (panel.width, panel.x_pitch) {
                (QUAD, QUAD) => cursor.run::<QUAD, true>(level, runs),
                (QUAD, _) => cursor.run::<QUAD, false>(level, runs),
                (3, _) => cursor.run::<3, false>(level, runs),
                (2, _) => cursor.run::<2, false>(level, runs),
                _ => cursor.run::<1, false>(level, runs),
            }
        }
    }
}

/// The next row of a window. Its methods take the window's runs in order, for a panel of `W` columns.
#[derive(Clone, Copy)]
struct Cursor<T: Stored> {
    rows: *const u16,
    columns: *const u32,
    values: *const T,
    panel: Panel<T>,
}

impl<T: Stored> Cursor<T> {
    /// `IS_TIGHT` says that X's rows are adjacent, which turns a multiplication into a shift.
    #[inline(never)]
    unsafe fn run<const W: usize, const IS_TIGHT: bool>(self, level: Level, runs: &[Run]) {
        on_octets!(level, simd => {
            let mut cursor = self;
            if IS_TIGHT {
                cursor.panel.x_pitch = W;
            }
            for &Run { len, count } in runs {
                let (len, count) = (len as usize, count as usize);
                // SAFETY: see the type.
                unsafe {
                    for _ in 0..count / QUAD {
                        for sum in cursor.slots::<_, W>(simd, len) {
                            cursor.store::<_, W>(sum);
                        }
                    }
                    for _ in 0..count % QUAD {
                        let [a, b, c, d] = cursor.slots::<_, W>(simd, len / QUAD);
                        let mut sum = (a + b) + (c + d);
                        for _ in 0..len % QUAD {
                            sum = cursor.add_entry::<_, W>(simd, sum);
                        }
                        cursor.store::<_, W>(sum);
                    }
                }
            }
        })
    }

    /// Takes so many slots of four entries, and gives a sum for each place in a slot.
    #[inline(always)]
    unsafe fn slots<S: Isa, const W: usize>(
        &mut self,
        simd: S,
        count: usize,
    ) -> [Quad<T, S>; QUAD] {
        let mut sums = [Octet::<T, S>::zeros(simd); QUAD];
        // SAFETY: see the type.
        unsafe {
            for _ in 0..count / 2 {
                let values = simd.pin(T::load(simd, &*self.values.cast())).to_array();
                for (place, sum) in sums.iter_mut().enumerate() {
                    let x = simd.load_quads(self.x::<W>(place), self.x::<W>(QUAD + place));
                    let (near, far) = (values[place], values[QUAD + place]);
                    let values = [near, near, near, near, far, far, far, far];
                    *sum = Octet::<T, S>::load_array(simd, values).mul_add(x, *sum);
                }
                (self.columns, self.values) = (self.columns.add(OCTET), self.values.add(OCTET));
            }
            let mut joined = [Quad::<T, S>::splat(simd, Default::default()); QUAD];
            for (joined, sum) in joined.iter_mut().zip(sums) {
                let [a, b, c, d, e, f, g, h] = sum.to_array();
                *joined = Quad::<T, S>::load_array(simd, [a, b, c, d])
                    + Quad::<T, S>::load_array(simd, [e, f, g, h]);
            }
            if count % 2 == 1 {
                for sum in &mut joined {
                    *sum = self.add_entry::<S, W>(simd, *sum);
                }
            }
            joined
        }
    }

    #[inline(always)]
    unsafe fn add_entry<S: Isa, const W: usize>(&mut self, simd: S, sum: Quad<T, S>) -> Quad<T, S> {
        // SAFETY: see the type.
        unsafe {
            let (value, x) = ([*self.values; QUAD], self.x::<W>(0));
            (self.columns, self.values) = (self.columns.add(1), self.values.add(1));
            load_quad(simd, value).mul_add(load_quad(simd, x), sum)
        }
    }

    /// The row of X for an entry that lies so far ahead, and then zeros.
    #[inline(always)]
    unsafe fn x<const W: usize>(&self, ahead: usize) -> [T; QUAD] {
        let mut lanes = [T::default(); QUAD];
        // SAFETY: see the type. Each column is a row of X.
        unsafe {
            let row = self
                .panel
                .x
                .add((*self.columns.add(ahead) as usize).wrapping_mul(self.panel.x_pitch));
            lanes.as_mut_ptr().cast::<[T; W]>().write(row.cast::<[T; W]>().read());
        }
        lanes
    }

    #[inline(always)]
    unsafe fn store<S: Isa, const W: usize>(&mut self, sum: Quad<T, S>) {
        let lanes = sum.to_array();
        // SAFETY: see the type. The panel has sums for each row of the window.
        unsafe {
            let row =
                self.panel.sums.add(usize::from(*self.rows).wrapping_mul(self.panel.sums_pitch));
            row.cast::<[T::Accumulator; W]>().write(*lanes.as_ptr().cast());
            self.rows = self.rows.add(1);
        }
    }
}

#[inline(always)]
fn load_quad<T: Stored, S: Isa>(simd: S, values: [T; QUAD]) -> Quad<T, S> {
    if const { size_of::<T>() > 2 } {
        return T::load_quad(simd, &values);
    }
    let [a, b, c, d, ..] = simd.load_quads(values, values).to_array();
    Quad::<T, S>::load_array(simd, [a, b, c, d])
}
