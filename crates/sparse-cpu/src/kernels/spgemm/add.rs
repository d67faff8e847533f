//! `alpha A + beta B`, by merging their sorted rows.

use std::hint::select_unpredictable;

use sparse_format::assembly::Offsets;
use sparse_format::{Field, LargeCsr, OperandError};

use super::count::{Budget, Room};
use super::operand::{Operand, Rows};
use super::{Pair, Result};
use crate::Cpu;
use crate::runtime::memory::{Shared, zeroed, zeroed_huge_pages};
use crate::runtime::pool;

/// Calls `put` with each column of either row, and its entry in each matrix that has one.
#[inline(always)]
fn merge([a, b]: [Rows<'_>; 2], row: usize, mut put: impl FnMut(u32, [(usize, bool); 2])) {
    let (mut left, mut right) = (a.span(row), b.span(row));
    while !left.is_empty() && !right.is_empty() {
        let (own, other) = (a.columns[left.start], b.columns[right.start]);
        put(own.min(other), [(left.start, own <= other), (right.start, other <= own)]);
        left.start += usize::from(own <= other);
        right.start += usize::from(other <= own);
    }
    left.for_each(|entry| put(a.columns[entry], [(entry, true), (usize::MAX, false)]));
    right.for_each(|entry| put(b.columns[entry], [(usize::MAX, false), (entry, true)]));
}

pub(super) fn add<T: Field>(
    cpu: &Cpu,
    [a, b]: Pair<'_, T>,
    factors: [T; 2],
    limit: u64,
) -> Result<LargeCsr<T>> {
    OperandError::check_terms(a.shape(), b.shape())?;
    let (a, b) = (Operand::sorted(cpu, a)?, Operand::sorted(cpu, b)?);
    let (both, given) = ([a.rows(), b.rows()], [&*a.values, &*b.values]);
    let larger = both[usize::from(given[1].len() > given[0].len())];
    let (threads, mut offsets) = (larger.threads(cpu), zeroed::<u32>(larger.count() + 1)?);
    let counts = Shared(offsets[1..].as_mut_ptr());
    let totals = pool::try_map(threads, threads, |part| {
        let count = |row| {
            let mut count = 0;
            merge(both, row, |_, _| count += 1);
            // SAFETY: parts have disjoint rows.
            unsafe { *counts.at(row) = count };
            u64::from(count)
        };
        Ok(larger.share(threads, part).map(count).sum::<u64>())
    })?;
    let nnz = totals.iter().sum();
    Room::new(nnz, Budget::of::<T>(limit)).check(nnz, 1.0)?;
    let offsets = Offsets::of_counts(offsets, nnz)?;

    let (mut columns, mut values) =
        (zeroed_huge_pages(nnz as usize)?, zeroed_huge_pages(nnz as usize)?);
    let (to_columns, to_values) = (Shared(columns.as_mut_ptr()), Shared(values.as_mut_ptr()));
    // Adding it changes no number, not even a zero's sign.
    let nothing = T::from_parts([-0.0; 2]);
    pool::run(threads, threads, &|part| {
        for row in larger.share(threads, part) {
            let mut next = offsets.words().at(row);
            merge(both, row, |col, entries| {
                let term = |side: usize| {
                    let value = given[side].get(entries[side].0).copied().unwrap_or_default();
                    select_unpredictable(entries[side].1, factors[side] * value, nothing)
                };
                // SAFETY: the same merge counted this row, and parts have disjoint rows.
                unsafe { (*to_columns.at(next), *to_values.at(next)) = (col, term(0) + term(1)) };
                next += 1;
            });
        }
    });
    // SAFETY: a merge of sorted rows is sorted.
    Ok(unsafe { LargeCsr::from_sorted(a.shape, offsets, columns, values) })
}
