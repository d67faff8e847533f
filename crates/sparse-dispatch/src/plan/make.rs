//! From a matrix and options to a plan.

use std::marker::PhantomData;

use sparse_format::{Element, Format, FormatError, Matrix, Takes};

use super::recall::recall;
use super::{Layouts, Plan, Routes, Values};
use crate::cost;
use crate::decision::stale;
use crate::select::{Choice, choose};
use crate::{Backend, PlanOptions, Result, Stats, Target};

/// A matrix whose blocks take this many times the room that its sample promised is judged again.
const MISJUDGED_GROWTH: f64 = 1.25;

/// What is known before any choice.
pub(super) struct Problem<'a, T, B, X> {
    pub backend: &'a B,
    pub target: Target,
    pub given: &'a Matrix<T>,
    /// The matrix as it multiplies.
    pub matrix: Matrix<T>,
    pub stats: Stats,
    pub options: PlanOptions,
    input: PhantomData<X>,
}

impl<T: Takes<X>, B: Backend, X: Element> Plan<T, B, X> {
    pub(super) fn make(backend: &B, given: &Matrix<T>, options: PlanOptions) -> Result<Self> {
        let matrix = oriented(given, &options)?;
        let (target, stats) = (backend.target(), Stats::of_lengths(&matrix).against(X::DTYPE));
        let mut problem =
            Problem { backend, target, given, matrix, stats, options, input: PhantomData };
        if !problem.options.is_single_run() {
            problem.stats.add_sample(&problem.matrix);
        }
        let mut plan = problem.solve()?;
        let Problem { target, stats, options, matrix, .. } = problem;
        drop(matrix);
        if cost::wants_transposed_copy(&stats, &target, &options) {
            let is_optional = plan.layouts.main().transposed_scratch_bytes(1).is_ok()
                && (options.format, &options.kernel) == (None, &None);
            plan.transpose = match Self::make(backend, given, options.for_transpose()) {
                // As with any conversion that the planner chose itself, it can do without.
                Err(_) if is_optional => None,
                made => Some(Box::new(made?)),
            };
        }
        Ok(plan)
    }
}

impl<T: Takes<X>, B: Backend, X: Element> Problem<'_, T, B, X> {
    fn solve(&mut self) -> Result<Plan<T, B, X>> {
        let (saved, mut note) = recall(&self.stats, &self.target, &self.options);
        if let Some(saved) = saved {
            let converted = self.matrix.convert(saved.decision.format());
            match self.plan(saved, converted) {
                Ok(plan) => return Ok(plan),
                Err(error) => note = Some(stale(&error.to_string())),
            }
        }
        let mut plan = if self.options.tune { self.tune()? } else { self.search()? };
        plan.routes.explain(note);
        Ok(plan)
    }

    /// Follows the cost model. It is corrected, and asked again, if the sampled fill of blocks
    /// misled it or a format that it chose unasked is refused, which the reason then tells.
    pub fn search(&mut self) -> Result<Plan<T, B, X>> {
        let mut refusals = Vec::new();
        let mut plan = loop {
            let choice = choose(&self.stats, &self.target, &self.options)?;
            let format = choice.decision.format();
            let converted = self.matrix.convert(format);
            let is_asked = self.options.format.is_some() || self.options.kernel.is_some();
            if is_asked || format == self.stats.format() || self.stats.refused.contains(&format) {
                break self.plan(choice, converted)?;
            }
            if let (Format::Bsr(size), Ok(bsr)) = (format, &converted)
                && bsr.values().len() as f64 > MISJUDGED_GROWTH * cost::stored(format, &self.stats)
            {
                self.stats.set_stored(size, bsr.values().len());
                continue;
            }
            match self.plan(choice, converted) {
                Ok(plan) => break plan,
                Err(error) => {
                    refusals.push(format!("{format} was tried first ({error})"));
                    self.stats.refused.push(format);
                }
            }
        };
        plan.routes.explain((!refusals.is_empty()).then(|| refusals.join("; ")));
        Ok(plan)
    }

    /// `converted` is the matrix in the choice's format.
    pub fn plan(
        &self,
        choice: Choice,
        converted: Result<Matrix<T>, FormatError>,
    ) -> Result<Plan<T, B, X>> {
        let Self { backend, target, given, matrix, stats, options, .. } = self;
        let routes = Routes::new(choice, stats, target, options);
        let layouts = Layouts::new(*backend, matrix, converted?, &routes, options, false)?;
        let values = Values::new(given, X::DTYPE, layouts.has_fill, &routes, options)?;
        Ok(Plan::assemble(
            backend,
            options.clone(),
            (matrix.shape(), matrix.nnz()),
            routes,
            layouts,
            values,
        ))
    }
}

/// The matrix as it multiplies.
pub(super) fn oriented<T: Element>(given: &Matrix<T>, options: &PlanOptions) -> Result<Matrix<T>> {
    Ok(if options.transpose { given.transposed()? } else { given.clone() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Coo, Cpu};

    /// The promise is past any real sample's, so that it misleads whatever the rates are.
    #[test]
    fn blocks_that_the_sample_misjudged_are_not_kept() {
        let row = |row| (0..200).map(move |step| (row, 16 * step + 4 * (row % 4), step as f32));
        let a = Coo::from_triplets((400, 3200), (0..400).flat_map(row)).unwrap().to_csr().unwrap();
        let (backend, matrix, options) = (&Cpu::new(), Matrix::from(a), PlanOptions::new());
        let (target, mut stats) = (backend.target(), Stats::of(&matrix));
        stats.set_stored(4, matrix.nnz() / 100);
        assert_eq!(choose(&stats, &target, &options).unwrap().decision.format(), Format::Bsr(4));
        let mut problem: Problem<_, _, f32> = Problem {
            backend,
            target,
            given: &matrix,
            matrix: matrix.clone(),
            stats,
            options,
            input: PhantomData,
        };
        assert!(!problem.search().unwrap().decision().format().is_structured());
    }
}
