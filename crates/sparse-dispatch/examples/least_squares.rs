//! Fits a tall system by faer's LSMR, which multiplies by A and by its transpose in each step: first
//! through a plan, and then through faer's own matrix.
//!
//! ```sh
//! cargo run --release -p sparse-dispatch --features faer --example least_squares -- 200000
//! ```

use std::error::Error;
use std::time::Instant;

use faer::dyn_stack::{MemBuffer, MemStack};
use faer::matrix_free::lsmr::{LsmrParams, lsmr, lsmr_scratch};
use faer::matrix_free::{BiLinOp, IdentityPrecond};
use faer::sparse::SparseColMat;
use faer::{Mat, Par};
use sparse_dispatch::{Coo, Cpu, FromCsr, Plan, PlanOptions, Product, multiply};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const ENTRIES_A_ROW: usize = 20;
const MAX_STEPS: usize = 2000;

/// The solution, and how many steps it took.
fn solve(a: impl BiLinOp<f64> + Copy, b: &Mat<f64>) -> Result<(Mat<f64>, usize)> {
    let (mut x, identity) = (Mat::zeros(a.ncols(), 1), IdentityPrecond { dim: a.ncols() });
    let params = LsmrParams { rel_tolerance: 1e-10, max_iters: MAX_STEPS, ..LsmrParams::default() };
    // faer 0.24 asks for less than its solver takes, by up to two solutions.
    let lacking = faer::linalg::temp_mat_scratch::<f64>(a.ncols(), 2);
    let mut memory = MemBuffer::new(lsmr_scratch(identity, a, 1, Par::Seq).and(lacking));
    let outcome = lsmr(
        x.as_mut(),
        identity,
        a,
        b.as_ref(),
        params,
        |_| {},
        Par::Seq,
        MemStack::new(&mut memory),
    );
    Ok((x, outcome.map_err(|error| format!("{error:?}"))?.iter_count))
}

fn main() -> Result<()> {
    // `cargo test` hands its own options to an example.
    let rows = std::env::args()
        .nth(1)
        .filter(|rows| !rows.starts_with('-'))
        .map_or(Ok(300), |rows| rows.parse())?;
    let (cols, mut random) = (rows / 10 + 1, fastrand::Rng::with_seed(1));
    // Some features are far more common than others, as words are.
    let mut list = Coo::empty((rows, cols))?;
    for row in (0..rows * ENTRIES_A_ROW).map(|entry| entry / ENTRIES_A_ROW) {
        list.push(row, (random.f64().powi(2) * cols as f64) as usize, random.f64() - 0.5)?;
    }
    let a = SparseColMat::<u32, f64>::from_csr(&list.to_csr()?)?;
    let (wanted, mut b) = (Mat::from_fn(cols, 1, |row, _| (row as f64).sin()), Mat::zeros(rows, 1));
    multiply(&Cpu::new(), &a, Product::new(&wanted, &mut b))?;

    let start = Instant::now();
    let plan = Plan::new(
        &Cpu::new(),
        &a,
        PlanOptions::new().expected_runs(100).expected_transposed_runs(100),
    )?;
    let (ours, steps) = solve(&plan, &b)?;
    let (our_time, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let (theirs, _) = solve(a.as_ref(), &b)?;
    let their_time = start.elapsed().as_secs_f64();

    assert!([ours, theirs].iter().all(|x| (x - &wanted).norm_l2() < 1e-4 * wanted.norm_l2()));
    println!("{rows} x {cols}, in {steps} steps");
    println!("{our_time:.3} s, and {their_time:.3} s on faer: {:.2}x", their_time / our_time);
    Ok(())
}
