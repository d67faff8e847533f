//! A product whose pattern is known, so that new values cost only their arithmetic.

use std::sync::Arc;

use sparse_format::{CsrPattern, Field, MAX_EXTENT, OperandError, Shape};

use super::count::{Budget, Census, Counted};
use super::operand::{Renumbering, Rows};
use super::product::fill;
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
    renumbering: Option<Renumbering>,
    /// The product's columns by their new numbers, if they have any.
    renumbered: Vec<u32>,
    tasks: Tasks,
}

impl Numeric {
    /// Finds the product's pattern. It refuses one for which values of this size would not fit.
    pub fn new(cpu: &Cpu, factors: [CsrPattern; 2], value_bytes: usize) -> Result<(Self, Census)> {
        let [a, b] = &factors;
        OperandError::check_factors(a.shape(), b.shape())?;
        let renumbering = Renumbering::of(Rows::of(b))?;
        let rows = Factors::of_patterns(Rows::of(a), Renumbering::apply(&renumbering, Rows::of(b)));
        let budget =
            Budget { entry_bytes: size_of::<u32>() + value_bytes, limit: MAX_EXTENT as u64 };
        let counted = Counted::new(cpu, rows.a, rows.b, budget)?;
        let ((mut columns, _), census) =
            (fill::<_, false>(cpu, &rows, &counted)?, counted.census());
        let kept = if renumbering.is_some() { &columns[..] } else { &[] };
        let renumbered = collect(kept.iter().copied())?;
        Renumbering::undo(&renumbering, &mut columns);
        let (shape, tasks) = (Shape::new(a.shape().rows(), b.shape().cols()), counted.tasks);
        let offsets = counted.offsets.into_narrow()?;
        // SAFETY: `fill` wrote each row's distinct columns of B in order, and renumbering keeps that.
        let product = unsafe { CsrPattern::from_sorted(shape, offsets, columns) }.into();
        Ok((Self { cpu: cpu.clone(), factors, product, renumbering, renumbered, tasks }, census))
    }

    /// The patterns of A, of B and of the product.
    pub fn patterns(&self) -> (&[CsrPattern; 2], &Arc<CsrPattern>) {
        (&self.factors, &self.product)
    }

    fn b(&self) -> Rows<'_> {
        Renumbering::apply(&self.renumbering, Rows::of(&self.factors[1]))
    }

    /// How far apart the threads' sums lie.
    fn pitch(&self) -> usize {
        padded(self.b().cols).next_multiple_of(CACHE_LINE)
    }

    /// Zeros for the sums, which each product leaves as it found them. Nothing else may use them.
    pub fn scratch<T>(&self) -> Result<Scratch> {
        Scratch::new(self.tasks.threads * self.pitch() * size_of::<T>())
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
    let ([a, b], pitch, mut c) = (&plan.factors, plan.pitch(), Rows::of(&plan.product));
    assert_eq!([values[0].len(), values[1].len(), out.len()], [a.nnz(), b.nnz(), c.columns.len()]);
    if plan.renumbering.is_some() {
        c.columns = &plan.renumbered;
    }
    let factors = Factors::new(Rows::of(a), plan.b(), values);
    let all_sums = Shared(scratch.as_mut_slice::<T>()[..plan.tasks.threads * pitch].as_mut_ptr());
    let out = Shared(out.as_mut_ptr());
    // SAFETY: the lengths were asserted, each thread has its own sums for all of B's columns, and
    // tasks have disjoint rows.
    plan.tasks.run(&|thread, taken| unsafe {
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
