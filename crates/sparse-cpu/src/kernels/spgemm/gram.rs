//! `Aᵀ A`. Only the upper triangle is summed, and the lower is copied from it.

use sparse_format::backend::{Compressed, available_memory};
use sparse_format::{FormatError, LargeCsr, MAX_EXTENT, Real, Shape};

use super::Result;
use super::count::{Budget, Counted};
use super::operand::{Operand, Rows, by_column};
use super::product::fill;
use super::terms::Factors;
use crate::Cpu;
use crate::runtime::memory::{Shared, zeroed, zeroed_huge_pages};
use crate::runtime::partition::{last_within, steps};
use crate::runtime::pool;
use crate::simd::{on_octets, prefetch};

/// The dense result is swept once for each chunk of A's rows, so a chunk has at least this many
/// entries, and an eighth as many as the result. That many stay in the last-level cache.
const MIN_CHUNK_ENTRIES: usize = 1 << 17;
/// The rows of the dense result in one task, and the side of a tile that is mirrored.
const TILE: usize = 16;

pub(super) fn sparse<T: Real>(cpu: &Cpu, a: Compressed<'_, T>, limit: u64) -> Result<LargeCsr<T>> {
    let a = Operand::sorted(cpu, a)?;
    let (transpose, size) = (a.transposed(cpu)?, a.shape.cols());
    let values = [&*transpose.values, &*a.values];
    let factors = Factors::new(transpose.rows(), a.rows(), values);
    let counted = Counted::new(cpu, factors.a, factors.b, Budget::of::<T>(limit))?;
    let patterns = Factors::of_patterns(factors.a, factors.b);
    let (columns, _) = fill::<_, false>(cpu, &patterns, &counted)?;
    let mut values = zeroed_huge_pages::<T>(columns.len())?;
    let (c, out) = (
        Rows { cols: size, offsets: counted.offsets.words(), columns: &columns },
        Shared(values.as_mut_ptr()),
    );
    counted.tasks.try_map(|taken| {
        let sums = &mut zeroed_huge_pages::<T>(size)?[..];
        // For each row, the entry after the last that this thread mirrored into it.
        let mut hints = zeroed::<usize>(size)?;
        let first_from = |rows: Rows<'_>, span: std::ops::Range<usize>, col: usize| {
            span.start + rows.columns[span].partition_point(|&other| (other as usize) < col)
        };
        // SAFETY: there is a sum for each column. The pattern is symmetric, and each pair of mirrored
        // entries is written only by the task that has the upper one's row.
        on_octets!(cpu.level, _simd => for row in taken.flatten() { unsafe {
            factors.walk(factors.a.span(row), #[inline(always)] |entry, span| {
                factors.add(entry, first_from(factors.b, span.clone(), row)..span.end, sums);
            });
            for entry in first_from(c, c.span(row), row)..c.span(row).end {
                let col = c.columns[entry] as usize;
                let mut mirror = hints[col];
                if mirror == 0 || c.columns[mirror] as usize != row {
                    mirror = first_from(c, c.span(col), row);
                }
                hints[col] = mirror + 1;
                let sum = std::mem::take(&mut sums[col]);
                (*out.at(entry), *out.at(mirror)) = (sum, sum);
            }
        }});
        Ok(())
    })?;
    // SAFETY: `fill` wrote each row's distinct columns in order.
    Ok(unsafe { LargeCsr::from_sorted(Shape::new(size, size), counted.offsets, columns, values) })
}

pub(super) fn dense<T: Real>(cpu: &Cpu, a: Compressed<'_, T>) -> Result<Vec<T>> {
    let size = a.shape().cols();
    let (entries, bytes) =
        ((size * size) as u64, ((size * size) as u64).saturating_mul(size_of::<T>() as u64));
    if let Some(available) = available_memory(bytes).filter(|&available| available < bytes) {
        return Err(FormatError::result_too_large((entries, false), bytes, Some(available)).into());
    }
    let a = Operand::sorted(cpu, a)?;
    let (rows, mut gram) = (a.rows(), zeroed_huge_pages::<T>(size * size)?);
    let (factors, out) = (Factors::new(rows, rows, [&*a.values; 2]), Shared(gram.as_mut_ptr()));
    let threads = pool::threads_for(16 * a.values.len() + size * size, cpu.threads());
    let chunk = (size * size / 8).clamp(MIN_CHUNK_ENTRIES, MAX_EXTENT);
    // Each entry of a chunk, by column, with the end of its row, both from the chunk's start. No row has more entries than columns.
    let mut tails = zeroed::<[u32; 2]>(a.values.len().min(chunk + size))?;
    let mut first = 0;
    while first < rows.count() {
        let (start, to) = (|row: usize| rows.offsets.at(row), Shared(tails.as_mut_ptr()));
        let end = last_within(first..rows.count(), start(first) + chunk, start) + 1;
        let base = start(first);
        // SAFETY: each place is below the chunk's number of entries, and is given out once.
        let starts = by_column(cpu, rows, first..end, |place, row, entry| unsafe {
            *to.at(place) = [entry, start(row + 1)].map(|own| (own - base) as u32);
        })?;
        pool::run(threads, size.div_ceil(TILE), &|task| {
            // SAFETY: tasks have disjoint rows of the result, and each has a sum for every column.
            on_octets!(cpu.level, _simd => for row in task * TILE..size.min((task + 1) * TILE) { unsafe {
                let sums = std::slice::from_raw_parts_mut(out.at(row * size), size);
                for place in starts[row] as usize..starts[row + 1] as usize {
                    if let Some(&[later, _]) = tails.get(place + 4) {
                        prefetch(rows.columns.as_ptr().wrapping_add(base + later as usize));
                        prefetch(factors.values[0].as_ptr().wrapping_add(base + later as usize));
                    }
                    let (entry, end) = (base + tails[place][0] as usize, base + tails[place][1] as usize);
                    factors.add(entry, entry..end, sums);
                }
            }});
        });
        first = end;
    }
    pool::run(threads, size.div_ceil(TILE), &|task| {
        let own = task * TILE..size.min((task + 1) * TILE);
        for cols in steps(0..own.end, TILE) {
            for row in own.clone() {
                // SAFETY: tasks write the lower triangle of disjoint rows, and read only the upper.
                (cols.start..cols.end.min(row)).for_each(|col| unsafe {
                    *out.at(row * size + col) = *out.at(col * size + row)
                });
            }
        }
    });
    Ok(gram)
}
