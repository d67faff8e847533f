//! Solves `A x = b` by conjugate gradients, with A's rows divided among MPI ranks.
//!
//!     cargo build --release -p sparse-mpi --features mpi --example distributed_cg
//!     mpiexec -n 2 target/release/examples/distributed_cg poisson3d:100
//!
//! The matrix is a file or a generator, and must be symmetric and positive definite. The solution is all ones.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use sparse_dispatch::{Cpu, PlanOptions};
use sparse_io::Source;
use sparse_mpi::mpi::traits::{Communicator, CommunicatorCollectives};
use sparse_mpi::mpi::{self, Threading};
use sparse_mpi::{DistributedPlan, agree, read_rows};

const TOLERANCE: f64 = 1e-8;
const MOST_STEPS: usize = 20_000;

fn main() -> ExitCode {
    // The plan may use threads, but only this one calls MPI.
    let (universe, _) = mpi::initialize_with_threading(Threading::Funneled).expect("it is new");
    let world = universe.world();
    let matrix = std::env::args().nth(1).filter(|word| !word.starts_with('-'));
    let outcome = solve(&world, matrix.as_deref().unwrap_or("poisson3d:16"));
    // Every rank has the same outcome, so one prints it.
    match (&outcome, world.rank()) {
        (Ok(report), 0) => println!("{report}"),
        (Err(error), 0) => eprintln!("error: {error}"),
        _ => {}
    }
    ExitCode::from(u8::from(outcome.is_err()))
}

fn solve(world: &impl Communicator, matrix: &str) -> Result<String, Box<dyn Error>> {
    let own = read_rows::<f64>(world, &agree(world, Source::new(matrix))?)?;
    let start = Instant::now();
    let mut a = DistributedPlan::new(world, &Cpu::new(), own.view(), PlanOptions::new())?;
    let len = a.rows().len();
    let (mut x, mut residual, mut product) = (vec![0.0; len], vec![0.0; len], vec![0.0; len]);
    a.spmv(&vec![1.0; len], &mut residual)?;

    let (mut direction, mut squares) = (residual.clone(), dot(world, &residual, &residual));
    let goal = TOLERANCE * TOLERANCE * squares;
    for steps in 0..MOST_STEPS {
        if squares <= goal {
            let (seconds, ranks) = (start.elapsed().as_secs_f64(), world.size());
            x.iter_mut().for_each(|x| *x -= 1.0);
            let error = (dot(world, &x, &x) / a.shape().rows() as f64).sqrt();
            return Ok(format!(
                "{matrix} on {ranks} ranks: {steps} steps in {seconds:.3} s, with an RMS error of \
                 {error:.1e}\nrank 0 receives {} bytes a step, and runs {}",
                a.traffic().received_bytes,
                a.decision()
            ));
        }
        a.spmv(&direction, &mut product)?;
        let length = squares / dot(world, &direction, &product);
        x.iter_mut().zip(&direction).for_each(|(x, direction)| *x += length * direction);
        residual.iter_mut().zip(&product).for_each(|(own, product)| *own -= length * product);
        let before = std::mem::replace(&mut squares, dot(world, &residual, &residual));
        let kept = squares / before;
        direction
            .iter_mut()
            .zip(&residual)
            .for_each(|(own, residual)| *own = residual + kept * *own);
    }
    Err(format!("{MOST_STEPS} steps did not solve it; is it symmetric and positive definite?")
        .into())
}

/// Adds the ranks' sums in their order, so that all get the same bits on every run.
fn dot(world: &impl Communicator, a: &[f64], b: &[f64]) -> f64 {
    let own: f64 = a.iter().zip(b).map(|(a, b)| a * b).sum();
    let mut all = vec![0.0; world.size() as usize];
    world.all_gather_into(&own, &mut all[..]);
    all.iter().sum()
}
