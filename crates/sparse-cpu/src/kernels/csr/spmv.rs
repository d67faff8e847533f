//! `csr-simd`: one row at a time, eight entries to a vector.
//!
//! Suits    a matrix used too few times to repay a conversion.
//! Numerics eight interleaved sums, then the row's last entries in order. Among short rows, all in order.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::backend::with_words;

use super::view::{Lows, View};
use crate::runtime::by_column::{Job, Spmv};
use crate::runtime::entries::Take;
use crate::runtime::partition::Partition;
use crate::simd::{Index, Isa, Lanes, Level, OCTET, Octet, Stored, gather, on_octets};

/// Rows of a lesser mean length are summed an entry at a time, which leaves one branch to mispredict
/// in each (`cargo xtask bench jobs/once/`).
const SHORT_ROW: usize = 10;

impl<T: Stored> Spmv<T> for View<'_, T> {
    fn list(&self, _: Level, partition: &Partition, task: usize, take: Take<'_>) {
        let task = &partition.tasks[task];
        self.list_range(
            self.rows.offsets.at(task.rows.start)..self.rows.offsets.at(task.rows.end),
            take,
        );
        for piece in &partition.pieces[task.pieces.clone()] {
            self.list_range(piece.entries.clone(), take);
        }
    }

    unsafe fn run(&self, Job { level, partition, task, x, out }: Job<'_, T::Accumulator>) {
        let (task, values, offsets) =
            (&partition.tasks[task], self.values, Lows::new(self.rows.offsets));
        // SAFETY: the offsets and columns were checked, the partition keeps within them, and our
        // caller vouches for the lengths of `x` and `out`.
        with_words!(self.rows.columns, columns => on_octets!(level, simd => unsafe {
            let (mut start, mut sums) = (self.rows.offsets.at(task.rows.start), [Zero::zero(); OCTET]);
            let whole = task.rows.start..task.rows.end - task.rows.len() % OCTET;
            for first in whole.clone().step_by(OCTET) {
                let are_short = offsets.past(start, first + OCTET) < SHORT_ROW * OCTET;
                for (sum, row) in sums.iter_mut().zip(first..) {
                    let entries = start..start + offsets.past(start, row + 1);
                    start = entries.end;
                    *sum = match are_short {
                        true => add_terms(Zero::zero(), columns.get_unchecked(entries.clone()), values.get_unchecked(entries), x),
                        false => dot(simd, columns, values, entries, x),
                    };
                }
                out.set_adjacent_rows(simd, first, Octet::<T, _>::from_fn(simd, |lane| sums[lane]));
            }
            for row in whole.end..task.rows.end {
                out.set_row(row, dot(simd, columns, values, self.rows.row_range(row), x));
            }
            for piece in task.pieces.clone() {
                let entries = partition.pieces[piece].entries.clone();
                out.pieces_as_rows().set_row(piece, dot(simd, columns, values, entries, x));
            }
        }));
    }
}

/// # Safety
/// `entries` lies within `columns` and `values`, and each of those columns indexes `x`.
#[inline(always)]
pub(crate) unsafe fn dot<T: Stored, S: Isa, I: Index>(
    simd: S,
    columns: &[I],
    values: &[T],
    entries: Range<usize>,
    x: &[T::Accumulator],
) -> T::Accumulator {
    // SAFETY: the caller vouches for every index.
    unsafe {
        let (columns, last_columns) = columns.get_unchecked(entries.clone()).as_chunks::<OCTET>();
        let (values, last_values) = values.get_unchecked(entries).as_chunks::<OCTET>();
        let mut sum = T::Accumulator::zero();
        if !columns.is_empty() {
            let mut sums = Octet::<T, S>::zeros(simd);
            for (columns, values) in columns.iter().zip(values) {
                sums = T::load(simd, values).mul_add(gather(simd, x.as_ptr(), columns), sums);
            }
            sum = sums.reduce_sum();
        }
        add_terms(sum, last_columns, last_values, x)
    }
}

/// # Safety
/// Each column indexes `x`.
#[inline(always)]
unsafe fn add_terms<T: Stored, I: Index>(
    mut sum: T::Accumulator,
    columns: &[I],
    values: &[T],
    x: &[T::Accumulator],
) -> T::Accumulator {
    for (&col, value) in columns.iter().zip(values) {
        // SAFETY: the caller vouches for the column.
        sum += value.widen() * unsafe { *x.get_unchecked(col.into() as usize) };
    }
    sum
}
