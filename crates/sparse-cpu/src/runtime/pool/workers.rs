//! The library's own threads, which help one caller at a time.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Mutex, TryLockError};
use std::time::{Duration, Instant};

use super::MAX_THREADS;
use super::slot::{Job, JobSlot, wake};
use super::sync::{empty_slot, pause};
use super::threads::Threads;

/// Long enough to bridge the vector updates between a solver's products.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(300);

/// One thread's state, on cache lines of its own. Worker 0 is the caller.
#[repr(align(128))]
struct Worker {
    next_task: AtomicUsize,
    is_asleep: AtomicBool,
}

struct Pool {
    slot: JobSlot,
    workers: [Worker; MAX_THREADS],
    /// Those of workers 1 and up. Holding this lock is the right to share a job.
    threads: UnsafeCell<Mutex<Threads>>,
}

// SAFETY: the cell is written only in the child of a fork, while it has one thread.
unsafe impl Sync for Pool {}

static POOL: Pool = Pool {
    slot: empty_slot(),
    workers: [const { Worker { next_task: AtomicUsize::new(0), is_asleep: AtomicBool::new(false) } };
        MAX_THREADS],
    threads: UnsafeCell::new(Mutex::new(Threads::new())),
};

/// Runs the job with the workers' help, or alone if they are helping another.
pub(super) fn run(job: Job<'_>) {
    // SAFETY: the cell is written only at a fork, when no call that borrowed it survives.
    let mut threads = match (job.threads > 1).then(|| unsafe { &*POOL.threads.get() }.try_lock()) {
        Some(Ok(threads)) => threads,
        // The list is valid at every step, so a task's panic leaves nothing to repair.
        Some(Err(TryLockError::Poisoned(lock))) => lock.into_inner(),
        Some(Err(TryLockError::WouldBlock)) | None => return (0..job.tasks).for_each(job.task),
    };
    // If the system has too few threads to give, the others claim the missing ones' tasks.
    threads.grow_to(job.threads - 1, |builder, worker| builder.spawn(move || serve(worker)));
    for worker in 0..job.threads {
        POOL.workers[worker].next_task.store(first_task(job, worker), Relaxed);
    }
    let lead = || {
        for (thread, worker) in threads.started.iter().zip(&POOL.workers[1..job.threads]) {
            wake(thread, &worker.is_asleep);
        }
        work(0, job);
    };
    // SAFETY: only the holder of the lock shares a job through this slot.
    unsafe { POOL.slot.share(job, lead) };
}

/// Drops a job and the threads that a fork has cut off.
///
/// # Safety
/// This is the only thread, and it is not in a call of [`run`].
#[cfg(target_os = "linux")]
pub(super) unsafe fn forget() {
    POOL.slot.state.store(0, Relaxed);
    // SAFETY: nothing borrows the cell. The old list may be half changed, so it is not dropped.
    unsafe { POOL.threads.get().write(Mutex::new(Threads::new())) };
}

fn first_task(job: Job<'_>, worker: usize) -> usize {
    worker * job.tasks / job.threads
}

/// Runs the worker's own tasks, whose data its cache still holds, and then helps the others.
fn work(worker: usize, job: Job<'_>) {
    for owner in (worker..job.threads).chain(0..worker) {
        let (next, end) = (&POOL.workers[owner].next_task, first_task(job, owner + 1));
        while next.load(Relaxed) < end {
            let index = next.fetch_add(1, Relaxed);
            if index < end {
                (job.task)(index);
            }
        }
    }
}

fn serve(worker: usize) {
    let (mut last_job, mut idle_since, mut turns) = (0, Instant::now(), 0);
    loop {
        if idle_since.elapsed() > SPIN_BEFORE_SLEEP {
            POOL.slot.sleep(&POOL.workers[worker].is_asleep, last_job);
            idle_since = Instant::now();
        }
        if !POOL.slot.has_job_after(last_job) {
            pause(&mut turns);
            continue;
        }
        let mut was_needed = false;
        last_job = POOL.slot.join(|job, _| {
            was_needed = worker < job.threads;
            if was_needed {
                work(worker, job);
            }
        });
        if was_needed {
            idle_since = Instant::now();
        }
    }
}
