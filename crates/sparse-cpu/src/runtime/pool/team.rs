//! What a host program may say of the threads: how many, or that its own are to be used.
//!
//! Neither changes how work is divided, and so neither changes a result.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use super::slot::Job;

/// Calls its argument on each of some threads, the caller among them, and returns when all have.
pub type Team = fn(&(dyn Fn() + Sync));

static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);

thread_local! {
    static TEAM: Cell<Option<Team>> = const { Cell::new(None) };
}

/// The most threads that any call in this process may use.
pub fn limit() -> usize {
    LIMIT.load(Relaxed)
}

/// Sets that, for plans that have been made too.
pub fn set_limit(threads: usize) {
    LIMIT.store(threads.max(1), Relaxed);
}

/// Has `team` help the calls that `work` makes. Another library's threads spin between its own calls,
/// and would take the cores from ours.
pub fn with_team<R>(team: Option<Team>, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Team>);
    impl Drop for Restore {
        fn drop(&mut self) {
            TEAM.set(self.0);
        }
    }
    let _restore = Restore(TEAM.replace(team));
    work()
}

pub(super) fn current() -> Option<Team> {
    TEAM.get()
}

pub(super) fn run(team: Team, job: Job<'_>) {
    let (arrived, next_task, panicked) =
        (AtomicUsize::new(0), AtomicUsize::new(0), AtomicBool::new(false));
    team(&|| {
        let claims = std::iter::repeat_with(|| next_task.fetch_add(1, Relaxed));
        let work =
            AssertUnwindSafe(|| claims.take_while(|&index| index < job.tasks).for_each(job.task));
        // A panic must not unwind into the team's own code.
        if arrived.fetch_add(1, Relaxed) < job.threads && catch_unwind(work).is_err() {
            panicked.store(true, Relaxed);
        }
    });
    assert!(!panicked.into_inner(), "a kernel panicked on a borrowed thread");
    // Unsafe code needs every task run, even by a team that never called its argument.
    (next_task.into_inner()..job.tasks).for_each(job.task);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_team_runs_each_task_once_on_no_more_threads_than_were_asked_for() {
        fn four(work: &(dyn Fn() + Sync)) {
            std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(work))));
        }
        let seen = std::sync::Mutex::new(Vec::new());
        let note = |task| seen.lock().unwrap().push((task, std::thread::current().id()));
        with_team(Some(four), || super::super::run(2, 1000, &note));
        let (mut tasks, threads): (Vec<_>, std::collections::HashSet<_>) =
            seen.into_inner().unwrap().into_iter().unzip();
        tasks.sort_unstable();
        assert!(tasks.into_iter().eq(0..1000));
        assert!(threads.len() <= 2 && !threads.contains(&std::thread::current().id()));
        assert!(current().is_none());
    }

    #[test]
    fn the_caller_runs_the_tasks_that_a_team_leaves() {
        let sum = AtomicUsize::new(0);
        let add = |task| _ = sum.fetch_add(task, Relaxed);
        with_team(Some(|_| ()), || super::super::run(2, 5, &add));
        assert_eq!(sum.into_inner(), 10);
    }
}
