//! Times a whole solve, planning included, beside the same loop on sprs.
//!
//! sprs's product sums through memory, which is slow on long rows. So a plain serial loop over its
//! arrays is timed too.
//!
//! ```sh
//! cargo run --release -p sparse-dispatch --features sprs --example solve_speed -- MATRIX...
//! ```

mod solver;

use std::convert::Infallible;
use std::error::Error;
use std::time::{Duration, Instant};

use sparse_dispatch::{Cpu, Csr, Plan, PlanOptions};
use sparse_io::Source;
use sprs::{CsMatI, prod};

const TOLERANCE: f64 = 1e-8;
const MAX_STEPS: usize = 20_000;
/// The sides take turns until this has passed, or they have had `MAX_ROUNDS` each.
const TIME_PER_MATRIX: Duration = Duration::from_secs(2);
const MAX_ROUNDS: usize = 9;

type Result<T> = std::result::Result<T, Box<dyn Error>>;
type Solution = Option<(Vec<f64>, usize)>;
/// With 32-bit indices, which take the least bandwidth.
type Theirs = CsMatI<f64, u32>;

fn main() -> Result<()> {
    let mut speed_ups = Vec::new();
    for argument in std::env::args_os().skip(1) {
        print!("{}: ", argument.display());
        speed_ups.extend(compare(Source::new(&argument)?.read_csr()?)?);
    }
    if speed_ups.is_empty() {
        return Err("name a symmetric positive definite matrix, such as poisson3d:64".into());
    }
    let mean = speed_ups.iter().map(|ratio| ratio.ln()).sum::<f64>() / speed_ups.len() as f64;
    println!("geometric mean of {}: {:.2}x sprs", speed_ups.len(), mean.exp());
    Ok(())
}

/// The speed-up, if the loop converges.
fn compare(a: Csr<f64>) -> Result<Option<f64>> {
    if a != a.transposed()? {
        println!("not symmetric");
        return Ok(None);
    }
    let size = a.shape().rows();
    let (offsets, columns, values) = a.into_parts();
    let a = Theirs::new((size, size), offsets, columns, values);
    let wanted: Vec<_> = (0..size).map(|row| 1.0 + (row % 7) as f64 / 8.0).collect();
    let b = product(&a, &wanted);

    let (start, mut seconds, mut steps) = (Instant::now(), [const { Vec::new() }; 3], [0; 3]);
    while start.elapsed() < TIME_PER_MATRIX && seconds[0].len() < MAX_ROUNDS {
        for (side, solve) in [ours, theirs, plain].into_iter().enumerate() {
            let start = Instant::now();
            let Some((x, taken)) = solve(&a, &b)? else {
                println!("does not converge");
                return Ok(None);
            };
            seconds[side].push(start.elapsed().as_secs_f64());
            steps[side] = taken;
            check(&product(&a, &x), &b)?;
        }
    }
    let [ours, theirs, plain] = seconds.map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        1e3 * seconds[seconds.len() / 2]
    });
    let (over_sprs, over_plain) = (theirs / ours, plain / ours);
    println!("{ours:.1} ms, {over_sprs:.2}x sprs, {over_plain:.2}x a plain loop; steps {steps:?}");
    Ok(Some(over_sprs))
}

/// It starts from sprs's matrix too, so the copy is timed with the planning.
fn ours(a: &Theirs, b: &[f64]) -> Result<Solution> {
    let plan = Plan::new(&Cpu::new(), a, PlanOptions::new())?;
    Ok(solver::solve(|x, y| plan.spmv(x, y), b, TOLERANCE, MAX_STEPS)?)
}

fn theirs(a: &Theirs, b: &[f64]) -> Result<Solution> {
    let multiply = |x: &[f64], y: &mut [f64]| {
        y.fill(0.0);
        prod::mul_acc_mat_vec_csr(a.view(), x, y);
        Ok::<_, Infallible>(())
    };
    Ok(solver::solve(multiply, b, TOLERANCE, MAX_STEPS)?)
}

fn plain(a: &Theirs, b: &[f64]) -> Result<Solution> {
    let multiply = |x: &[f64], y: &mut [f64]| {
        for (y, row) in y.iter_mut().zip(a.outer_iterator()) {
            *y = row.iter().map(|(col, value)| value * x[col]).sum();
        }
        Ok::<_, Infallible>(())
    };
    Ok(solver::solve(multiply, b, TOLERANCE, MAX_STEPS)?)
}

fn product(a: &Theirs, x: &[f64]) -> Vec<f64> {
    let mut y = vec![0.0; a.rows()];
    prod::mul_acc_mat_vec_csr(a.view(), x, &mut y);
    y
}

/// The loop's own residual drifts from the true one, so that gets some slack.
fn check(found: &[f64], b: &[f64]) -> Result<()> {
    let error: f64 = found.iter().zip(b).map(|(found, b)| (found - b).powi(2)).sum();
    let relative = (error / b.iter().map(|b| b * b).sum::<f64>()).sqrt();
    if relative <= 2.0 * TOLERANCE { Ok(()) } else { Err(format!("off by {relative:e}").into()) }
}
