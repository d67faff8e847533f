//! Writes the rows of a product, once they have been counted.

use sparse_format::{Field, LargeCsr, Shape};

use super::accumulator::Accumulator;
use super::count::{Budget, Counted};
use super::operand::{Operand, Renumbering};
use super::terms::{Factors, take_sums};
use super::{Pair, Result};
use crate::Cpu;
use crate::runtime::memory::{Shared, with_huge_pages};
use crate::simd::on_octets;

pub(super) fn multiply<T: Field>(cpu: &Cpu, pair: Pair<'_, T>, limit: u64) -> Result<LargeCsr<T>> {
    let [a, b] = Operand::factors(cpu, pair)?;
    let renumbering = Renumbering::of(b.rows())?;
    let (values, b_rows) = ([&*a.values, &*b.values], Renumbering::apply(&renumbering, b.rows()));
    let factors = Factors::new(a.rows(), b_rows, values);
    let counted = Counted::new(cpu, factors.a, factors.b, Budget::of::<T>(limit))?;
    let (mut columns, values) = fill::<T, true>(cpu, &factors, &counted)?;
    Renumbering::undo(&renumbering, &mut columns);
    let shape = Shape::new(a.shape.rows(), b.shape.cols());
    // SAFETY: `fill` wrote each row's distinct columns of B in order, and renumbering keeps that.
    Ok(unsafe { LargeCsr::from_sorted(shape, counted.offsets, columns, values) })
}

/// The columns of the product that was counted, and if it `SUMS`, the values too.
pub(super) fn fill<T: Field, const SUMS: bool>(
    cpu: &Cpu,
    factors: &Factors<'_, T>,
    counted @ Counted { tasks, masks, offsets, .. }: &Counted,
) -> Result<(Vec<u32>, Vec<T>)> {
    let (nnz, offsets) = (counted.nnz(), offsets.words());
    let mut columns = with_huge_pages::<u32>(nnz)?;
    let mut values = with_huge_pages::<T>(if SUMS { nnz } else { 0 })?;
    let (to_columns, to_values) = (Shared(columns.as_mut_ptr()), Shared(values.as_mut_ptr()));
    tasks.try_map(|taken| {
        let mut accumulator = Accumulator::new(*factors, masks)?;
        on_octets!(cpu.level, simd => for row in taken.flatten() {
            let (start, len) = (offsets.at(row), offsets.at(row + 1) - offsets.at(row));
            if len == 0 {
                continue;
            }
            if let Some(shift) = counted.shift(row) {
                // SAFETY: this task has written the row above, which is as long, and has this one to itself.
                unsafe {
                    let above = std::slice::from_raw_parts(to_columns.at(start - len), len);
                    for (place, &col) in above.iter().enumerate() {
                        to_columns.at(start + place).write(col + shift);
                    }
                    if SUMS {
                        let sums = &mut accumulator.add(row)[shift as usize..];
                        take_sums(above, sums, to_values.at(start));
                    }
                }
                continue;
            }
            let found = accumulator.gather::<SUMS>(simd, row);
            assert_eq!(found, len, "a matrix changed while it was multiplied");
            let (columns, sums) = accumulator.sorted(simd, len);
            // SAFETY: the row has as many columns as were counted, and tasks have disjoint rows.
            unsafe {
                to_columns.at(start).copy_from_nonoverlapping(columns.as_ptr(), len);
                if SUMS {
                    take_sums(columns, sums, to_values.at(start));
                }
            }
        });
        Ok(())
    })?;
    // SAFETY: every row has been written.
    unsafe {
        columns.set_len(nnz);
        values.set_len(if SUMS { nnz } else { 0 });
    }
    Ok((columns, values))
}
