//! Times several plans of one matrix against each other.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Cpu, DenseLayout, DenseMut, DenseRef, Element, Matrix, MatrixLayout, Plan, PlanOptions, Product,
};

const BATCH: Duration = Duration::from_micros(600);

/// A matrix, and random operands for it.
pub struct Trial<T> {
    pub a: Matrix<T>,
    pub options: PlanOptions,
    x: (Vec<T>, DenseLayout),
    y: (Vec<T>, DenseLayout),
}

impl<T: Element> Trial<T> {
    pub fn new(a: Matrix<T>, width: usize, order: MatrixLayout) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let [x, y] = [a.shape().cols(), a.shape().rows()].map(|rows| {
            let values = (0..rows * width).map(|_| T::from_f64(random.f64() - 0.5)).collect();
            match order {
                MatrixLayout::RowMajor => (values, DenseLayout::row_major(rows, width)),
                _ => (values, DenseLayout::col_major(rows, width)),
            }
        });
        Self { a, options: PlanOptions::new().expected_width(width).expected_layout(order), x, y }
    }

    /// A plan, and the median time of making it so many times.
    pub fn plan(&self, options: PlanOptions, times: usize) -> Result<(Plan<T>, f64)> {
        let mut seconds = Vec::new();
        loop {
            let start = Instant::now();
            let plan = Plan::new(&Cpu::new(), self.a.clone(), options.clone())?;
            seconds.push(start.elapsed().as_secs_f64());
            if seconds.len() == times {
                return Ok((plan, median(seconds)));
            }
        }
    }

    pub fn check(&mut self, plans: &[Plan<T>]) -> Result<()> {
        let x = DenseRef::new(&self.x.0, self.x.1)?;
        let mut y = DenseMut::new(&mut self.y.0, self.y.1)?;
        let expected = Expected::new(&*self.a.to_csr()?, &Product::new(&x, &mut y))?;
        for plan in plans {
            plan.spmm(&x, &mut DenseMut::new(&mut self.y.0, self.y.1)?)?;
            let deviation = expected.deviation(DenseRef::new(&self.y.0, self.y.1)?);
            ensure!(deviation.is_within_bound(), "{} is wrong", plan.decision().kernel());
        }
        Ok(())
    }

    /// Each plan's median time for one product. They take turns, each after warming the caches.
    pub fn race(&mut self, plans: &[Plan<T>], rounds: u16) -> Result<Vec<f64>> {
        let x = DenseRef::new(&self.x.0, self.x.1)?;
        let mut y = DenseMut::new(&mut self.y.0, self.y.1)?;
        let mut batch = |plan: &Plan<T>| -> Result<f64> {
            let (start, mut calls) = (Instant::now(), 0);
            while calls == 0 || start.elapsed() < BATCH {
                plan.spmm(&x, &mut y)?;
                calls += 1;
            }
            Ok(start.elapsed().as_secs_f64() / f64::from(calls))
        };
        let mut samples = vec![Vec::new(); plans.len()];
        for _ in 0..rounds {
            for (plan, samples) in plans.iter().zip(&mut samples) {
                batch(plan)?;
                samples.push(batch(plan)?);
            }
        }
        Ok(samples.into_iter().map(median).collect())
    }
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

pub fn geometric_mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    (values.map(f64::ln).sum::<f64>() / count).exp()
}
