//! Our own contenders: each kernel by name, and the planner's choice.

use std::sync::Arc;

use anyhow::Result;
use gpu_kit::{Family, Model, Side};
use rayon::prelude::*;
use sparse_dispatch::{
    Backend, Cuda, DenseMut, DenseRef, Format, Kernel, Matrix, Plan, PlanOptions, Product, Stats,
    candidates,
};

use crate::Worker;
use crate::driver::address;
use crate::operands::{Operands, Timed};
use crate::race::{Contender, Field, Started, is_rotated, replayed, rotated};

type Plans<T> = Arc<[Plan<T, Cuda>]>;

/// One kernel's plans, which serve every width.
struct Forced<'a, T: Timed> {
    worker: &'a Worker,
    copies: Plans<T>,
    stats: Stats,
    options: PlanOptions,
}

/// The planner, which is told of each width and layout as a user would tell it.
struct Planner<'a, T> {
    worker: &'a Worker,
    matrix: Matrix<T>,
    options: PlanOptions,
    copies: usize,
}

fn plans<T: Timed>(
    cuda: &Cuda,
    matrix: &Matrix<T>,
    options: &PlanOptions,
    copies: usize,
) -> Result<Plans<T>> {
    let plan = |_| Plan::new(cuda, matrix.clone(), options.clone());
    Ok((0..copies).into_par_iter().map(plan).collect::<Result<Vec<_>, _>>()?.into())
}

/// The planner's choice comes last, so that a crash is blamed on the kernel itself.
pub fn enter<T: Timed>(field: &mut Field<'_, T>, matrix: &Matrix<T>) -> Result<()> {
    let (worker, job, copies) = (field.worker, field.job, field.copies(matrix.nnz()));
    let dense_copies = field.copies(matrix.shape().rows() * matrix.shape().cols());
    let stats = Stats::of(matrix);
    let force = |kernel: Kernel| {
        let options = PlanOptions::new().kernel(kernel.name()).format(job.format_for(kernel));
        let copies = if kernel.format() == Format::Dense { dense_copies } else { copies };
        let copies = plans(&worker.cuda, matrix, &options, copies)?;
        Ok(Forced { worker, copies, stats: stats.clone(), options })
    };
    // Packing an unstructured format takes one core for seconds, so all do it at once.
    let early = |&kernel: &Kernel| {
        (job.is_unstructured() && !worker.skips(kernel.name())).then(|| force(kernel))
    };
    let made: Vec<_> = job.kernels.par_iter().map(early).collect();
    for (&kernel, made) in job.kernels.iter().zip(made) {
        field.enter(kernel.name(), Side::Kernel, || made.unwrap_or_else(|| force(kernel)))?;
    }
    let options = PlanOptions::new().unproven_kernels(job.family == Family::Wgmma);
    let planner = Planner { worker, matrix: matrix.clone(), options, copies };
    field.enter("planned", Side::Planned, || Ok(planner))
}

impl<T: Timed> Contender<T> for Forced<'_, T> {
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<Started<'a, T>>> {
        let mut started = start(self.worker, Arc::clone(&self.copies), operands)?;
        if let Some((runner, _)) = &mut started {
            runner.model = self.model(&runner.choice, operands)?;
        }
        Ok(started)
    }
}

impl<T: Timed> Forced<'_, T> {
    /// The prediction for the kernel that ran, which may be a stand-in for the forced one.
    fn model(&self, kernel: &str, operands: &Operands<T>) -> Result<Option<Model>> {
        let options = self.options.clone().kernel(kernel).expected_width(operands.width);
        let options = options.expected_layout(operands.layout);
        let ranked = candidates(&self.stats, &self.worker.cuda.target(), &options)?;
        let named =
            |parts: &[(&str, f64)]| parts.iter().map(|part| (part.0.into(), part.1)).collect();
        Ok(ranked[0].times().map(|times| {
            let skips_memory = times.is_cached && !is_rotated(operands.width);
            let at_once = named(&times.at_once[usize::from(skips_memory)..]);
            Model { in_turn: named(&times.in_turn), at_once, exposed: times.exposed }
        }))
    }
}

impl<T: Timed> Contender<T> for Planner<'_, T> {
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<Started<'a, T>>> {
        let options = self.options.clone().expected_width(operands.width);
        let options = options.expected_layout(operands.layout);
        let copies = rotated(self.copies, operands.width);
        start(self.worker, plans(&self.worker.cuda, &self.matrix, &options, copies)?, operands)
    }
}

fn start<'a, T: Timed>(
    worker: &'a Worker,
    copies: Plans<T>,
    operands: &'a Operands<T>,
) -> Result<Option<Started<'a, T>>> {
    let (cuda, first) = (&worker.cuda, &copies[0]);
    let x = DenseRef::new(&operands.x, operands.x_layout())?;
    let y = address(&operands.y).cast::<T::Y>();
    // SAFETY: the layout is the buffer's own. Contenders share it, but in one stream, in turns.
    let mut y = unsafe { DenseMut::from_raw_parts(y, operands.y_layout(), cuda.space()) };
    let product = Product::new(&x, &mut y);
    let (choice, bytes) =
        (first.decision_for(&product).kernel().to_owned(), Some(first.bytes_for(&product)));
    if worker.skips(&choice) {
        return Ok(None);
    }
    let mut workspace = first.workspace(operands.width)?;
    let count = rotated(copies.len(), operands.width);
    let call = move |copy: usize| {
        Ok(copies[copy].multiply_with(Product::new(&x, &mut y), &mut workspace)?)
    };
    // SAFETY: `call` owns the workspace and the plans, and borrows the operands.
    let (mut runner, y) = unsafe { replayed(cuda, operands, count, call) }?;
    (runner.choice, runner.bytes) = (choice, bytes);
    Ok(Some((runner, y)))
}
