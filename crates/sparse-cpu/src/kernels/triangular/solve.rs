//! Runs a schedule, on X itself or on a copy of a few of its columns.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicUsize};

use sparse_format::Field;
use sparse_format::backend::Solve;
use tile_layout::{DenseLayout, Host};

use super::Solver;
use super::schedule::Block;
use crate::Scratch;
use crate::runtime::memory::Shared;
use crate::runtime::pool;
use crate::runtime::runs::Run;
use crate::simd::{OCTET, QUAD, on_octets};

/// The columns that one pass over the matrix solves. Fewer than the least go one by one.
const PANEL: usize = OCTET;
const LEAST_PANEL: usize = 3;
/// A block's progress has two cache lines to itself.
const SIGNAL_WORDS: usize = 32;

impl Solver {
    /// Enough for any operands of up to this width.
    pub fn scratch_bytes<T>(&self, width: usize) -> usize {
        let columns = if width >= LEAST_PANEL { PANEL } else { 1 };
        self.blocks.len() * SIGNAL_WORDS * size_of::<u32>() + self.size * columns * size_of::<T>()
    }
}

/// The operands have been checked.
pub(super) fn solve<T: Field>(
    solver: &Solver,
    values: &[T],
    mut operands: Solve<'_, T, Host>,
    scratch: &mut Scratch,
) {
    let x = (Shared(operands.x.as_mut_ptr()), operands.x.layout());
    let b = operands.b.map_or(x, |b| (Shared(b.as_ptr().cast_mut()), b.layout()));
    let (signals, room) =
        scratch.as_mut_slice::<u32>().split_at_mut(solver.blocks.len() * SIGNAL_WORDS);
    let is_conjugated = operands.is_conjugated && T::DTYPE.is_complex();
    let mut first = 0;
    while first < x.1.cols() {
        let left = x.1.cols() - first;
        let cols = first..first + if left >= LEAST_PANEL { left.min(PANEL) } else { 1 };
        first = cols.end;
        let is_direct = cols.len() == 1 && x.1.has_contiguous_columns() && !is_conjugated;
        let words = solver.size * if cols.len() > 1 { PANEL } else { 1 } * size_of::<T>()
            / size_of::<u32>();
        let work = match is_direct {
            true => Shared(x.0.at(cols.start * x.1.col_stride())),
            false => Shared(bytemuck::cast_slice_mut(&mut room[..words]).as_mut_ptr()),
        };
        signals.iter_mut().step_by(SIGNAL_WORDS).for_each(|signal| *signal = 0);
        let signals = Shared(signals.as_mut_ptr());
        let pass = Pass { solver, values, b, x, cols, work, is_direct, is_conjugated, signals };
        // SAFETY: the operands fit the solver, and the work and the signals were cut to size above.
        unsafe { if pass.cols.len() == 1 { pass.run::<1>() } else { pass.run::<PANEL>() } };
    }
}

/// Some columns of a solve. Its methods take a `work` of `W` elements for each row.
struct Pass<'a, T> {
    solver: &'a Solver,
    values: &'a [T],
    b: (Shared<T>, DenseLayout),
    x: (Shared<T>, DenseLayout),
    cols: Range<usize>,
    work: Shared<T>,
    /// Whether the work is X's own column.
    is_direct: bool,
    /// The conjugate of X solves the system with A itself and the conjugate of B.
    is_conjugated: bool,
    /// For each block, the level below which it and every earlier block are solved.
    signals: Shared<u32>,
}

impl<T: Field> Pass<'_, T> {
    /// Blocks are claimed in order, so the one that a thread waits for is always running.
    unsafe fn run<const W: usize>(&self) {
        let (next, Solver { threads, blocks, cpu, .. }) = (AtomicUsize::new(0), self.solver);
        pool::run(*threads, *threads, &|_| {
            // SAFETY: each block is claimed once, and its stages wait for the rows that they read.
            on_octets!(cpu.level, _simd => unsafe {
                let signal = |index: usize| AtomicU32::from_ptr(self.signals.at(index * SIGNAL_WORDS));
                loop {
                    let index = next.fetch_add(1, Relaxed);
                    let Some(block) = blocks.get(index) else { break };
                    let mut earlier = if index == 0 { u32::MAX } else { 0 };
                    let mut wait_for = |level: u32, hoped: u32| {
                        let mut turns = 0;
                        while earlier < hoped {
                            earlier = signal(index - 1).load(Acquire);
                            if earlier >= level {
                                break;
                            }
                            pool::pause(&mut turns);
                        }
                        earlier
                    };
                    self.copy::<W, true>(block);
                    let (mut cursor, mut runs) = (Cursor::<T, W>::new(self, block), block.runs.iter());
                    for stage in &block.stages {
                        wait_for(stage.needs, stage.needs);
                        for &run in runs.by_ref().take(stage.runs) {
                            cursor.run(run);
                        }
                        signal(index).store(stage.reaches.min(wait_for(0, stage.reaches)), Release);
                    }
                    self.copy::<W, false>(block);
                    signal(index).store(wait_for(u32::MAX, u32::MAX), Release);
                }
            });
        });
    }

    /// Copies a block's rows of B into the work, or else from the work into X.
    #[inline(always)]
    unsafe fn copy<const W: usize, const IS_IN: bool>(&self, block: &Block) {
        let ((first, layout), work) = (if IS_IN { self.b } else { self.x }, self.work.at(0));
        let (rows, first) = (block.rows.len(), first.at(self.cols.start * layout.col_stride()));
        // SAFETY: the operands have these rows and columns, and only this thread writes the block's.
        // Others may be reading its finished work, so no `&mut` is made to that.
        unsafe {
            if self.is_direct && (!IS_IN || first == work) {
                return;
            }
            if self.is_direct && layout.has_contiguous_columns() {
                return work
                    .add(block.first_row)
                    .copy_from_nonoverlapping(first.add(block.first_row), rows);
            }
            let turned = |value: T| if self.is_conjugated { value.conjugate() } else { value };
            for row in block.first_row..block.first_row + rows {
                for col in 0..W {
                    let own = work.add(row * W + col);
                    let theirs =
                        first.wrapping_add(row * layout.row_stride() + col * layout.col_stride());
                    match (IS_IN, col < self.cols.len()) {
                        (true, true) => *own = turned(*theirs),
                        (true, false) => *own = T::zero(),
                        (false, true) => *theirs = turned(*own),
                        (false, false) => {}
                    }
                }
            }
        }
    }
}

/// The next row of a block. Its methods take the block's runs in order, once their stage may start.
struct Cursor<T, const W: usize> {
    rows: *const u16,
    columns: *const u32,
    values: *const T,
    diagonal: *const T,
    is_unit: bool,
    x: *const [T; W],
    /// The block's first row.
    own: *mut [T; W],
}

impl<T: Field, const W: usize> Cursor<T, W> {
    #[inline(always)]
    fn new(pass: &Pass<'_, T>, block: &Block) -> Self {
        let (values, x) = (pass.values.as_ptr(), pass.work.at(0).cast::<[T; W]>());
        Self {
            rows: block.rows.as_ptr(),
            columns: block.columns.as_ptr(),
            values: values.wrapping_add(block.entries.start),
            diagonal: values.wrapping_add(pass.solver.nnz + block.first_row),
            is_unit: pass.solver.is_unit,
            x,
            own: x.wrapping_add(block.first_row),
        }
    }

    #[inline(always)]
    unsafe fn run(&mut self, run: Run) {
        let (len, count) = (run.len as usize, run.count as usize);
        // SAFETY: see the type.
        unsafe {
            if W > 1 {
                for index in 0..count {
                    self.panel(index, run.place(index), len);
                }
                return self.advance(count, len);
            }
            // A chain has mostly these, and every branch that it saves is one that may be mispredicted.
            if count == 1 {
                self.alone(len);
                return self.advance(1, len);
            }
            for _ in 0..count / QUAD {
                self.slice(len);
                self.advance(QUAD, len);
            }
            for _ in 0..count % QUAD {
                self.alone(len);
                self.advance(1, len);
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self, rows: usize, len: usize) {
        (self.rows, self.diagonal) =
            (self.rows.wrapping_add(rows), self.diagonal.wrapping_add(rows));
        self.columns = self.columns.wrapping_add(rows * len);
        self.values = self.values.wrapping_add(rows * len);
    }

    /// The terms of four adjacent entries.
    #[inline(always)]
    unsafe fn terms(&self, quad: usize) -> [T; QUAD] {
        // SAFETY: see the type.
        unsafe {
            let [a, b, c, d] = *self.columns.cast::<[u32; QUAD]>().add(quad);
            let at = |col: u32| (*self.x.add(col as usize))[0];
            let (x, mut terms) =
                ([at(a), at(b), at(c), at(d)], *self.values.cast::<[T; QUAD]>().add(quad));
            for lane in 0..QUAD {
                terms[lane] *= x[lane];
            }
            terms
        }
    }

    #[inline(always)]
    unsafe fn slice(&self, len: usize) {
        // SAFETY: see the type.
        unsafe {
            let [a, b, c, d] = *self.rows.cast::<[u16; QUAD]>();
            let at = |row: u16| self.own.add(row.into()).cast::<T>();
            let places = [at(a), at(b), at(c), at(d)];
            let mut sums = [*places[0], *places[1], *places[2], *places[3]];
            for slot in 0..len {
                let terms = self.terms(slot);
                for lane in 0..QUAD {
                    sums[lane] -= terms[lane];
                }
            }
            if !self.is_unit {
                let diagonal = *self.diagonal.cast::<[T; QUAD]>();
                for lane in 0..QUAD {
                    sums[lane] = sums[lane].over(diagonal[lane]);
                }
            }
            for lane in 0..QUAD {
                *places[lane] = sums[lane];
            }
        }
    }

    /// The nearest rows were solved last, so their terms go one by one, after the others have been joined.
    #[inline(always)]
    unsafe fn alone(&self, len: usize) {
        // SAFETY: see the type.
        unsafe {
            let (place, quads) =
                (self.own.add((*self.rows).into()).cast::<T>(), len.saturating_sub(1) / QUAD);
            let mut sum = *place;
            if quads > 0 {
                let mut sums = self.terms(0);
                for quad in 1..quads {
                    let terms = self.terms(quad);
                    for lane in 0..QUAD {
                        sums[lane] += terms[lane];
                    }
                }
                sum -= (sums[0] + sums[2]) + (sums[1] + sums[3]);
            }
            for entry in (quads * QUAD..len).take(QUAD) {
                sum -=
                    *self.values.add(entry) * (*self.x.add(*self.columns.add(entry) as usize))[0];
            }
            *place = if self.is_unit { sum } else { sum.over(*self.diagonal) };
        }
    }

    #[inline(always)]
    unsafe fn panel(&self, index: usize, (first, stride): (usize, usize), len: usize) {
        // SAFETY: see the type.
        unsafe {
            let place = self.own.add((*self.rows.add(index)).into());
            let mut sums = *place;
            for entry in (0..len).map(|turn| first + turn * stride) {
                let (value, x) =
                    (*self.values.add(entry), *self.x.add(*self.columns.add(entry) as usize));
                for col in 0..W {
                    sums[col] -= value * x[col];
                }
            }
            if !self.is_unit {
                let diagonal = *self.diagonal.add(index);
                for sum in &mut sums {
                    *sum = sum.over(diagonal);
                }
            }
            *place = sums;
        }
    }
}
