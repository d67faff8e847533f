//! Other crates' matrices, operands, solvers and threads.

mod dense;
mod matrices;
mod solver;
mod threads;
mod value_order;

use sparse_dispatch::{Coo, Cpu, Csr, Plan, PlanOptions};

/// ```text
/// 1 0 2 0
/// 0 0 0 0
/// 0 3 4 5
/// ```
const ENTRIES: [(usize, usize, f64); 5] =
    [(0, 0, 1.0), (0, 2, 2.0), (2, 1, 3.0), (2, 2, 4.0), (2, 3, 5.0)];

fn example() -> Csr<f64> {
    Coo::from_triplets((3, 4), ENTRIES).unwrap().to_csr().unwrap()
}

fn plan() -> Plan<f64> {
    Plan::new(&Cpu::new(), example(), PlanOptions::new()).unwrap()
}

/// An element of the example times the X that `x` describes.
fn expected(row: usize, col: usize, x: impl Fn(usize, usize) -> f64) -> f64 {
    ENTRIES.iter().filter(|entry| entry.0 == row).map(|&(_, k, value)| value * x(k, col)).sum()
}

fn numbered(row: usize, col: usize) -> f64 {
    (1 + row + 10 * col) as f64
}
