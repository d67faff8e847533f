//! The threads that files are read and written on.
//!
//! They are rayon's. Left to itself, its global pool panics if a thread cannot be started, and waits
//! for ever in the child of a fork, which has none of its threads.

use std::cell::RefCell;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{OnceLock, mpsc};
use std::{io, mem, process, thread};

use rayon::{ThreadBuilder, ThreadPool, ThreadPoolBuilder};

use crate::limits::address_limit;

/// A thread's stack and the C library's heap for it reserve up to 130 MiB of addresses. Under a limit
/// on those, threads may take a quarter of it.
const ADDRESSES_PER_THREAD: u64 = 4 * (130 << 20);

/// The process that first wanted the global pool, or 0.
static OWNER: AtomicU32 = AtomicU32::new(0);
static HAS_GLOBAL_POOL: OnceLock<bool> = OnceLock::new();

thread_local! {
    /// The pool of a thread that cannot use the global one, and the process that it belongs to.
    static OWN_POOL: RefCell<Option<(u32, ThreadPool)>> = const { RefCell::new(None) };
}

/// Starts rayon's global pool, unless it is running, with as many of these threads as can be had.
pub fn start_threads(threads: usize) {
    has_global_pool(|| threads);
}

fn has_global_pool(threads: impl FnOnce() -> usize) -> bool {
    let process = process::id();
    let owner = OWNER.compare_exchange(0, process, Relaxed, Relaxed).err().unwrap_or(process);
    let start = || {
        let (count, hand_over) = spawn(threads());
        let builder = ThreadPoolBuilder::new().num_threads(count).spawn_handler(hand_over);
        // Building fails only if the program has made the global pool itself. Then that one serves.
        (count > 0).then(|| builder.build_global()).is_some()
    };
    owner == process && *HAS_GLOBAL_POOL.get_or_init(start)
}

/// Runs `work` where rayon's parallel calls are safe: in the caller's pool, or else the global one.
pub(crate) fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if rayon::current_thread_index().is_some() || has_global_pool(default_threads) {
        return work();
    }
    let pool = match OWN_POOL.take() {
        Some((owner, pool)) if owner == process::id() => pool,
        inherited => {
            // Dropping a pool signals its threads, through locks that they may have held.
            mem::forget(inherited);
            let (count, hand_over) = spawn(default_threads());
            let builder = ThreadPoolBuilder::new().num_threads(count.max(1));
            let builder = if count == 0 { builder.use_current_thread() } else { builder };
            builder.spawn_handler(hand_over).build().expect("its threads are already running")
        }
    };
    let result = pool.install(work);
    OWN_POOL.set(Some((process::id(), pool)));
    result
}

/// How many threads [`in_pool`] gives.
pub(crate) fn thread_count() -> usize {
    in_pool(rayon::current_num_threads)
}

/// The number that rayon would choose.
fn default_threads() -> usize {
    let asked = std::env::var("RAYON_NUM_THREADS").ok().and_then(|text| text.parse().ok());
    let cores = || thread::available_parallelism().map_or(1, usize::from);
    asked.filter(|&threads| threads > 0).unwrap_or_else(cores)
}

/// Starts up to `wanted` threads before rayon counts on them. Gives their number, and what hands each
/// to a pool. Those that are never handed over end.
fn spawn(wanted: usize) -> (usize, impl FnMut(ThreadBuilder) -> io::Result<()>) {
    let affordable = address_limit().map_or(u64::MAX, |limit| limit / ADDRESSES_PER_THREAD);
    let start = |_| {
        let (sender, receiver) = mpsc::channel::<ThreadBuilder>();
        let serve = move || receiver.recv().map(ThreadBuilder::run);
        thread::Builder::new().spawn(serve).ok().map(|_| sender)
    };
    let mut waiting: Vec<_> = (0..affordable.min(wanted as u64)).map_while(start).collect();
    (waiting.len(), move |worker| {
        let sent = waiting.pop().and_then(|thread| thread.send(worker).ok());
        sent.ok_or_else(|| io::Error::other("a started thread has gone"))
    })
}
