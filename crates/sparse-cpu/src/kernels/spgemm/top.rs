//! The largest entries of each row of a product, which is never held whole.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use sparse_format::assembly::Offsets;
use sparse_format::{LargeCsr, Real, Shape};

use super::accumulator::Accumulator;
use super::count::{Budget, Counted, Room};
use super::masks::Masks;
use super::operand::{Operand, Renumbering};
use super::select::{Selector, exact_key};
use super::tasks::Tasks;
use super::terms::{Factors, put_sums, take_sums};
use super::{Pair, Result};
use crate::Cpu;
use crate::runtime::memory::{Shared, reserve, with_capacity, with_huge_pages, zeroed};
use crate::runtime::pool;
use crate::simd::on_octets;

/// The most entries that a task makes room for before it knows how many it has.
const MAX_RESERVED: usize = 1 << 18;

/// Moves the entries that are not below `least` to the front, and says how many they are.
fn keep_from<T: Real>(least: T, columns: &mut [u32], values: &mut [T]) -> usize {
    let mut kept = 0;
    for place in 0..columns.len() {
        (columns[kept], values[kept]) = (columns[place], values[place]);
        kept += usize::from(exact_key(values[place]) >= exact_key(least));
    }
    kept
}

pub(super) fn top<T: Real>(
    cpu: &Cpu,
    pair: Pair<'_, T>,
    wanted: usize,
    least: Option<T>,
    limit: u64,
) -> Result<LargeCsr<T>> {
    let [a, b] = Operand::factors(cpu, pair)?;
    let renumbering = Renumbering::of(b.rows())?;
    let (values, b_rows) = ([&*a.values, &*b.values], Renumbering::apply(&renumbering, b.rows()));
    let factors = Factors::new(a.rows(), b_rows, values);
    let (tasks, cols) = (Tasks::new(cpu, factors.a, factors.b)?, b_rows.cols);
    let masks = Masks::of(cpu, factors.a, factors.b, tasks.multiplications)?;
    let wanted = wanted.min(cols);
    let most = tasks.multiplications.min((a.shape.rows() * wanted) as u64);
    let (budget, total) = (Budget::of::<T>(limit), AtomicU64::new(0));
    let mut room = Room::new(most, budget);
    match least {
        // Only the values tell how many entries a threshold leaves.
        Some(_) => room = room.halved(),
        None if most > room.entries() => {
            drop(Counted::up_to(wanted, cpu, [factors.a, factors.b], budget)?)
        }
        None => {}
    }
    let mut offsets = zeroed::<u32>(a.shape.rows() + 1)?;
    let counts = Shared(offsets[1..].as_mut_ptr());

    let pieces = tasks.try_map(|taken| {
        let (mut accumulator, mut pieces) = (Accumulator::new(factors, &masks)?, Vec::new());
        let (mut selector, mut all) = (Selector::new(cols, wanted, least)?, zeroed::<T>(cols)?);
        for rows in taken.filter(|_| wanted > 0) {
            let likely = MAX_RESERVED.min(rows.len() * wanted);
            let (mut columns, mut values) =
                (with_capacity::<u32>(likely)?, with_capacity::<T>(likely)?);
            on_octets!(cpu.level, simd => {
                for row in rows.clone().filter(|&row| !factors.a.span(row).is_empty()) {
                    let mut len = accumulator.gather::<true>(simd, row);
                    let start = columns.len();
                    reserve(&mut columns, len.min(wanted))?;
                    reserve(&mut values, len.min(wanted))?;
                    if len > wanted || least.is_some() {
                        let Accumulator { columns: listed, sums, .. } = &mut accumulator;
                        // SAFETY: the list holds distinct columns of B.
                        unsafe { take_sums(&listed[..len], sums, all.as_mut_ptr()) };
                        let best = selector.choose(simd, &listed[..len], &all[..len])?;
                        for (to, &from) in best.iter().enumerate() {
                            (listed[to], all[to]) = (listed[from as usize], all[from as usize]);
                        }
                        len = best.len();
                        if let Some(least) = least {
                            len = keep_from(least, &mut listed[..len], &mut all);
                        }
                        // The best go back, as if the row had had no others.
                        // SAFETY: they are still columns of B.
                        unsafe { put_sums(&listed[..len], &all, sums) };
                    }
                    let (best, sums) = accumulator.sorted(simd, len);
                    columns.extend_from_slice(best);
                    // SAFETY: room was reserved for these columns of B, and tasks have disjoint rows.
                    unsafe {
                        take_sums(best, sums, values.as_mut_ptr().add(start));
                        values.set_len(start + len);
                        *counts.at(row) = len as u32;
                    }
                }
                Result::<()>::Ok(())
            })?;
            let so_far = total.fetch_add(columns.len() as u64, Relaxed) + columns.len() as u64;
            room.check(so_far, tasks.share_before(rows.end))?;
            columns.shrink_to_fit();
            values.shrink_to_fit();
            pieces.push((rows.start, columns, values));
        }
        Ok(pieces)
    })?;

    let (pieces, nnz) = (Vec::from_iter(pieces.into_iter().flatten()), total.into_inner() as usize);
    let offsets = Offsets::of_counts(offsets, nnz as u64)?;
    let (mut columns, mut values) = (with_huge_pages::<u32>(nnz)?, with_huge_pages::<T>(nnz)?);
    let (to_columns, to_values) = (Shared(columns.as_mut_ptr()), Shared(values.as_mut_ptr()));
    // SAFETY: each piece holds what its rows counted, and the pieces cover the rows. Each is freed as
    // the result's pages come into use.
    unsafe {
        pool::for_each(tasks.threads, pieces.into_iter(), |(row, own_columns, own_values)| {
            let (start, len) = (offsets.words().at(row), own_columns.len());
            to_columns.at(start).copy_from_nonoverlapping(own_columns.as_ptr(), len);
            to_values.at(start).copy_from_nonoverlapping(own_values.as_ptr(), len);
        });
        columns.set_len(nnz);
        values.set_len(nnz);
    }
    Renumbering::undo(&renumbering, &mut columns);
    let shape = Shape::new(a.shape.rows(), b.shape.cols());
    // SAFETY: each row has as many distinct columns of B as it counted, in order.
    Ok(unsafe { LargeCsr::from_sorted(shape, offsets, columns, values) })
}
