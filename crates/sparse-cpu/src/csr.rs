//! `csr-simd`: one row at a time, eight entries to a vector.
//!
//! Suits    a matrix used too few times to repay a conversion.
//! Numerics eight interleaved sums, then the row's last entries in order.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::{Csr, Element};

use crate::Cpu;
use crate::kernel::Prepared;
use crate::partition::Partition;
use crate::simd::{LANES, Level, Stored, gather, on_simd, zeros};
use crate::spmv::{ByColumn, Spmv, VectorOutput};

struct CsrSpmv<T> {
    csr: Arc<Csr<T>>,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: Arc<Csr<T>>) -> Box<dyn Prepared<T>> {
    let partition = Partition::splitting_rows(csr.pattern(), cpu.threads());
    ByColumn::boxed(cpu, csr.shape(), partition, Box::new(CsrSpmv { csr }))
}

pub(crate) fn bytes<T: Element>(csr: &Csr<T>) -> usize {
    let pattern = csr.pattern();
    size_of_val(pattern.offsets()) + size_of_val(pattern.columns()) + size_of_val(csr.values())
}

impl<T: Stored> Spmv<T> for CsrSpmv<T> {
    fn bytes(&self) -> usize {
        bytes(&self.csr)
    }

    unsafe fn run(
        &self,
        level: Level,
        partition: &Partition,
        task: usize,
        x: &[T::Accumulator],
        out: VectorOutput<'_, T::Accumulator>,
    ) {
        let task = &partition.tasks[task];
        let pattern = self.csr.pattern();
        let (columns, values) = (pattern.columns(), self.csr.values());
        let spans = pattern.offsets()[task.rows.start..=task.rows.end].windows(2);
        // SAFETY: `Csr::new` checked the offsets and columns, the partition keeps within them, and
        // our caller vouches for the lengths of `x` and `out`.
        on_simd!(level, simd => unsafe {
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
pub(crate) unsafe fn dot<T: Stored, S: Simd>(
    simd: S,
    columns: &[u32],
    values: &[T],
    entries: Range<usize>,
    x: &[T::Accumulator],
) -> T::Accumulator {
    // SAFETY: the caller vouches for every index.
    unsafe {
        let (columns, last_columns) = columns.get_unchecked(entries.clone()).as_chunks::<LANES>();
        let (values, last_values) = values.get_unchecked(entries).as_chunks::<LANES>();
        let mut sum = T::Accumulator::zero();
        if !columns.is_empty() {
            let mut sums = zeros::<T::Accumulator, S>(simd);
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
