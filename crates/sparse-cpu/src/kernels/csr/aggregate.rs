//! The mean, maximum or minimum of each row's terms. A sum goes to `csr-simd` or `csr-wide`.
//!
//! Layout   plain CSR. A panel of a row's results stays in registers, with the column that gave each.
//! Numerics terms are met in column order. A minimum is the negated maximum of the negated terms.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::backend::{AnyDense, PerType, Purpose, Signature, per_type};
use sparse_format::{Aggregation, Csr, Element, Reduction};
use tile_layout::DenseLayout;

use super::once::goes_by_column;
use super::plain::Plain;
use super::spmm::pack::Source;
use crate::kernels::Prepared;
use crate::runtime::epilogue::Output;
use crate::runtime::memory::{CACHE_LINE, Shared};
use crate::runtime::partition::{Partition, steps};
use crate::runtime::pool;
use crate::simd::{Isa, Level, MAX_LANES, OCTET, Octet, Stored, Sum, on_octets, prefetch};
use crate::{Cpu, CpuError, Scratch};

/// The widest panel, whose results and winners take half of AVX2's registers in `f32`.
const PANEL: usize = 4 * OCTET;
/// The rows that are stored together.
const WINDOW: usize = 32;
/// How many entries ahead a row of X is prefetched.
const AHEAD: usize = 12;

/// A matrix that is ready for aggregations.
pub trait Aggregate<T: Element>: Send + Sync {
    /// Enough for any aggregation of up to this width.
    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// The operands and the scratch have passed their checks, and Y is not empty.
    unsafe fn run(&self, aggregation: Aggregation<'_, T>, scratch: &mut Scratch);
}

pub(crate) struct Packing;

impl Signature for Packing {
    type For<T: Element, X: Element> =
        fn(&Cpu, &Arc<Csr<T>>) -> Result<Box<dyn Aggregate<T>>, CpuError>;
}

pub(crate) static PACK: PerType<Packing> = per_type!(|cpu, csr| {
    let partition = Partition::whole_rows(csr.pattern().as_rows(), OCTET, 1, cpu.threads());
    Ok(Box::new(Rows { plain: Plain::new(cpu, csr, Purpose::default())?, partition }))
});

struct Rows<T> {
    plain: Plain<T>,
    partition: Partition,
}

impl<T: Stored> Aggregate<T> for Rows<T> {
    fn scratch_bytes(&self, width: usize) -> usize {
        let pitch = if width < OCTET { 0 } else { width.min(2 * PANEL).next_multiple_of(OCTET) };
        self.plain.scratch_bytes(width).max(self.plain.csr.shape().cols() * pitch * size_of::<T>())
    }

    unsafe fn run(&self, aggregation: Aggregation<'_, T>, scratch: &mut Scratch) {
        let Aggregation { reduction, mut product, values, mut argmax, .. } = aggregation;
        let mut view = self.plain.view();
        view.values =
            values.map_or(view.values, |own| own.column_slice(0).expect("it was checked"));
        let (x, width, level) = (product.x(), product.width(), view.level);
        let out = Output::new(&mut product);
        if reduction == Reduction::Sum {
            let x = AnyDense::new(x);
            // SAFETY: our caller vouches for the operands, and so for as many values as entries.
            return unsafe { self.plain.multiply_view((view, goes_by_column(x)), x, out, scratch) };
        }
        let argmax = argmax.as_mut().map(|own| (Shared(own.as_mut_ptr()), own.layout()));
        let Partition { threads, tasks, .. } = &self.partition;
        let is_packed = width >= OCTET && x.layout().col_stride() != 1;
        // Even passes leave the last one at least a vector.
        let passes = if is_packed { width.div_ceil(2 * PANEL) } else { 1 };
        for cols in (0..passes).map(|pass| pool::share(width, passes, pass)) {
            let source = if is_packed {
                let to = (
                    Shared(scratch.as_mut_slice().as_mut_ptr()),
                    cols.len().next_multiple_of(OCTET),
                );
                // SAFETY: X has these columns, and `scratch_bytes` counts their room.
                unsafe { Source::packed_by(level, *threads, x, cols.clone(), to) }
            } else {
                Source::in_place(x)
            };
            let job = Job {
                csr: &self.plain.csr,
                values: view.values,
                reduction,
                source,
                cols,
                out,
                argmax,
            };
            pool::run(*threads, tasks.len(), &|task| {
                // SAFETY: our caller vouches for the operands, and tasks have disjoint rows.
                unsafe { job.run(level, tasks[task].rows.clone()) }
            });
        }
    }
}

struct Job<'a, T> {
    csr: &'a Csr<T>,
    values: &'a [T],
    reduction: Reduction,
    /// It holds `cols` of X, side by side if they are eight or more.
    source: Source<T>,
    cols: Range<usize>,
    out: Output<'a>,
    argmax: Option<(Shared<i32>, DenseLayout)>,
}

/// A row's results, and the column that gave each, as [`label`] writes it. The rest is room to read past.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line<A> {
    results: [A; PANEL + MAX_LANES],
    winners: [A; PANEL],
}

/// A column as the bits of an accumulator, so that one mask selects both it and its term.
#[inline(always)]
fn label<A: Sum>(col: u32) -> A {
    bytemuck::pod_read_unaligned(&u64::from(col).to_le_bytes()[..size_of::<A>()])
}

fn column_of<A: Sum>(label: A) -> i32 {
    i32::from_le_bytes(*bytemuck::bytes_of(&label).first_chunk().expect("it has 32 bits or more"))
}

impl<T: Stored> Job<'_, T> {
    /// # Safety
    /// The operands fit the matrix, and no other thread has these rows.
    unsafe fn run(&self, level: Level, rows: Range<usize>) {
        let zero = T::Accumulator::zero();
        let mut lines =
            [Line { results: [zero; PANEL + MAX_LANES], winners: [zero; PANEL] }; WINDOW];
        let width = self.cols.len();
        for rows in steps(rows, WINDOW) {
            let (lines, mut done) = (&mut lines[..rows.len()], 0);
            while done < width {
                let panel = match width - done {
                    _ if width < OCTET => width,
                    PANEL.. if size_of::<T>() < 8 => PANEL,
                    left if left >= 2 * OCTET => 2 * OCTET,
                    _ => OCTET,
                };
                // The last panel ends where X does, and repeats columns that are not stored again.
                let start = done.min(width - panel);
                let reduce = match (panel, self.reduction == Reduction::Mean) {
                    (..OCTET, _) => Self::reduce_few,
                    (OCTET, true) => Self::reduce::<1, true>,
                    (OCTET, false) => Self::reduce::<1, false>,
                    (PANEL, true) => Self::reduce::<4, true>,
                    (PANEL, false) => Self::reduce::<4, false>,
                    (_, true) => Self::reduce::<2, true>,
                    (_, false) => Self::reduce::<2, false>,
                };
                let (new, cols) =
                    (done - start..panel, self.cols.start + done..self.cols.start + start + panel);
                // SAFETY: our caller vouches for X, Y and the argmax, and a line has room for whole vectors.
                unsafe {
                    reduce(self, level, rows.start, start, lines);
                    let pitch = size_of::<Line<T::Accumulator>>() / size_of::<T::Accumulator>();
                    let first = lines.as_ptr().cast::<T::Accumulator>().add(new.start);
                    self.out.store_rows(level, (rows.clone(), cols.clone()), (first, pitch));
                    if let Some((first, layout)) = self.argmax {
                        for (row, line) in rows.clone().zip(&*lines) {
                            for (col, &winner) in cols.clone().zip(&line.winners[new.clone()]) {
                                *first.at(row * layout.row_stride() + col * layout.col_stride()) =
                                    column_of(winner);
                            }
                        }
                    }
                }
                done = start + panel;
            }
        }
    }

    /// What each term is multiplied by, and then the result.
    #[inline(always)]
    fn sign(&self) -> T::Accumulator {
        T::Accumulator::from_f64(if self.reduction == Reduction::Min { -1.0 } else { 1.0 })
    }

    /// Reduces `N` vectors of each row, from column `start` of the source on.
    #[inline(never)]
    unsafe fn reduce<const N: usize, const IS_MEAN: bool>(
        &self,
        level: Level,
        first_row: usize,
        start: usize,
        lines: &mut [Line<T::Accumulator>],
    ) {
        on_octets!(level, simd => for (row, line) in (first_row..).zip(lines) {
            // SAFETY: our caller vouches for X.
            unsafe { self.reduce_row::<_, N, IS_MEAN>(simd, row, start, line) }
        });
    }

    #[inline(always)]
    unsafe fn reduce_row<S: Isa, const N: usize, const IS_MEAN: bool>(
        &self,
        simd: S,
        row: usize,
        start: usize,
        line: &mut Line<T::Accumulator>,
    ) {
        let splat = |value| Octet::<T, S>::splat(simd, value);
        let (entries, columns) = (self.csr.pattern().row_range(row), self.csr.pattern().columns());
        let (sign, ahead) = (self.sign(), AHEAD.min(columns.len() - entries.end));
        let least = T::Accumulator::from_f64(if IS_MEAN || entries.is_empty() {
            0.0
        } else {
            f64::NEG_INFINITY
        });
        let first = if entries.is_empty() { u32::MAX } else { columns[entries.start] };
        let (mut results, mut winners) = ([splat(least); N], [splat(label(first)); N]);
        let later = &columns[entries.start + ahead..];
        for ((&col, &value), &later) in
            columns[entries.clone()].iter().zip(&self.values[entries.clone()]).zip(later)
        {
            let later = self.source.row(later).wrapping_add(start);
            for line in 0..(N * OCTET * size_of::<T>()).div_ceil(CACHE_LINE) {
                prefetch(later.wrapping_byte_add(line * CACHE_LINE));
            }
            let value = T::load(simd, &[value; OCTET]);
            let (value, label) = (if IS_MEAN { value } else { value * sign }, splat(label(col)));
            for vector in 0..N {
                // SAFETY: our caller vouches for X.
                let x = T::load(simd, unsafe {
                    &*self.source.row(col).add(start + vector * OCTET).cast()
                });
                let best = results[vector];
                if IS_MEAN {
                    results[vector] = value.mul_add(x, best);
                } else {
                    let term = value * x;
                    let wins = !term.simd_le(best) & best.simd_eq(best);
                    results[vector] = wins.select(term, best);
                    winners[vector] = wins.select(label, winners[vector]);
                }
            }
        }
        let count = splat(T::Accumulator::from_f64(entries.len().max(1) as f64));
        let sign = if entries.is_empty() { One::one() } else { sign };
        for vector in 0..N {
            let result = if IS_MEAN { results[vector] / count } else { results[vector] * sign };
            result.store_array(&mut line.results.as_chunks_mut().0[vector]);
            winners[vector].store_array(&mut line.winners.as_chunks_mut().0[vector]);
        }
    }

    /// Reduces an X of fewer than eight columns, at any strides.
    #[inline(never)]
    unsafe fn reduce_few(
        &self,
        _: Level,
        first_row: usize,
        _: usize,
        lines: &mut [Line<T::Accumulator>],
    ) {
        let (sign, zero) = (self.sign(), T::Accumulator::zero());
        for (row, line) in (first_row..).zip(lines) {
            let entries = self.csr.pattern().row_range(row);
            let (columns, values) =
                (&self.csr.pattern().columns()[entries.clone()], &self.values[entries]);
            for place in 0..self.cols.len() {
                let terms = columns.iter().zip(values).map(|(&col, value)| {
                    // SAFETY: our caller vouches for X.
                    let x = unsafe { *self.source.row(col).add(place * self.source.col_stride) };
                    (value.widen() * sign * x.widen(), col)
                });
                let (result, winner) =
                    if self.reduction == Reduction::Mean {
                        let sum = terms.fold(zero, |sum, (term, _)| sum + term);
                        (sum / T::Accumulator::from_f64(columns.len().max(1) as f64), 0)
                    } else {
                        let is_nan = |value: T::Accumulator| Element::to_f64(value).is_nan();
                        let best = terms.reduce(|best, next| {
                            if next.0 <= best.0 || is_nan(best.0) { best } else { next }
                        });
                        best.map_or((zero, u32::MAX), |(term, col)| (term * sign, col))
                    };
                (line.results[place], line.winners[place]) = (result, label(winner));
            }
        }
    }
}
