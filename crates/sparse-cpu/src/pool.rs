//! The threads that kernels run on.
//!
//! A product often takes 20 µs, about what it costs to wake a sleeping thread. So workers spin
//! briefly after a job before they sleep, and the caller works too. Tasks are claimed rather than
//! assigned, so a worker that is asleep, busy or missing delays nothing.

use std::cell::UnsafeCell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Mutex, TryLockError};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use rayon::prelude::*;

pub(crate) const MAX_THREADS: usize = 1024;

/// Long enough to bridge the vector updates between a solver's products.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(300);

/// Calls `task` once with each index below `tasks`, on at most `threads` threads.
pub(crate) fn run(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    let threads = threads.min(tasks);
    if threads <= 1 {
        return (0..tasks).for_each(task);
    }
    if rayon::current_thread_index().is_some() {
        return run_in_callers_pool(threads, tasks, task);
    }
    match POOL.workers.try_lock() {
        Ok(mut workers) => POOL.lead(&mut workers, Job { threads, tasks, task }),
        // The list is valid at every step, so a task's panic leaves nothing to repair.
        Err(TryLockError::Poisoned(lock)) => {
            POOL.lead(&mut lock.into_inner(), Job { threads, tasks, task });
        }
        // Another call has the cores, and more threads would only compete with it.
        Err(TryLockError::WouldBlock) => (0..tasks).for_each(task),
    }
}

/// The results of `task` for each index below `tasks`.
pub(crate) fn map<R: Send>(
    threads: usize,
    tasks: usize,
    task: impl Fn(usize) -> R + Sync,
) -> Vec<R> {
    let results: Vec<_> = (0..tasks).map(|_| Mutex::new(None)).collect();
    run(threads, tasks, &|index| {
        *results[index].lock().expect("one task takes each lock") = Some(task(index));
    });
    let take = |result: Mutex<Option<R>>| result.into_inner().ok().flatten();
    results.into_iter().map(|result| take(result).expect("every task ran")).collect()
}

fn run_in_callers_pool(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    let next = AtomicUsize::new(0);
    (0..threads).into_par_iter().for_each(|_| {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Relaxed));
        claims.take_while(|&index| index < tasks).for_each(task);
    });
}

#[derive(Clone, Copy)]
struct Job<'a> {
    threads: usize,
    tasks: usize,
    task: &'a (dyn Fn(usize) + Sync),
}

impl Job<'_> {
    fn first_task(&self, seat: usize) -> usize {
        seat * self.tasks / self.threads
    }
}

/// One thread's state, on cache lines of its own. Seat 0 is the caller's.
#[repr(align(128))]
struct Seat {
    next_task: AtomicUsize,
    asleep: AtomicBool,
}

/// What workers poll. `gate` counts the workers inside the job, then has the `OPEN` bit, then
/// counts jobs.
#[repr(align(128))]
struct Door {
    gate: AtomicU64,
    job: UnsafeCell<Option<Job<'static>>>,
    panicked: AtomicBool,
}

const OPEN: u64 = 1 << 16;
const INSIDE: u64 = OPEN - 1;
const ONE_JOB: u64 = OPEN << 1;

// SAFETY: `job` is written only by the holder of `Pool::workers` while the gate is closed and
// empty, and read only by workers who entered while it was open.
unsafe impl Sync for Door {}

struct Pool {
    door: Door,
    seats: [Seat; MAX_THREADS],
    /// The threads of seats 1 and up. Holding this lock is the right to open the door.
    workers: Mutex<Vec<Thread>>,
}

static POOL: Pool = Pool {
    door: Door {
        gate: AtomicU64::new(0),
        job: UnsafeCell::new(None),
        panicked: AtomicBool::new(false),
    },
    seats: [const { Seat { next_task: AtomicUsize::new(0), asleep: AtomicBool::new(false) } };
        MAX_THREADS],
    workers: Mutex::new(Vec::new()),
};

/// Closes the door and waits for the workers to leave, also when the caller's own task panics.
struct Closer<'a>(&'a Door);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        self.0.gate.fetch_and(!OPEN, Relaxed);
        let mut backoff = Backoff::default();
        while self.0.gate.load(Acquire) & INSIDE != 0 {
            backoff.pause();
        }
    }
}

impl Pool {
    fn lead(&'static self, workers: &mut Vec<Thread>, job: Job<'_>) {
        self.hire(workers, job.threads - 1);
        for seat in 0..job.threads {
            self.seats[seat].next_task.store(job.first_task(seat), Relaxed);
        }
        self.door.panicked.store(false, Relaxed);
        // SAFETY: we hold `workers`, and the last `Closer` emptied the gate. The next one does so
        // again before this function ends, so no worker uses the job past its real lifetime.
        unsafe { *self.door.job.get() = Some(std::mem::transmute::<Job<'_>, Job<'static>>(job)) };
        self.door.gate.fetch_add(ONE_JOB | OPEN, SeqCst);
        let closer = Closer(&self.door);
        for (worker, seat) in workers.iter().zip(&self.seats[1..job.threads]) {
            if seat.asleep.load(SeqCst) {
                worker.unpark();
            }
        }
        self.work(0, job);
        drop(closer);
        assert!(!self.door.panicked.load(Relaxed), "a kernel panicked on a worker thread");
    }

    fn hire(&'static self, workers: &mut Vec<Thread>, wanted: usize) {
        while workers.len() < wanted {
            let seat = workers.len() + 1;
            let builder = thread::Builder::new().name(format!("sparse-{seat}"));
            // If the system has no more threads to give, the others claim this seat's tasks.
            let Ok(handle) = builder.spawn(move || self.serve(seat)) else { return };
            workers.push(handle.thread().clone());
        }
    }

    /// Runs the seat's own tasks, whose data its cache still holds, and then helps the others.
    fn work(&self, seat: usize, job: Job<'_>) {
        for owner in (seat..job.threads).chain(0..seat) {
            let (next, end) = (&self.seats[owner].next_task, job.first_task(owner + 1));
            while next.load(Relaxed) < end {
                let index = next.fetch_add(1, Relaxed);
                if index < end {
                    (job.task)(index);
                }
            }
        }
    }

    fn serve(&self, seat: usize) {
        let mut last_job = 0;
        let mut idle_since = Instant::now();
        loop {
            self.await_job(seat, last_job, idle_since);
            let gate = self.door.gate.fetch_add(1, Acquire);
            last_job = gate / ONE_JOB;
            // SAFETY: we entered while the gate was open, so the leader's `Closer` waits for us.
            let job = if gate & OPEN != 0 { unsafe { *self.door.job.get() } } else { None };
            let needed = job.filter(|job| seat < job.threads);
            if let Some(job) = needed
                && catch_unwind(AssertUnwindSafe(|| self.work(seat, job))).is_err()
            {
                self.door.panicked.store(true, Relaxed);
            }
            self.door.gate.fetch_sub(1, Release);
            if needed.is_some() {
                idle_since = Instant::now();
            }
        }
    }

    fn await_job(&self, seat: usize, last_job: u64, mut idle_since: Instant) {
        let is_new = |gate: u64| gate & OPEN != 0 && gate / ONE_JOB != last_job;
        let mut backoff = Backoff::default();
        loop {
            if idle_since.elapsed() > SPIN_BEFORE_SLEEP {
                // Either the leader sees `asleep` and unparks us, or we see its job.
                self.seats[seat].asleep.store(true, SeqCst);
                if !is_new(self.door.gate.load(SeqCst)) {
                    thread::park();
                }
                self.seats[seat].asleep.store(false, Relaxed);
                idle_since = Instant::now();
            }
            if is_new(self.door.gate.load(Relaxed)) {
                return;
            }
            backoff.pause();
        }
    }
}

/// Spins, but now and then offers the core to the thread it may be waiting for.
#[derive(Default)]
struct Backoff(u32);

impl Backoff {
    fn pause(&mut self) {
        const SPINS_PER_YIELD: u32 = 512;
        self.0 = (self.0 + 1) % SPINS_PER_YIELD;
        if self.0 == 0 { thread::yield_now() } else { std::hint::spin_loop() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn assert_each_task_runs_once(threads: usize, tasks: usize) {
        let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
        run(threads, tasks, &|index| _ = counts[index].fetch_add(1, Relaxed));
        assert!(counts.iter().all(|count| count.load(Relaxed) == 1), "{threads} threads");
    }

    #[test]
    fn every_task_runs_once_from_any_number_of_callers() {
        thread::scope(|scope| {
            for caller in 0..3 {
                scope.spawn(move || {
                    (0..2000).for_each(|n| assert_each_task_runs_once(1 + n % 4, caller + n % 23));
                });
            }
        });
    }

    #[test]
    fn a_call_from_inside_rayon_stays_in_that_pool() {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
        let inside = pool.install(|| map(4, 64, |_| pool.current_thread_index().is_some()));
        assert_eq!(inside, [true; 64]);
    }

    #[test]
    fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
        for failing in 0..8 {
            assert!(catch_unwind(|| run(2, 8, &|index| assert_ne!(index, failing))).is_err());
            assert_each_task_runs_once(2, 8);
        }
    }
}
