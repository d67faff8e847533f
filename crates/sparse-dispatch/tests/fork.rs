//! The child of a fork multiplies, samples and plans, whatever its parent's threads were doing.

#![cfg(target_os = "linux")]

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sparse_dispatch::{Coo, Cpu, Csr, Plan, PlanOptions, Sample, Sampler};

/// Whether `check` passes in a child process, within ten seconds.
fn passes_in_a_child(check: impl FnOnce()) -> bool {
    let mut status = -1;
    // SAFETY: the child ends in `_exit`, or by its alarm.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(10);
            libc::_exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

fn doubling(size: usize) -> Csr<f32> {
    Coo::from_triplets((size, size), (0..size).map(|i| (i, i, 2.0))).unwrap().to_csr().unwrap()
}

fn plan(size: usize) -> Plan<f32> {
    let options = PlanOptions::new().expected_runs(1);
    Plan::new(&Cpu::new().with_threads(2).unwrap(), doubling(size), options).unwrap()
}

fn assert_doubles(plan: &Plan<f32>) {
    let size = plan.shape().rows();
    let mut y = vec![0.0; size];
    plan.spmv(&vec![3.0; size], &mut y).unwrap();
    assert!(y == vec![6.0; size]);
}

/// Forks while three threads repeat `work`, and has each child do it too.
fn fork_during(forks: usize, work: impl Fn() + Sync) {
    let is_done = AtomicBool::new(false);
    let failure = std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                while !is_done.load(Relaxed) {
                    work();
                }
            });
        }
        let failure = (0..forks).find(|_| !passes_in_a_child(&work));
        is_done.store(true, Relaxed);
        failure
    });
    assert_eq!(failure, None, "this child hung or was wrong");
}

/// The smaller the product, the more of its time goes to borrowing scratch.
#[test]
fn a_shared_plan_and_sampler_run_in_the_child() {
    let (plan, sampler) = (plan(1), Sampler::new(&Cpu::new(), doubling(1)).unwrap());
    fork_during(200, || {
        let mut y = [0.0];
        plan.spmv(&[3.0], &mut y).unwrap();
        assert_eq!(y, [6.0]);
        sampler.sample(Sample::new(&[3.0], &[5.0], &mut y)).unwrap();
        assert_eq!(y, [15.0]);
    });
}

/// Large enough for two threads.
const LARGE: usize = 20_000;

#[test]
fn the_child_plans_and_gets_workers_of_its_own() {
    let shared = plan(LARGE);
    fork_during(8, || {
        assert_doubles(&shared);
        assert_doubles(&plan(LARGE));
        assert!(std::fs::read_dir("/proc/self/task").unwrap().count() > 1);
    });
}

#[test]
fn the_child_of_a_rayon_thread_does_not_ask_its_lost_pool_for_help() {
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build().unwrap();
    assert!(pool.install(|| passes_in_a_child(|| {
        assert_doubles(&plan(LARGE));
        assert_eq!(std::fs::read_dir("/proc/self/task").unwrap().count(), 2);
    })));
}
