//! Times several plans of one matrix against each other.

use std::time::Duration;

use anyhow::{Context, Result};
use sparse_benches::inputs::Operands;
use sparse_benches::machine::Machine;
use sparse_benches::rotation::{self, rotate};
pub use sparse_benches::timing::geometric_mean;
use sparse_benches::timing::{mean_time, median, timed};
use sparse_dispatch::{Cpu, Element, Gives, Matrix, MatrixLayout, Plan, PlanOptions};

const BATCH: Duration = Duration::from_micros(600);

/// A matrix, and random operands for it.
pub struct Trial<T, Y = T> {
    pub a: Matrix<T>,
    pub options: PlanOptions,
    operands: Operands<T>,
    y: Vec<Y>,
}

impl<T: Gives<Y>, Y: Element> Trial<T, Y> {
    pub fn new(a: Matrix<T>, width: usize, order: MatrixLayout) -> Self {
        let operands = Operands::new(a.shape(), width, order);
        Self { a, options: operands.options(), y: operands.blank_y(), operands }
    }

    /// A plan, and the median time of making it so many times.
    pub fn plan(&self, options: PlanOptions, times: usize) -> Result<(Plan<T>, f64)> {
        Ok(timed(times, || Plan::new(&Cpu::new(), self.a.clone(), options.clone()))?)
    }

    /// `plan`, which `options` made, and the copies that keep it out of the cache if X is narrow.
    pub fn copies(&self, plan: Plan<T>, options: &PlanOptions) -> Result<Vec<Plan<T>>> {
        Ok(rotation::plans(&Machine::detect(), plan, &self.a, options, &self.operands)?)
    }

    /// Compares about so many rows of each plan's product with the reference.
    pub fn check(&self, plans: &[Vec<Plan<T>>], rows: usize) -> Result<()> {
        let is_right = self.operands.checker::<Y>(&*self.a.to_csr()?, rows)?;
        for plan in plans.iter().map(|copies| &copies[0]) {
            let mut y = self.operands.blank_y();
            self.operands.multiply::<Y>(plan, &mut y);
            is_right(&y).with_context(|| format!("{} is wrong", plan.decision().kernel()))?;
        }
        Ok(())
    }

    /// Each plan's median time for one product. They take turns, each after warming the caches, and
    /// each rotates through its copies.
    pub fn race(&mut self, plans: &[Vec<Plan<T>>], rounds: u16) -> Result<Vec<f64>> {
        let turns: Vec<_> = plans.iter().map(|copies| rotate(copies)).collect();
        let mut samples = vec![Vec::new(); plans.len()];
        for _ in 0..rounds {
            for (next, samples) in turns.iter().zip(&mut samples) {
                let mut batch = || mean_time(BATCH, || self.operands.multiply(next(), &mut self.y));
                batch();
                samples.push(batch());
            }
        }
        Ok(samples.iter().map(|samples| median(samples)).collect())
    }
}
