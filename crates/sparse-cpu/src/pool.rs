//! The threads that kernels run on.
//!
//! A product often takes 20 µs, about what it costs to wake a sleeping thread. So workers spin
//! briefly after a job before they sleep, and the caller works too. Tasks are claimed rather than
//! assigned, so a worker that is asleep, busy or missing delays nothing.
//!
//! A call from inside a rayon pool is helped by that pool's idle threads instead. Either way the
//! caller waits only for tasks that are running, and runs nothing but its own.
//!
//! Nothing here may wait for a lock or a one-time initialiser that other calls share, since a fork
//! can cut off its holder.

#[cfg(target_os = "linux")]
mod fork;
mod workers;

use std::cell::{Cell, UnsafeCell};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex, TryLockError};
use std::thread;
use std::time::{Duration, Instant};

use self::workers::Workers;

pub(crate) const MAX_THREADS: usize = 1024;

/// The cores that the process may run on.
pub(crate) fn cores() -> usize {
    static CORES: AtomicUsize = AtomicUsize::new(0);
    let mut cores = CORES.load(Relaxed);
    if cores == 0 {
        cores = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS);
        CORES.store(cores, Relaxed);
    }
    cores
}

/// Long enough to bridge the vector updates between a solver's products.
const SPIN_BEFORE_SLEEP: Duration = Duration::from_micros(300);

/// Below this many multiply-adds or copies, a thread's share takes less time than handing it over.
const MIN_THREAD_WORK: usize = 32 << 10;

/// How many threads, up to `most`, this many multiply-adds or copies deserve.
pub(crate) fn threads_for(work: usize, most: usize) -> usize {
    (work / MIN_THREAD_WORK).clamp(1, most)
}

/// The `index`th of `parts` nearly equal ranges that cover `0..len`.
pub(crate) fn share(len: usize, parts: usize, index: usize) -> Range<usize> {
    let edge = |index: usize| index * (len / parts) + index.min(len % parts);
    edge(index)..edge(index + 1)
}

/// Calls `task` once with each index below `tasks`, on at most `threads` threads.
///
/// Unsafe code relies on this: no index is given out twice, and no task is running when it returns or
/// unwinds. If a task panics, so does this call.
pub(crate) fn run(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    let threads = threads.min(tasks);
    if threads <= 1 {
        return (0..tasks).for_each(task);
    }
    let caller = Caller::arrive();
    if rayon::current_thread_index().is_some() && !HAS_FORKED.get() {
        let threads = threads.min(rayon::current_num_threads());
        return HOST.with(|host| host.lead(Job { threads, tasks, task }));
    }
    // Workers get only the cores that other callers leave.
    let threads = threads.min(cores().max(threads).saturating_sub(caller.others));
    let workers = (threads > 1).then(|| match POOL.workers().try_lock() {
        Ok(workers) => Some(workers),
        // The list is valid at every step, so a task's panic leaves nothing to repair.
        Err(TryLockError::Poisoned(lock)) => Some(lock.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    });
    match workers.flatten() {
        Some(mut workers) => POOL.lead(&mut workers, Job { threads, tasks, task }),
        None => (0..tasks).for_each(task),
    }
}

/// Like `run`, for tasks that each own a part, such as a chunk of a buffer.
pub(crate) fn for_each<P>(
    threads: usize,
    parts: impl ExactSizeIterator<Item = P> + Send,
    task: impl Fn(P) + Sync,
) {
    let (tasks, parts) = (parts.len(), Mutex::new(parts));
    run(threads, tasks, &|_| {
        let part = parts.lock().expect("taking a part does not panic").next();
        task(part.expect("there is a part for each task"));
    });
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

/// A thread in a call that is large enough to share.
struct Caller {
    others: usize,
}

static CALLERS: AtomicUsize = AtomicUsize::new(0);

impl Caller {
    fn arrive() -> Self {
        Self { others: CALLERS.fetch_add(1, Relaxed) }
    }
}

impl Drop for Caller {
    fn drop(&mut self) {
        CALLERS.fetch_sub(1, Relaxed);
    }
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

/// What workers poll. `gate` counts arrivals, then has the `OPEN` bit, then counts jobs.
///
/// One who arrives while it is closed owes nothing, as opening it starts the count anew. So between
/// jobs there is no worker to wait for, which a fork could lose.
#[repr(align(128))]
struct Door {
    gate: AtomicU64,
    /// How many of those who found it open have gone.
    departures: AtomicU64,
    job: UnsafeCell<Option<Job<'static>>>,
    panicked: AtomicBool,
}

const OPEN: u64 = 1 << 16;
const ARRIVALS: u64 = OPEN - 1;
const ONE_JOB: u64 = OPEN << 1;

// SAFETY: `job` is written only by the one leader that `lead` allows, before it opens the gate, and
// read only by those who arrived while it was open. That leader waits for them.
unsafe impl Sync for Door {}

impl Door {
    const fn new() -> Self {
        Self {
            gate: AtomicU64::new(0),
            departures: AtomicU64::new(0),
            job: UnsafeCell::new(None),
            panicked: AtomicBool::new(false),
        }
    }

    /// Keeps `job` open to visitors while `work` runs, and then waits for those inside.
    ///
    /// # Safety
    /// No other call of this function on this door is in progress.
    unsafe fn lead(&self, job: Job<'_>, work: impl FnOnce()) {
        self.panicked.store(false, Relaxed);
        self.departures.store(0, Relaxed);
        // SAFETY: our caller rules out other leaders, and the last `Closer` saw each visitor out. The
        // next does so before this function ends, so none uses the job past its real lifetime.
        unsafe { *self.job.get() = Some(std::mem::transmute::<Job<'_>, Job<'static>>(job)) };
        let number = self.gate.load(Relaxed) / ONE_JOB + 1;
        self.gate.store(number.wrapping_mul(ONE_JOB) | OPEN, SeqCst);
        let closer = Closer(self);
        work();
        drop(closer);
        assert!(!self.panicked.load(Relaxed), "a kernel panicked on a worker thread");
    }

    /// Gives `work` the open job, if any, and how many arrived earlier. Returns the job's number.
    fn visit(&self, work: impl FnOnce(Job<'_>, usize)) -> u64 {
        let gate = self.gate.fetch_add(1, SeqCst);
        if gate & OPEN != 0 {
            let enter = || {
                // SAFETY: we arrived while the gate was open, so the leader's `Closer` waits for us.
                let job = unsafe { *self.job.get() };
                work(job.expect("an open door has a job"), (gate & ARRIVALS) as usize);
            };
            if catch_unwind(AssertUnwindSafe(enter)).is_err() {
                self.panicked.store(true, Relaxed);
            }
            self.departures.fetch_add(1, Release);
        }
        gate / ONE_JOB
    }
}

/// A rayon thread's own door, to which it invites the others of its pool.
///
/// rayon's `join` would run the caller's other jobs while it waits, and one of those may need a lock
/// that the caller holds around the product.
struct Host {
    door: Door,
    next_task: AtomicUsize,
    /// Invitations not yet taken up. They hold for later jobs, so a busy pool gathers no more.
    invited: AtomicUsize,
}

thread_local! {
    /// Whether this is the one thread that survived a fork, so that its rayon pool is gone.
    static HAS_FORKED: Cell<bool> = const { Cell::new(false) };
    static HOST: Arc<Host> = Arc::new(Host {
        door: Door::new(),
        next_task: AtomicUsize::new(0),
        invited: AtomicUsize::new(0),
    });
}

impl Host {
    fn lead(self: &Arc<Self>, job: Job<'_>) {
        let is_nested = self.door.gate.load(Relaxed) & OPEN != 0;
        if job.threads == 1 || is_nested {
            return (0..job.tasks).for_each(job.task);
        }
        self.next_task.store(0, Relaxed);
        let work = || {
            for _ in self.invited.load(SeqCst)..job.threads - 1 {
                self.invited.fetch_add(1, SeqCst);
                let host = Arc::clone(self);
                rayon::spawn(move || host.help());
            }
            self.work(job);
        };
        // SAFETY: only this thread leads at this door, and it found the door closed.
        unsafe { self.door.lead(job, work) };
    }

    fn help(&self) {
        self.invited.fetch_sub(1, SeqCst);
        self.door.visit(|job, others| {
            if others < job.threads - 1 {
                self.work(job);
            }
        });
    }

    fn work(&self, job: Job<'_>) {
        let claims = std::iter::repeat_with(|| self.next_task.fetch_add(1, Relaxed));
        claims.take_while(|&index| index < job.tasks).for_each(job.task);
    }
}

struct Pool {
    door: Door,
    seats: [Seat; MAX_THREADS],
    /// The threads of seats 1 and up. Holding this lock is the right to open the door.
    workers: UnsafeCell<Mutex<Workers>>,
}

// SAFETY: the cell is written only in the child of a fork, while it has one thread.
unsafe impl Sync for Pool {}

static POOL: Pool = Pool {
    door: Door::new(),
    seats: [const { Seat { next_task: AtomicUsize::new(0), asleep: AtomicBool::new(false) } };
        MAX_THREADS],
    workers: UnsafeCell::new(Mutex::new(Workers::new())),
};

/// Closes the door and waits for the workers to leave, also when the caller's own task panics.
struct Closer<'a>(&'a Door);

impl Drop for Closer<'_> {
    fn drop(&mut self) {
        let arrivals = self.0.gate.fetch_and(!OPEN, Relaxed) & ARRIVALS;
        let mut backoff = Backoff::default();
        while self.0.departures.load(Acquire) != arrivals {
            backoff.pause();
        }
    }
}

impl Pool {
    fn workers(&self) -> &Mutex<Workers> {
        // SAFETY: the cell is written only at a fork, when no call that borrowed it survives.
        unsafe { &*self.workers.get() }
    }

    fn lead(&'static self, workers: &mut Workers, job: Job<'_>) {
        // If the system has too few threads to give, the others claim the missing ones' tasks.
        workers.grow_to(job.threads - 1, |builder, seat| builder.spawn(move || self.serve(seat)));
        for seat in 0..job.threads {
            self.seats[seat].next_task.store(job.first_task(seat), Relaxed);
        }
        let work = || {
            for (worker, seat) in workers.threads().iter().zip(&self.seats[1..job.threads]) {
                if seat.asleep.load(SeqCst) {
                    worker.unpark();
                }
            }
            self.work(0, job);
        };
        // SAFETY: only the holder of the pool's lock has `workers`, and only it leads at this door.
        unsafe { self.door.lead(job, work) };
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
            let mut was_needed = false;
            last_job = self.door.visit(|job, _| {
                was_needed = seat < job.threads;
                if was_needed {
                    self.work(seat, job);
                }
            });
            if was_needed {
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
mod tests;
