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
mod in_rayon;
mod slot;
mod sync;
pub mod team;
mod threads;
mod workers;

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use self::slot::Job;
pub(crate) use self::sync::pause;
use crate::CpuError;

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
    let threads = threads.min(tasks).min(team::limit());
    if threads <= 1 {
        return (0..tasks).for_each(task);
    }
    let caller = Caller::arrive();
    if let Some(team) = team::current() {
        return team::run(team, Job { threads, tasks, task });
    }
    if let Some(available) = in_rayon::threads() {
        return in_rayon::run(Job { threads: threads.min(available), tasks, task });
    }
    // Workers get only the cores that other callers leave.
    let threads = threads.min(cores().max(threads).saturating_sub(caller.others));
    workers::run(Job { threads, tasks, task });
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

/// The results of `task` for each index below `tasks`, or the first error among them.
pub(crate) fn try_map<R: Send>(
    threads: usize,
    tasks: usize,
    task: impl Fn(usize) -> Result<R, CpuError> + Sync,
) -> Result<Vec<R>, CpuError> {
    let results: Vec<_> = (0..tasks).map(|_| Mutex::new(None)).collect();
    run(threads, tasks, &|index| {
        *results[index].lock().expect("one task takes each lock") = Some(task(index));
    });
    let take = |result: Mutex<Option<_>>| result.into_inner().ok().flatten();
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

#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;
