//! Starts the pool's threads, as far as the process's limits allow.

use std::io;
use std::thread::{Builder, JoinHandle, Thread};

/// Rust's default. Naming it spares each start the lock on the environment.
const STACK_BYTES: usize = 2 << 20;

/// The threads that have been started.
pub(super) struct Threads {
    pub started: Vec<Thread>,
    /// Once a thread cannot be had none is tried again, since every product would pay for it.
    is_at_limit: bool,
}

impl Threads {
    pub const fn new() -> Self {
        Self { started: Vec::new(), is_at_limit: false }
    }

    /// Calls `spawn` for each missing worker, with its number. They count from 1.
    pub fn grow_to(
        &mut self,
        wanted: usize,
        mut spawn: impl FnMut(Builder, usize) -> io::Result<JoinHandle<()>>,
    ) {
        if self.started.len() >= wanted || self.is_at_limit {
            return;
        }
        for number in (self.started.len() + 1..=wanted).take(affordable_threads()) {
            let builder = Builder::new().name(format!("sparse-{number}")).stack_size(STACK_BYTES);
            let Ok(handle) = spawn(builder, number) else { break };
            self.started.push(handle.thread().clone());
        }
        self.is_at_limit = self.started.len() < wanted;
    }
}

/// How many more threads fit in half of the memory that `ulimit -v` and `ulimit -d` leave.
///
/// Starting threads until one fails would not do: a thread that gets its stack, but no memory after
/// that, aborts the process. So would the caller's next allocation.
#[cfg(target_os = "linux")]
fn affordable_threads() -> usize {
    /// The addresses that glibc's allocator reserves for a thread.
    const ARENA_BYTES: usize = 64 << 20;
    let limits = [
        (libc::RLIMIT_AS, "VmSize:", STACK_BYTES + ARENA_BYTES),
        (libc::RLIMIT_DATA, "VmData:", 2 * STACK_BYTES),
    ];
    let affordable = limits.into_iter().filter_map(|(resource, field, thread_bytes)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: it writes only `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        (limit.rlim_cur != libc::RLIM_INFINITY).then(|| {
            let room = (limit.rlim_cur as usize).saturating_sub(bytes_in_use(field).unwrap_or(0));
            room / 2 / thread_bytes
        })
    });
    affordable.min().unwrap_or(usize::MAX)
}

#[cfg(not(target_os = "linux"))]
fn affordable_threads() -> usize {
    usize::MAX
}

/// A size from the kernel's report on this process.
#[cfg(target_os = "linux")]
pub(super) fn bytes_in_use(field: &str) -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.split_once(field)?.1.split_whitespace().next()?;
    Some(kibibytes.parse::<usize>().ok()? << 10)
}
