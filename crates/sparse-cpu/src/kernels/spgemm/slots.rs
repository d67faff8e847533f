//! The entry of the product that each term goes to, kept so that new values need no dense row.

use std::ops::Range;

use sparse_format::Field;
use sparse_format::backend::available_memory;

use super::Result;
use super::operand::Rows;
use super::tasks::Tasks;
use super::terms::{Batch, Factors, add_terms, padded};
use crate::Cpu;
use crate::runtime::memory::{Shared, collect, push, reserve, zeroed};
use crate::runtime::pool;
use crate::simd::{OCTET, on_octets};

/// With more, the slots would take much memory, and the dense row is little slower.
const MOST_TERMS_PER_ENTRY: u64 = 4;
/// A stretch's sums should stay near the core between being zeroed and being added to.
const STRETCH_ENTRIES: usize = 2048;

/// Rows that are summed as one, with no branch on where each ends.
struct Stretch {
    rows: Range<usize>,
    /// Each term's entry, counted from the stretch's first. Those that fill out the last eight are 0.
    slots: Vec<u16>,
}

pub(super) struct Slots {
    threads: usize,
    /// Those of each task.
    stretches: Vec<Vec<Stretch>>,
}

impl Slots {
    /// There are none unless they are few, and leave memory for the product's values.
    pub fn of(
        cpu: &Cpu,
        (factors, product): (&Factors<'_, f32>, Rows<'_>),
        tasks: &Tasks,
        value_bytes: usize,
    ) -> Option<Self> {
        let entries = product.columns.len() as u64;
        let bytes = tasks.multiplications * size_of::<u16>() as u64 + entries * value_bytes as u64;
        if tasks.multiplications > MOST_TERMS_PER_ENTRY * entries
            || (0..product.count()).any(|row| product.span(row).len() > 1 << u16::BITS)
            || available_memory(bytes).is_some_and(|available| available < bytes)
        {
            return None;
        }
        let found = tasks.try_map(|taken| {
            let (mut by_column, mut all) = (zeroed(padded(product.cols))?, Vec::new());
            let (mut slots, batch) = (Vec::new(), &mut Batch::new());
            for mut left in taken {
                let mut stretches = Vec::new();
                while !left.is_empty() {
                    let first = product.offsets.at(left.start);
                    let fits = |&row: &usize| product.span(row).end - first <= STRETCH_ENTRIES;
                    let rows = left.start..left.start + left.clone().take_while(fits).count().max(1);
                    slots.clear();
                    on_octets!(cpu.level, _simd => {
                        for row in rows.clone() {
                            for (entry, &col) in product.span(row).zip(&product.columns[product.span(row)]) {
                                by_column[col as usize] = (entry - first) as u16;
                            }
                            list_row(factors, row, batch, &by_column, &mut slots)?;
                        }
                        Result::<()>::Ok(())
                    })?;
                    slots.resize(slots.len().next_multiple_of(OCTET), 0);
                    left.start = rows.end;
                    push(&mut stretches, Stretch { rows, slots: collect(slots.iter().copied())? })?;
                }
                push(&mut all, stretches)?;
            }
            Ok(all)
        });
        Some(Self {
            threads: tasks.threads,
            stretches: found.ok()?.into_iter().flatten().collect(),
        })
    }

    /// Writes the product's values.
    ///
    /// # Safety
    /// The patterns are those that it was made for, the factors have values, and `out` has room.
    pub unsafe fn refill<T: Field>(
        &self,
        cpu: &Cpu,
        (factors, product): (&Factors<'_, T>, Rows<'_>),
        out: Shared<T>,
    ) {
        pool::run(self.threads, self.stretches.len(), &|task| {
            let batch = &mut Batch::new();
            on_octets!(cpu.level, _simd => for Stretch { rows, slots } in &self.stretches[task] {
                let (entries, mut slots) = (product.entries(rows.clone()), slots.as_ptr());
                // SAFETY: stretches have disjoint rows, and a slot within them for each of their terms.
                unsafe {
                    let sums = std::slice::from_raw_parts_mut(out.at(entries.start), entries.len());
                    sums.fill(T::zero());
                    factors.each_octet::<false, true>(factors.a.entries(rows.clone()), batch, #[inline(always)] |_, terms| {
                        add_terms((*slots.cast::<[u16; OCTET]>()).map(u32::from), terms, sums);
                        slots = slots.add(OCTET);
                    });
                }
            });
        });
    }
}

/// Appends the slots of a row's terms, and leaves room for eight more.
#[inline(always)]
fn list_row(
    factors: &Factors<'_, f32>,
    row: usize,
    batch: &mut Batch<f32>,
    by_column: &[u16],
    slots: &mut Vec<u16>,
) -> Result<()> {
    let (entries, b) = (factors.a.span(row), factors.b);
    let terms =
        factors.a.columns[entries.clone()].iter().map(|&inner| b.span(inner as usize).len());
    reserve(slots, terms.sum::<usize>() + OCTET)?;
    // SAFETY: it does not sum.
    let padding = unsafe {
        factors.each_octet::<true, false>(
            entries,
            batch,
            #[inline(always)]
            |columns, _| slots.extend_from_slice(&columns.map(|col| by_column[col as usize])),
        )
    };
    slots.truncate(slots.len() - padding);
    Ok(())
}
