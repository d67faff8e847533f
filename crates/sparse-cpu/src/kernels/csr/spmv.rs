//! `csr-simd`: one row at a time, eight entries to a vector.
//!
//! Suits    a matrix used too few times to repay a conversion.
//! Numerics eight interleaved sums, then the row's last entries in order.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::{Csr, CsrPattern};

use crate::Cpu;
use crate::kernels::Prepared;
use crate::runtime::by_column::{ByColumn, Job, Spmv};
use crate::runtime::partition::Partition;
use crate::simd::{Isa, Lanes, OCTET, Octet, Stored, gather, on_octets};

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: Arc<Csr<T>>) -> Box<dyn Prepared> {
    let partition = Partition::splitting_rows(csr.pattern(), cpu.threads());
    ByColumn::boxed(cpu, csr.shape(), partition, Box::new(csr))
}

/// The size of a matrix that is read as it was given.
pub(crate) fn bytes<T>(pattern: &CsrPattern, values: &[T]) -> usize {
    size_of_val(pattern.offsets()) + size_of_val(pattern.columns()) + size_of_val(values)
}

impl<T: Stored> Spmv<T> for Arc<Csr<T>> {
    fn bytes(&self) -> usize {
        bytes(self.pattern(), self.values())
    }

    unsafe fn run(&self, Job { level, partition, task, x, out }: Job<'_, T::Accumulator>) {
        let task = &partition.tasks[task];
        let pattern = self.pattern();
        let (columns, values) = (pattern.columns(), self.values());
        let spans = pattern.offsets()[task.rows.start..=task.rows.end].windows(2);
        // SAFETY: `Csr::new` checked the offsets and columns, the partition keeps within them, and
        // our caller vouches for the lengths of `x` and `out`.
        on_octets!(level, simd => unsafe {
            for (row, span) in task.rows.clone().zip(spans) {
                let entries = span[0] as usize..span[1] as usize;
                out.set_row(row, dot(simd, columns, values, entries, x));
            }
            for piece in task.pieces.clone() {
                let entries = partition.pieces[piece].entries.clone();
                out.pieces_as_rows().set_row(piece, dot(simd, columns, values, entries, x));
            }
        });
    }
}

/// # Safety
/// `entries` lies within `columns` and `values`, and each of those columns indexes `x`.
#[inline(always)]
pub(crate) unsafe fn dot<T: Stored, S: Isa>(
    simd: S,
    columns: &[u32],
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
        for (&col, value) in last_columns.iter().zip(last_values) {
            sum += value.widen() * *x.get_unchecked(col as usize);
        }
        sum
    }
}
