//! A call from one of rayon's threads, which the idle threads of its pool help.
//!
//! rayon's `join` would run the caller's other jobs while it waits, and one of those may need a lock
//! that the caller holds around the product. So the caller invites helpers to a slot of its own.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::slot::{Job, JobSlot};
use super::sync::empty_slot;

pub(super) struct Leader {
    slot: JobSlot,
    next_task: AtomicUsize,
    /// Invitations not yet taken up. They hold for later jobs, so a busy pool gathers no more.
    pub invited: AtomicUsize,
}

thread_local! {
    /// Whether this is the one thread that survived a fork, so that its rayon pool is gone.
    pub(super) static HAS_FORKED: Cell<bool> = const { Cell::new(false) };
    pub(super) static LEADER: Arc<Leader> =
        Arc::new(Leader { slot: empty_slot(), next_task: AtomicUsize::new(0), invited: AtomicUsize::new(0) });
}

/// The size of this thread's rayon pool, if it is in one.
pub(super) fn threads() -> Option<usize> {
    (rayon::current_thread_index().is_some() && !HAS_FORKED.get()).then(rayon::current_num_threads)
}

pub(super) fn run(job: Job<'_>) {
    LEADER.with(|leader| {
        let is_nested = leader.slot.has_job_after(0);
        if job.threads == 1 || is_nested {
            return (0..job.tasks).for_each(job.task);
        }
        leader.next_task.store(0, Relaxed);
        let lead = || {
            for _ in leader.invited.load(SeqCst)..job.threads - 1 {
                leader.invited.fetch_add(1, SeqCst);
                let leader = Arc::clone(leader);
                rayon::spawn(move || leader.help());
            }
            leader.work(job);
        };
        // SAFETY: only this thread shares jobs through this slot, and it found the slot closed.
        unsafe { leader.slot.share(job, lead) };
    });
}

impl Leader {
    fn help(&self) {
        self.invited.fetch_sub(1, SeqCst);
        self.slot.join(|job, earlier| {
            if earlier < job.threads - 1 {
                self.work(job);
            }
        });
    }

    fn work(&self, job: Job<'_>) {
        let claims = std::iter::repeat_with(|| self.next_task.fetch_add(1, Relaxed));
        claims.take_while(|&index| index < job.tasks).for_each(job.task);
    }
}
