//! Times the CPU's products on the card's host, which has more cores than most of our machines.

use std::time::Instant;

use anyhow::{Result, bail};
use gpu_kit::{Case, Entry, Family, Outcome, Record, Side};
use sparse_dispatch::{
    Cpu, DenseLayout, DenseMut, DenseRef, Dtype, Element, Matrix, MatrixLayout, Plan, PlanOptions,
    bf16,
};

use crate::Worker;
use crate::cases::{self, Job, Source, random_values};
use crate::check::Sample;
use crate::driver::median;
use crate::operands::Timed;

/// A round repeats the product for this long.
const ROUND_SECONDS: f64 = 0.01;

pub fn run(worker: &Worker) -> Result<()> {
    let cpu = Cpu::new();
    let processor = format!("{} threads with {}", cpu.threads(), cpu.instruction_set());
    Record::Library("host".into(), processor).send();
    for job in cases::jobs(worker, Family::Host).iter().filter(|job| !worker.skips(&job.name())) {
        Record::Started(job.name(), Side::Host).send();
        match job.dtype {
            Dtype::F64 => run_job::<f64>(worker, job)?,
            Dtype::F32 => run_job::<f32>(worker, job)?,
            Dtype::Bf16 => run_job::<bf16>(worker, job)?,
            other => bail!("the kit cannot time {other} on the host"),
        }
    }
    Ok(())
}

fn run_job<T: Timed>(worker: &Worker, job: &Job) -> Result<()> {
    let a = job.source.matrix::<T>()?;
    let all = Cpu::new().threads();
    let mut counts = vec![1, all.min(4), all];
    counts.dedup();
    // A layer's inputs are columns of X, and a graph's features are its rows.
    let (order, layout) = match job.source {
        Source::Graph { .. } => (MatrixLayout::RowMajor, "row-major"),
        _ => (MatrixLayout::ColMajor, "col-major"),
    };
    for &width in job.widths.iter().filter(|&&width| !worker.skips(&job.case_name(width))) {
        let columns = random_values(a.shape().cols() * width, 2);
        let sample = Sample::new(&*a.to_csr()?, &columns)?;
        let entry = |&threads: &usize| {
            Record::Started(job.name(), Side::Host).send();
            let name = format!("{threads} thread{}", if threads == 1 { "" } else { "s" });
            let mut entry = Entry::new(&name, Side::Host, layout);
            match time(worker, &a, threads, (&columns, order), &sample) {
                Ok((kernel, seconds)) => {
                    entry.outcome.detail = kernel;
                    entry.seconds = (!worker.is_rehearsal()).then_some(seconds);
                }
                Err(error) => entry.outcome = Outcome::of(Err(error)),
            }
            entry
        };
        let entries = counts.iter().map(entry).collect();
        Record::Timed(Case::plain(job.case_name(width), a.nnz(), entries)).send();
    }
    Ok(())
}

/// The planner's kernel, and the median time of its product. `columns` is X, column after column.
fn time<T: Timed>(
    worker: &Worker,
    a: &Matrix<T>,
    threads: usize,
    (columns, order): (&[T], MatrixLayout),
    sample: &Sample,
) -> Result<(String, f64)> {
    let (rows, depth) = (a.shape().rows(), a.shape().cols());
    let width = columns.len() / depth;
    let (x, layout): (Vec<_>, fn(usize, usize) -> DenseLayout) = match order {
        MatrixLayout::ColMajor => (columns.into(), DenseLayout::col_major),
        MatrixLayout::RowMajor => {
            let transposed = |index| columns[index % width * depth + index / width];
            ((0..columns.len()).map(transposed).collect(), DenseLayout::row_major)
        }
    };
    let options = PlanOptions::new().expected_width(width).expected_layout(order);
    let plan = Plan::new(&Cpu::new().with_threads(threads)?, a.clone(), options)?;
    let (x, y_layout) = (DenseRef::new(&x, layout(depth, width))?, layout(rows, width));
    let mut y = vec![T::Y::from_f64(f64::NAN); rows * width];
    let mut mean = |calls: u32| -> Result<f64> {
        let (mut y, start) = (DenseMut::new(&mut y, y_layout)?, Instant::now());
        (0..calls).try_for_each(|_| plan.spmm(&x, &mut y))?;
        Ok(start.elapsed().as_secs_f64() / f64::from(calls))
    };
    let calls = (ROUND_SECONDS / mean(1)?).clamp(1.0, 1000.0) as u32;
    let times = (0..worker.arguments.rounds).map(|_| mean(calls)).collect::<Result<_>>()?;
    sample.check(&y, y_layout, 0.0)?;
    Ok((plan.decision().kernel().into(), median(times)))
}
