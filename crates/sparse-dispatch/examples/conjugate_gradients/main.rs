//! Solves Poisson's equation on a square grid by conjugate gradients.

mod solver;

use sparse_dispatch::{Coo, Cpu, Plan, PlanOptions, Result};

const SIDE: usize = 50;
const SIZE: usize = SIDE * SIDE;

fn main() -> Result<()> {
    let across = (0..SIZE).filter(|node| node % SIDE > 0).map(|node| (node, node - 1));
    let down = (SIDE..SIZE).map(|node| (node, node - SIDE));
    let edges = across.chain(down).flat_map(|(from, to)| [(from, to, -1.0), (to, from, -1.0)]);
    let a = Coo::from_triplets((SIZE, SIZE), edges.chain((0..SIZE).map(|node| (node, node, 4.0))))?;

    let wanted: Vec<_> = (0..SIZE).map(|node| (node as f64).sin()).collect();
    let mut b = vec![0.0; SIZE];
    a.triplets().for_each(|(row, col, value)| b[row] += value * wanted[col]);

    let plan = Plan::new(&Cpu::new(), a, PlanOptions::new().expected_runs(200))?;
    let solution = solver::solve(|x, y| plan.spmv(x, y), &b, 1e-10, 1000)?;
    let (x, steps) = solution.expect("the matrix is positive definite");

    println!("{steps} steps on {}", plan.decision());
    assert!(x.iter().zip(&wanted).all(|(found, wanted)| (found - wanted).abs() < 1e-7));
    Ok(())
}
