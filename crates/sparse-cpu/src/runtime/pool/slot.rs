//! How a caller lends a job on its own stack to other threads, and how a sleeping one hears of it.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::sync::{AtomicBool, AtomicU64, Thread, UnsafeCell, fence, park, pause};

#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub threads: usize,
    pub tasks: usize,
    pub task: &'a (dyn Fn(usize) + Sync),
}

/// Holds a job while its caller works on it. Workers poll it, and join the job.
///
/// A worker that tries to join while it is closed owes nothing, as opening it starts the count anew.
/// So between jobs there is no worker to wait for, which a fork could lose.
#[repr(align(128))]
pub(super) struct JobSlot {
    /// From the low bits up: how many workers have joined, the `OPEN` bit, and the job's number.
    pub state: AtomicU64,
    /// How many of those who joined have left.
    pub left: AtomicU64,
    pub job: UnsafeCell<Option<Job<'static>>>,
    pub panicked: AtomicBool,
}

const OPEN: u64 = 1 << 16;
const JOINED: u64 = OPEN - 1;
const ONE_JOB: u64 = OPEN << 1;

// SAFETY: `job` is written only by the one caller that `share` allows, before it opens the slot, and
// read only by those who joined while it was open. That caller waits for them.
unsafe impl Sync for JobSlot {}

impl JobSlot {
    /// Keeps `job` open to workers while `work` runs, and then waits for those who joined.
    ///
    /// # Safety
    /// No other call of this function on this slot is in progress.
    pub unsafe fn share(&self, job: Job<'_>, work: impl FnOnce()) {
        self.panicked.store(false, Relaxed);
        self.left.store(0, Relaxed);
        // SAFETY: our caller rules out other writers, and the last `CloseGuard` saw each worker leave.
        // The next does so before this function ends, so none uses the job past its real lifetime.
        self.job.with_mut(|to| unsafe {
            *to = Some(std::mem::transmute::<Job<'_>, Job<'static>>(job))
        });
        let number = self.state.load(Relaxed) / ONE_JOB + 1;
        self.state.swap(number.wrapping_mul(ONE_JOB) | OPEN, Release);
        // With the fence in `sleep`: either `wake` sees that the worker sleeps, or it sees this job.
        fence(SeqCst);
        let guard = CloseGuard(self);
        work();
        drop(guard);
        assert!(!self.panicked.load(Relaxed), "a kernel panicked on a worker thread");
    }

    /// Gives `work` the open job, if any, and how many joined it earlier. Returns the job's number.
    pub fn join(&self, work: impl FnOnce(Job<'_>, usize)) -> u64 {
        let state = self.state.fetch_add(1, Acquire);
        if state & OPEN != 0 {
            let run = || {
                // SAFETY: we joined while the slot was open, so its `CloseGuard` waits for us.
                let job = self.job.with(|job| unsafe { *job });
                work(job.expect("an open slot has a job"), (state & JOINED) as usize);
            };
            if catch_unwind(AssertUnwindSafe(run)).is_err() {
                self.panicked.store(true, Relaxed);
            }
            self.left.fetch_add(1, Release);
        }
        state / ONE_JOB
    }

    /// Whether it is open, with another job than the one of this number. Jobs count from 1.
    pub fn has_job_after(&self, last_job: u64) -> bool {
        let state = self.state.load(Relaxed);
        state & OPEN != 0 && state / ONE_JOB != last_job
    }

    /// Parks this thread, unless there is a new job. `is_asleep` is the thread's own.
    pub fn sleep(&self, is_asleep: &AtomicBool, last_job: u64) {
        is_asleep.store(true, Relaxed);
        fence(SeqCst);
        if !self.has_job_after(last_job) {
            park();
        }
        is_asleep.store(false, Relaxed);
    }
}

/// Tells a worker of the job that this thread is sharing.
pub(super) fn wake(worker: &Thread, is_asleep: &AtomicBool) {
    if is_asleep.load(Relaxed) {
        worker.unpark();
    }
}

/// Closes the slot and waits for the workers to leave, also when the caller's own task panics.
struct CloseGuard<'a>(&'a JobSlot);

impl Drop for CloseGuard<'_> {
    fn drop(&mut self) {
        let (joined, mut turns) = (self.0.state.fetch_and(!OPEN, Relaxed) & JOINED, 0);
        while self.0.left.load(Acquire) != joined {
            pause(&mut turns);
        }
    }
}
