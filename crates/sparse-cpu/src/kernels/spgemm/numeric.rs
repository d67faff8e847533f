//! A product whose pattern is known, so that new values cost only their arithmetic.

use std::sync::Arc;

use sparse_format::{CsrPattern, Field, MAX_EXTENT, OperandError, Shape};

use super::count::{Budget, Census, Counted};
use super::operand::{Renumbering, Rows};
use super::product::fill;
use super::slots::Slots;
use super::tasks::Tasks;
use super::terms::{Batch, Factors, padded, take_sums};
use super::{Operations, Result};
use crate::runtime::memory::{CACHE_LINE, Shared, collect};
use crate::simd::on_octets;
use crate::{Cpu, Scratch};

/// The patterns of A and B, and that of their product.
pub struct Numeric {
    cpu: Cpu,
    factors: [CsrPattern; 2],
    product: Arc<CsrPattern>,
    summing: Summing,
}

enum Summing {
    BySlots(Slots),
    InDenseRow {
        tasks: Tasks,
        renumbering: Option<Renumbering>,
        /// The product's columns by their new numbers, if they have any.
        renumbered: Vec<u32>,
    },
}

/// Finding the slots takes about as long as this many products save by them.
const RUNS_THAT_REPAY_SLOTS: usize = 6;

/// How far apart the threads' sums lie, for a B with this many columns.
fn pitch(cols: usize) -> usize {
    padded(cols).next_multiple_of(CACHE_LINE)
}

impl Numeric {
    /// Finds the product's pattern. It refuses one for which values of this size would not fit.
    /// `runs` is how often the values will be computed on the CPU.
    pub fn new(
        cpu: &Cpu,
        factors: [CsrPattern; 2],
        value_bytes: usize,
        runs: usize,
    ) -> Result<(Self, Census)> {
        let [a, b] = &factors;
        OperandError::check_factors(a.shape(), b.shape())?;
        let renumbering = Renumbering::of(Rows::of(b))?;
        let rows = Factors::of_patterns(Rows::of(a), Renumbering::apply(&renumbering, Rows::of(b)));
        let budget =
            Budget { entry_bytes: size_of::<u32>() + value_bytes, limit: MAX_EXTENT as u64 };
        let counted = Counted::new(cpu, rows.a, rows.b, budget)?;
        let (mut columns, _) = fill::<_, false>(cpu, &rows, &counted)?;
        let (mut census, Counted { tasks, offsets, .. }) = (counted.census(), counted);
        let product = Rows { cols: rows.b.cols, offsets: offsets.words(), columns: &columns };
        let find_slots = || Slots::of(cpu, (&rows, product), &tasks, value_bytes);
        let slots = (runs >= RUNS_THAT_REPAY_SLOTS).then(find_slots).flatten();
        census.has_slots = slots.is_some();
        let kept = if renumbering.is_some() && slots.is_none() { &columns[..] } else { &[] };
        let renumbered = collect(kept.iter().copied())?;
        Renumbering::undo(&renumbering, &mut columns);
        let summing =
            slots.map_or(Summing::InDenseRow { tasks, renumbering, renumbered }, Summing::BySlots);
        let (shape, offsets) =
            (Shape::new(a.shape().rows(), b.shape().cols()), offsets.into_narrow()?);
        // SAFETY: `fill` wrote each row's distinct columns of B in order, and renumbering keeps that.
        let product = unsafe { CsrPattern::from_sorted(shape, offsets, columns) }.into();
        Ok((Self { cpu: cpu.clone(), factors, product, summing }, census))
    }

    /// The patterns of A, of B and of the product.
    pub fn patterns(&self) -> (&[CsrPattern; 2], &Arc<CsrPattern>) {
        (&self.factors, &self.product)
    }

    /// Zeros for the sums, which each product leaves as it found them. Nothing else may use them.
    pub fn scratch<T>(&self) -> Result<Scratch> {
        let Summing::InDenseRow { tasks, renumbering, .. } = &self.summing else {
            return Scratch::new(0);
        };
        let b = Renumbering::apply(renumbering, Rows::of(&self.factors[1]));
        Scratch::new(tasks.threads * pitch(b.cols) * size_of::<T>())
    }

    /// Writes the product's values, from those of A and B.
    ///
    /// # Panics
    /// If a length is not that of its pattern, or the scratch is too small.
    pub fn run<T: Field>(
        &self,
        values: [&[T]; 2],
        product: &mut [T],
        scratch: &mut Scratch,
    ) -> Result<()> {
        Operations::get().map(|own| (own.refill)(self, values, product, scratch))
    }
}

pub(super) fn refill<T: Field>(
    plan: &Numeric,
    values: [&[T]; 2],
    out: &mut [T],
    scratch: &mut Scratch,
) {
    let ([a, b], mut c) = (plan.factors.each_ref().map(Rows::of), Rows::of(&plan.product));
    let lengths = [values[0].len(), values[1].len(), out.len()];
    assert_eq!(lengths, [a, b, c].map(|rows| rows.columns.len()));
    let out = Shared(out.as_mut_ptr());
    let (tasks, renumbering, renumbered) = match &plan.summing {
        Summing::InDenseRow { tasks, renumbering, renumbered } => (tasks, renumbering, renumbered),
        // SAFETY: the slots were made for these patterns, whose lengths were asserted.
        Summing::BySlots(slots) => unsafe {
            return slots.refill(&plan.cpu, (&Factors::new(a, b, values), c), out);
        },
    };
    if renumbering.is_some() {
        c.columns = renumbered;
    }
    let factors = Factors::new(a, Renumbering::apply(renumbering, b), values);
    let pitch = pitch(factors.b.cols);
    let all_sums = Shared(scratch.as_mut_slice::<T>()[..tasks.threads * pitch].as_mut_ptr());
    // SAFETY: the lengths were asserted, each thread has its own sums for all of B's columns, and
    // tasks have disjoint rows.
    tasks.run(&|thread, taken| unsafe {
        let sums = std::slice::from_raw_parts_mut(all_sums.at(thread * pitch), pitch);
        let batch = &mut Batch::new();
        on_octets!(plan.cpu.level, _simd => for row in taken.flatten() {
            let entries = c.span(row);
            if !entries.is_empty() {
                factors.add_row(row, batch, sums);
                take_sums(&c.columns[entries.clone()], sums, out.at(entries.start));
            }
        });
    });
}
