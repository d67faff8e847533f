//! Gives the child of a fork, which has none of its parent's other threads, an empty pool.

use std::sync::atomic::Ordering::Relaxed;

use super::{CALLERS, in_rayon, workers};

/// Runs when the program is loaded. On first use would be too late for a child that is the first to
/// multiply, and was forked from a rayon thread.
#[used]
#[unsafe(link_section = ".init_array")]
static REGISTER: extern "C" fn() = register;

extern "C" fn register() {
    // SAFETY: the handler runs where it requires to, and only stores to memory.
    unsafe { libc::pthread_atfork(None, None, Some(forget_threads)) };
}

/// # Safety
/// This is the child of a fork, and has no other thread yet.
unsafe extern "C" fn forget_threads() {
    in_rayon::HAS_FORKED.set(true);
    CALLERS.store(0, Relaxed);
    // SAFETY: there is no other thread, and this one is outside the pool, since no task forks.
    unsafe { workers::forget() };
}
