//! The protocol in `slot.rs`, compiled again on loom's types and run in every order that they allow.

#[allow(clippy::duplicate_mod, dead_code)]
#[path = "slot.rs"]
mod slot;

mod sync {
    pub use loom::cell::UnsafeCell;
    pub use loom::sync::atomic::{AtomicBool, AtomicU64, fence};
    pub use loom::thread::{Thread, park};

    pub fn pause(_: &mut u32) {
        loom::thread::yield_now();
    }
}

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread;

use self::slot::{Job, JobSlot, wake};
use self::sync::{AtomicBool, AtomicU64, UnsafeCell};

fn empty_slot() -> Arc<JobSlot> {
    let (state, left, job) = (AtomicU64::new(0), AtomicU64::new(0), UnsafeCell::new(None));
    Arc::new(JobSlot { state, left, job, panicked: AtomicBool::new(false) })
}

/// Plain memory, on which loom reports any two accesses that the protocol does not order.
struct Output(UnsafeCell<u32>);

// SAFETY: that is what the model checks.
unsafe impl Sync for Output {}

impl Output {
    fn add_one(&self) -> u32 {
        // SAFETY: as above.
        self.0.with_mut(|count| unsafe { count.replace(*count + 1) + 1 })
    }
}

/// Shares a job of two tasks, which whoever comes first claims.
fn run_job(slot: &JobSlot) {
    let (outputs, next) = ([0, 0].map(|zero| Output(UnsafeCell::new(zero))), AtomicU64::new(0));
    let claim_one = |_| _ = outputs.get(next.fetch_add(1, Relaxed) as usize).map(Output::add_one);
    // SAFETY: only the model's main thread shares jobs.
    unsafe {
        slot.share(Job { threads: 2, tasks: 2, task: &claim_one }, || (0..2).for_each(claim_one))
    };
    assert_eq!(outputs.each_ref().map(Output::add_one), [2, 2]);
}

fn check(scenario: impl Fn() + Send + Sync + 'static) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(scenario);
}

/// Workers come at any time, also between two jobs and after the last.
#[test]
fn each_task_runs_once_and_ends_before_the_call_returns() {
    for (workers, visits) in [(1, 2), (2, 1)] {
        check(move || {
            let slot = empty_slot();
            let start = |_| {
                let slot = Arc::clone(&slot);
                thread::spawn(move || {
                    (0..visits).for_each(|_| _ = slot.join(|job, _| (job.task)(0)))
                })
            };
            let workers: Vec<_> = (0..workers).map(start).collect();
            (0..2).for_each(|_| run_job(&slot));
            workers.into_iter().for_each(|worker| worker.join().unwrap());
        });
    }
}

/// The caller keeps the job open until the worker has come, so a lost wake-up is a deadlock.
#[test]
fn a_worker_that_falls_asleep_is_woken() {
    check(|| {
        let (slot, is_asleep) = (empty_slot(), Arc::new(AtomicBool::new(false)));
        let worker = thread::spawn({
            let (slot, is_asleep) = (Arc::clone(&slot), Arc::clone(&is_asleep));
            move || slot.sleep(&is_asleep, 0)
        });
        let lead = || {
            wake(worker.thread(), &is_asleep);
            worker.join().unwrap();
        };
        // SAFETY: only the model's main thread shares jobs.
        unsafe { slot.share(Job { threads: 2, tasks: 0, task: &|_| {} }, lead) };
    });
}
