//! Steps the heat equation on a plate whose conductivity follows its temperature. Each step assembles
//! the finite elements anew, and solves by conjugate gradients. The same program then runs on sprs.
//!
//! ```sh
//! cargo run --release -p sparse-dispatch --features sprs --example heat -- 300
//! ```

#[path = "conjugate_gradients/solver.rs"]
mod solver;

use std::error::Error;
use std::time::Instant;

use sparse_dispatch::{Coo, Cpu, Plan, PlanOptions};
use sprs::{CsMatI, TriMatI};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const STEPS: usize = 40;
const TIME_STEP: f64 = 4.0;
/// Six times the stiffness of a unit square, between corners that differ in no, one or both directions.
const STIFFNESS: [f64; 4] = [4.0, -1.0, -1.0, -2.0];

/// A matrix that takes a value for each of its listed entries, and multiplies.
trait Operator: Sized {
    fn new(size: usize, entries: &[(usize, usize)]) -> Result<Self>;
    fn assemble(&mut self, values: &[f64]) -> Result<()>;
    fn apply(&self, x: &[f64], y: &mut [f64]) -> Result<()>;
}

impl Operator for Plan<f64> {
    fn new(size: usize, entries: &[(usize, usize)]) -> Result<Self> {
        let list = Coo::from_triplets((size, size), entries.iter().map(|&(row, col)| (row, col, 0.0)))?;
        Ok(Plan::new(&Cpu::new(), list, PlanOptions::new().changing_values(true))?)
    }

    fn assemble(&mut self, values: &[f64]) -> Result<()> {
        Ok(self.set_values(values)?)
    }

    fn apply(&self, x: &[f64], y: &mut [f64]) -> Result<()> {
        Ok(self.spmv(x, y)?)
    }
}

/// With each listed entry's place found once, so that it too assembles in place.
struct Sprs(CsMatI<f64, u32>, Vec<u32>);

impl Operator for Sprs {
    fn new(size: usize, entries: &[(usize, usize)]) -> Result<Self> {
        let mut list = TriMatI::<f64, u32>::with_capacity((size, size), entries.len());
        entries.iter().for_each(|&(row, col)| list.add_triplet(row, col, 0.0));
        let a: CsMatI<f64, u32> = list.to_csr();
        let places = entries.iter().map(|&(row, col)| Some(a.nnz_index(row, col)?.0 as u32));
        let places = places.collect::<Option<_>>().ok_or("sprs dropped an entry")?;
        Ok(Self(a, places))
    }

    fn assemble(&mut self, values: &[f64]) -> Result<()> {
        let sums = self.0.data_mut();
        sums.fill(0.0);
        self.1.iter().zip(values).for_each(|(&place, value)| sums[place as usize] += value);
        Ok(())
    }

    fn apply(&self, x: &[f64], y: &mut [f64]) -> Result<()> {
        y.fill(0.0);
        sprs::prod::mul_acc_mat_vec_csr(self.0.view(), x, y);
        Ok(())
    }
}

/// The last temperatures, and how many products they took.
fn simulate<A: Operator>(side: usize) -> Result<(Vec<f64>, usize)> {
    let corners = |node: usize| [node, node + 1, node + side, node + side + 1];
    let elements: Vec<_> = (0..side * (side - 1)).filter(|node| node % side < side - 1).map(corners).collect();
    let pairs = |&nodes: &[usize; 4]| nodes.into_iter().flat_map(move |row| nodes.map(|col| (row, col)));
    let entries: Vec<_> = elements.iter().flat_map(pairs).collect();
    let mut masses = vec![0.0; side * side];
    elements.as_flattened().iter().for_each(|&node| masses[node] += 0.25);

    let (mut a, mut values, mut products) = (A::new(side * side, &entries)?, vec![0.0; entries.len()], 0);
    let mut heat: Vec<_> = (0..side * side).map(|node| f64::from(node % side < side / 3)).collect();
    for _ in 0..STEPS {
        for (nodes, values) in elements.iter().zip(values.as_chunks_mut::<16>().0) {
            let conductivity = 1.0 + nodes.map(|node| heat[node]).iter().sum::<f64>() / 4.0;
            *values = std::array::from_fn(|pair| {
                let apart = (pair / 4) ^ (pair % 4);
                TIME_STEP * conductivity * STIFFNESS[apart] / 6.0 + if apart == 0 { 0.25 } else { 0.0 }
            });
        }
        a.assemble(&values)?;
        let b: Vec<_> = heat.iter().zip(&masses).map(|(heat, mass)| heat * mass).collect();
        let (next, steps) = solver::solve(|x, y| a.apply(x, y), &b, 1e-9, 1000)?.ok_or("no convergence")?;
        (heat, products) = (next, products + steps);
    }
    Ok((heat, products))
}

fn main() -> Result<()> {
    // `cargo test` hands its own options to an example.
    let side = std::env::args().nth(1).filter(|side| !side.starts_with('-')).map_or(Ok(12), |side| side.parse())?;
    if side < 2 {
        return Err("the plate needs at least 2 nodes a side".into());
    }
    let start = Instant::now();
    let (ours, products) = simulate::<Plan<f64>>(side)?;
    let (our_time, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let (theirs, _) = simulate::<Sprs>(side)?;
    let their_time = start.elapsed().as_secs_f64();

    assert!(ours.iter().zip(&theirs).all(|(ours, theirs)| (ours - theirs).abs() < 1e-6));
    println!("{} nodes, {STEPS} assemblies and {products} products", side * side);
    println!("{our_time:.3} s, and {their_time:.3} s on sprs: {:.2}x", their_time / our_time);
    Ok(())
}
