//! What solvers need: `complex/MATRIX`, `solve/lower/MATRIX`, `solve/upper/MATRIX` and `cg/MATRIX`.

use std::cell::Cell;

use anyhow::{Result, ensure};
use sparse_benches::inputs::{Operands, random, with_random_values};
use sparse_benches::limit::Work;
use sparse_benches::timing::timed;
use sparse_dispatch::{
    Complex, Coo, Cpu, Csr, MatrixLayout, Plan, PlanOptions, Preconditioner, Product, Shift,
    TriangularOptions, TriangularPlan, multiply,
};
use sparse_io::Source;

use super::{Case, PLANS};
use crate::Bench;
use crate::peers::{Triangle, thread_counts};
use crate::race::{Contender, Outcome, Race, Role};

const TOLERANCE: f64 = 1e-8;
const MOST_STEPS: usize = 3000;

type Job = fn(&Bench, Csr<f64>) -> Result<Option<Outcome>>;

pub fn cases(matrices: &[(String, Source)]) -> Vec<Case> {
    let jobs: [(_, Job); 4] = [
        (("complex", "complex f64 SpMV"), complex),
        (("solve/lower", "f64 lower triangular solve"), |bench, a| solve(bench, &a, true)),
        (("solve/upper", "f64 upper triangular solve"), |bench, a| solve(bench, &a, false)),
        (("cg", "conjugate gradients with IC(0)"), conjugate_gradients),
    ];
    let each = |(group, job): (_, Job)| {
        (matrices.iter().cloned()).map(move |(name, source)| {
            Case::new(group, &name, move |bench| job(bench, source.read_csr()?))
        })
    };
    jobs.into_iter().flat_map(each).collect()
}

/// The file's pattern, with random values.
fn complex(bench: &Bench, real: Csr<f64>) -> Result<Option<Outcome>> {
    let a = &with_random_values::<Complex<f64>>(&real)?;
    let operands = Operands::new(a.shape(), 1, MatrixLayout::ColMajor);
    let (plan, plan_seconds) = timed(PLANS, || Plan::new(&Cpu::new(), a, PlanOptions::new()))?;
    let (x, work) = (operands.x.as_slice(), operands.describe::<Complex<f64>>(&plan, a.nnz()).1);
    let mut contenders =
        vec![Contender::new(Role::Ours, plan.decision().kernel(), |y| plan.spmv(x, y).unwrap())];
    for threads in thread_counts(bench) {
        for (optimise, setup) in [(true, "optimised"), (false, "plain")] {
            let matrix = bench.mkl.for_complex_spmv(a, threads, optimise)?;
            let name = format!("oneMKL, {setup}, threads: {threads}");
            contenders.push(Contender::peer(name, move |y| matrix.spmv(x, y)));
            let matrix = bench.aocl.for_complex_spmv(a, threads, optimise)?;
            let name = format!("AOCL-Sparse, {setup}, threads: {threads}");
            contenders.push(Contender::peer(name, move |y| matrix.spmv(x, y)).reading_y());
        }
    }
    let race = Race { nnz: a.nnz(), plan_seconds, work, contenders };
    race.run(bench, &operands.blank_y(), operands.checker(a, usize::MAX)?).map(Some)
}

/// A square file's triangle, with random values and a diagonal that outweighs them.
fn solve(bench: &Bench, whole: &Csr<f64>, is_lower: bool) -> Result<Option<Outcome>> {
    let size = whole.shape().rows();
    if size != whole.shape().cols() {
        return Ok(None);
    }
    let entries =
        whole.triplets().zip(random(whole.nnz())).map(|((row, col, _), value)| (row, col, value));
    let strict = entries.filter(|&(row, col, _)| row != col && (col < row) == is_lower);
    let diagonal = (0..size).map(|row| (row, row, 1.1 + whole.row(row).0.len() as f64));
    let a = &Coo::from_triplets(whole.shape(), strict.chain(diagonal))?.to_csr()?;
    let (wanted, mut b) = (random::<f64>(size), vec![0.0; size]);
    multiply(&Cpu::new(), a, Product::new(&wanted, &mut b))?;

    let options = if is_lower { TriangularOptions::lower() } else { TriangularOptions::upper() };
    let (plan, plan_seconds) = timed(PLANS, || TriangularPlan::new(&Cpu::new(), a, options))?;
    let serial = TriangularPlan::new(&Cpu::new().with_threads(1)?, a, options)?;
    let (b, triangle) = (b.as_slice(), Triangle { is_lower, is_unit: false });
    let ours = [(Role::Ours, &plan), (Role::Alternative, &serial)].map(|(role, plan)| {
        let name = if plan.decision().threads() > Some(1) { "levels" } else { "serial" };
        Contender::new(role, name, move |x| plan.solve(b, x).unwrap())
    });
    let mut contenders = Vec::from(ours);
    for threads in thread_counts(bench) {
        for (optimise, setup) in [(true, "optimised"), (false, "plain")] {
            let matrix = bench.mkl.for_solve(a, triangle, threads, optimise)?;
            let name = format!("oneMKL, {setup}, threads: {threads}");
            contenders
                .push(Contender::peer(name, move |x| matrix.solve(triangle, b, x)).reading_y());
        }
        let matrix = bench.aocl.for_solve(a, is_lower, threads)?;
        let name = format!("AOCL-Sparse, optimised, threads: {threads}");
        contenders.push(Contender::peer(name, move |x| matrix.solve(is_lower, b, x)));
    }
    let work = Work::new::<f64>(12 * a.nnz() + 8 * size, 8 * size, a.nnz(), 1);
    let is_right = |x: &[f64]| {
        ensure!(x.iter().zip(&wanted).all(|(x, own)| (x - own).abs() < 1e-12), "X is off");
        Ok(())
    };
    Race { nnz: a.nnz(), plan_seconds, work, contenders }
        .run(bench, &vec![f64::NAN; size], is_right)
        .map(Some)
}

/// The whole job, from the matrix to the solution, on each file whose IC(0) needs no shift.
fn conjugate_gradients(bench: &Bench, a: Csr<f64>) -> Result<Option<Outcome>> {
    let (a, size, cpu) = (&a, a.shape().rows(), &Cpu::new());
    let Ok((_, plan_seconds)) = timed(1, || Preconditioner::ic0(cpu, a, Shift::None)) else {
        return Ok(None);
    };
    let mut b = vec![0.0; size];
    multiply(cpu, a, Product::new(&random::<f64>(size), &mut b))?;
    let (b, steps) = (b.as_slice(), &[0, 0].map(Cell::new));
    let ours = Contender::new(Role::Ours, "ic0", |x| {
        let plan = Plan::new(cpu, a, PlanOptions::new()).unwrap();
        let m = Preconditioner::ic0(cpu, a, Shift::None).unwrap();
        steps[0].set(iterate(|x, y| plan.spmv(x, y).unwrap(), |r, z| m.solve(r, z).unwrap(), b, x));
    });
    let peers = thread_counts(bench).into_iter().map(|threads| {
        Contender::peer(format!("oneMKL, threads: {threads}"), move |x| {
            let (matrix, factors) =
                (bench.mkl.for_spmv(a, threads, true).unwrap(), bench.mkl.ilu0(a).unwrap());
            let [(l, lower), (u, upper)] = [true, false].map(|is_lower| {
                let triangle = Triangle { is_lower, is_unit: is_lower };
                (bench.mkl.for_solve(&factors, triangle, threads, true).unwrap(), triangle)
            });
            let mut between = vec![0.0; size];
            let precondition = |r: &[f64], z: &mut [f64]| {
                l.solve(lower, r, &mut between);
                u.solve(upper, &between, z);
            };
            steps[1].set(iterate(|x, y| matrix.spmv(x, y), precondition, b, x));
        })
    });
    let is_right = |x: &[f64]| {
        let mut residual = b.to_vec();
        multiply(cpu, a, Product::new(x, &mut residual).with_beta(-1.0))?;
        ensure!(
            dot(&residual, &residual) <= (1.1 * TOLERANCE).powi(2) * dot(b, b),
            "it did not converge"
        );
        Ok(())
    };
    let (work, contenders) =
        (Work::new::<f64>(12 * a.nnz(), 8 * size, a.nnz(), 1), peers.chain([ours]).collect());
    let mut outcome =
        Race { nnz: a.nnz(), plan_seconds, work, contenders }.run_rounds(bench, 2, b, is_right)?;
    outcome.ours.name += &format!(", {} steps", steps[0].get());
    outcome.peers[0].name += &format!(", {} steps", steps[1].get());
    Ok(Some(outcome))
}

/// Solves from zero, and gives the number of steps.
fn iterate(
    multiply: impl Fn(&[f64], &mut [f64]),
    mut precondition: impl FnMut(&[f64], &mut [f64]),
    b: &[f64],
    x: &mut [f64],
) -> usize {
    let (mut residual, mut direction, mut other) =
        (b.to_vec(), vec![0.0; b.len()], vec![0.0; b.len()]);
    let (goal, mut last) = (TOLERANCE.powi(2) * dot(b, b), 1.0);
    x.fill(0.0);
    let mut is_done = || {
        precondition(&residual, &mut other);
        let weighted = dot(&residual, &other);
        let turn = weighted / std::mem::replace(&mut last, weighted);
        direction.iter_mut().zip(&other).for_each(|(own, z)| *own = z + turn * *own);
        multiply(&direction, &mut other);
        let stride = weighted / dot(&direction, &other);
        x.iter_mut().zip(&direction).for_each(|(x, own)| *x += stride * own);
        residual.iter_mut().zip(&other).for_each(|(own, product)| *own -= stride * product);
        dot(&residual, &residual) <= goal
    };
    (1..MOST_STEPS).find(|_| is_done()).unwrap_or(MOST_STEPS)
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((left, left_rest), (right, right_rest)) = (left.as_chunks::<8>(), right.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (left, right) in left.iter().zip(right) {
        (0..8).for_each(|lane| sums[lane] += left[lane] * right[lane]);
    }
    left_rest.iter().zip(right_rest).map(|(left, right)| left * right).chain(sums).sum()
}
