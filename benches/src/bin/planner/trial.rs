//! Times several plans of one matrix against each other.

use std::time::Duration;

use anyhow::{Context, Result};
use sparse_benches::inputs::Operands;
pub use sparse_benches::timing::geometric_mean;
use sparse_benches::timing::{mean_time, median, timed};
use sparse_dispatch::{Cpu, Element, Matrix, MatrixLayout, Plan, PlanOptions};

const BATCH: Duration = Duration::from_micros(600);

/// A matrix, and random operands for it.
pub struct Trial<T> {
    pub a: Matrix<T>,
    pub options: PlanOptions,
    operands: Operands<T>,
    y: Vec<T>,
}

impl<T: Element> Trial<T> {
    pub fn new(a: Matrix<T>, width: usize, order: MatrixLayout) -> Self {
        let operands = Operands::new(a.shape(), width, order);
        Self { a, options: operands.options(), y: operands.blank_y(), operands }
    }

    /// A plan, and the median time of making it so many times.
    pub fn plan(&self, options: PlanOptions, times: usize) -> Result<(Plan<T>, f64)> {
        Ok(timed(times, || Plan::new(&Cpu::new(), self.a.clone(), options.clone()))?)
    }

    pub fn check(&self, plans: &[Plan<T>]) -> Result<()> {
        let is_right = self.operands.checker(&*self.a.to_csr()?, usize::MAX)?;
        for plan in plans {
            let mut y = self.operands.blank_y();
            self.operands.multiply(plan, &mut y);
            is_right(&y).with_context(|| format!("{} is wrong", plan.decision().kernel()))?;
        }
        Ok(())
    }

    /// Each plan's median time for one product. They take turns, each after warming the caches.
    pub fn race(&mut self, plans: &[Plan<T>], rounds: u16) -> Result<Vec<f64>> {
        let mut batch = |plan| mean_time(BATCH, || self.operands.multiply(plan, &mut self.y));
        let mut samples = vec![Vec::new(); plans.len()];
        for _ in 0..rounds {
            for (plan, samples) in plans.iter().zip(&mut samples) {
                batch(plan);
                samples.push(batch(plan));
            }
        }
        Ok(samples.iter().map(|samples| median(samples)).collect())
    }
}
