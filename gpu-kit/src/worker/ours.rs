//! Our own contenders: each kernel by name, and the planner's choice.

use anyhow::Result;
use gpu_kit::Side;
use rayon::prelude::*;
use sparse_dispatch::{Cuda, DenseMut, DenseRef, Element, Matrix, Plan, PlanOptions, Product};

use crate::Worker;
use crate::driver::address;
use crate::operands::Operands;
use crate::race::{Contender, Field, Runner, replayed, rotated};

struct Plans<'a, T: Element> {
    worker: &'a Worker,
    copies: Vec<Plan<T, Cuda>>,
}

/// The planner's choice comes last, so that a crash is blamed on the kernel itself.
pub fn enter<T: Element>(field: &mut Field<'_, T>, matrix: &Matrix<T>) -> Result<()> {
    let (worker, job, copies) = (field.worker, field.job, field.copies(matrix.nnz()));
    let plans = |options: PlanOptions| {
        let plan = |_| Plan::new(&worker.cuda, matrix.clone(), options.clone());
        Ok(Plans {
            worker,
            copies: (0..copies).into_par_iter().map(plan).collect::<Result<_, _>>()?,
        })
    };
    for &kernel in &job.kernels {
        let options = PlanOptions::new().kernel(kernel.name()).format(job.format_for(kernel));
        field.enter(kernel.name(), Side::Kernel, || plans(options))?;
    }
    field.enter("planned", Side::Planned, || plans(PlanOptions::new()))
}

impl<T: Element> Contender<T> for Plans<'_, T> {
    fn start<'a>(&'a self, operands: &'a Operands<T>) -> Result<Option<(Runner<'a>, Vec<T>)>> {
        let (cuda, first) = (&self.worker.cuda, &self.copies[0]);
        let x = DenseRef::new(&operands.x, operands.x_layout())?;
        // SAFETY: the layout is the buffer's own. Contenders share it, but in one stream, in turns.
        let mut y = unsafe {
            DenseMut::from_raw_parts(address(&operands.y).cast(), operands.y_layout(), cuda.space())
        };
        let product = Product::new(&x, &mut y);
        let (choice, bytes) =
            (first.decision_for(&product).kernel().to_owned(), Some(first.bytes_for(&product)));
        if self.worker.skips(&choice) {
            return Ok(None);
        }
        let mut workspace = first.workspace(operands.width)?;
        let call = move |copy: usize| {
            Ok(self.copies[copy].multiply_with(Product::new(&x, &mut y), &mut workspace)?)
        };
        // SAFETY: `call` owns the workspace, and borrows the plans and the operands.
        let (runner, y) =
            unsafe { replayed(cuda, operands, rotated(self.copies.len(), operands.width), call) }?;
        Ok(Some((Runner { choice, bytes, ..runner }, y)))
    }
}
