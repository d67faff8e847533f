//! Plans made and run inside the caller's rayon pool, under the caller's locks.

use std::sync::{Mutex, OnceLock};

use rayon::prelude::*;
use sparse_dispatch::{Coo, Cpu, Plan, PlanOptions, Product};

/// Large enough to be shared among threads.
const SIZE: usize = 20_000;

fn shift() -> Plan<f64> {
    let matrix = Coo::from_triplets((SIZE, SIZE), (0..SIZE).map(|i| (i, (i + 1) % SIZE, 2.0)));
    let cpu = Cpu::new().with_threads(4).unwrap();
    Plan::new(&cpu, matrix.unwrap(), PlanOptions::new()).unwrap()
}

#[test]
fn parallel_jobs_may_share_a_lazy_plan_and_a_locked_workspace() {
    let shared = OnceLock::new();
    let job = |job: usize| {
        let (plan, workspace) = shared.get_or_init(|| {
            let plan = shift();
            let workspace = Mutex::new(plan.workspace(1).unwrap());
            (plan, workspace)
        });
        let x: Vec<_> = (0..SIZE).map(|i| (i + job) as f64).collect();
        let mut y = vec![f64::NAN; SIZE];
        plan.multiply_with(Product::new(&x, &mut y), &mut workspace.lock().unwrap()).unwrap();
        assert!((0..SIZE).all(|i| y[i] == 2.0 * x[(i + 1) % SIZE]));
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    pool.install(|| (0..32).into_par_iter().for_each(job));
}
