//! Calls from many threads and from rayon are right, do not deadlock and do not oversubscribe.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Barrier, mpsc};

use rayon::prelude::*;

use super::threads::Threads;
use super::*;

fn rayon_pool(threads: usize) -> rayon::ThreadPool {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap()
}

fn map<R: Send>(threads: usize, tasks: usize, task: impl Fn(usize) -> R + Sync) -> Vec<R> {
    try_map(threads, tasks, |index| Ok(task(index))).unwrap()
}

/// Gives any thread that wants to interfere the chance.
fn dawdle() {
    (0..20).for_each(|_| thread::yield_now());
}

fn assert_each_task_runs_once(threads: usize, tasks: usize) {
    let counts: Vec<_> = (0..tasks).map(|_| AtomicUsize::new(0)).collect();
    run(threads, tasks, &|index| _ = counts[index].fetch_add(1, Relaxed));
    assert!(counts.iter().all(|count| count.load(Relaxed) == 1), "{threads} threads");
}

#[test]
fn every_task_runs_once_from_any_number_of_callers() {
    let call = |n: usize| assert_each_task_runs_once(1 + n % 4, n % 23);
    let pool = rayon_pool(3);
    thread::scope(|scope| {
        (0..3).for_each(|caller| _ = scope.spawn(move || (caller..2000).for_each(call)));
        pool.install(|| (0..2000).for_each(call));
        pool.install(|| (0..2000).into_par_iter().for_each(call));
    });
}

#[test]
fn a_task_may_itself_make_a_call() {
    let nest = || run(3, 8, &|_| assert_each_task_runs_once(3, 8));
    nest();
    rayon_pool(3).install(nest);
}

#[test]
fn a_call_from_inside_rayon_stays_in_that_pool() {
    let pool = rayon_pool(3);
    let is_inside = |_| {
        dawdle();
        pool.current_thread_index().is_some()
    };
    assert_eq!(pool.install(|| map(4, 16, is_inside)), [true; 16]);
}

#[test]
fn a_rayon_caller_is_helped_and_runs_no_other_job_while_it_waits() {
    thread_local!(static HOLDS_A_LOCK: Cell<bool> = const { Cell::new(false) });
    let (both, (report, reports)) = (Barrier::new(2), mpsc::channel());
    rayon_pool(2).install(|| {
        HOLDS_A_LOCK.set(true);
        run(2, 2, &|_| {
            both.wait();
            if HOLDS_A_LOCK.get() {
                let report = report.clone();
                rayon::spawn(move || report.send(HOLDS_A_LOCK.get()).unwrap());
            }
            both.wait();
            if !HOLDS_A_LOCK.get() {
                dawdle();
            }
        });
        HOLDS_A_LOCK.set(false);
    });
    assert!(!reports.recv().unwrap(), "the job would have waited for its own thread's lock");
}

#[test]
fn a_busy_rayon_pool_delays_nothing_and_gathers_no_invitations() {
    let all = Barrier::new(3);
    let waiting = rayon_pool(3).broadcast(|_| {
        all.wait();
        (0..100).for_each(|_| assert_each_task_runs_once(8, 8));
        let waiting = in_rayon::LEADER.with(|leader| leader.invited.load(SeqCst));
        all.wait();
        waiting
    });
    assert_eq!(waiting, [2; 3]);
}

#[test]
fn no_more_threads_work_at_once_than_were_asked_for() {
    let check = || {
        for threads in [4, 2, 3, 2] {
            let working = AtomicUsize::new(0);
            run(threads, 8, &|_| {
                assert!(working.fetch_add(1, SeqCst) < threads);
                dawdle();
                working.fetch_sub(1, SeqCst);
            });
        }
    };
    check();
    rayon_pool(4).install(check);
}

#[test]
fn workers_stay_away_while_callers_fill_the_cores() {
    let _callers: Vec<_> = (0..cores()).map(|_| Caller::arrive()).collect();
    let thread = |_| {
        dawdle();
        thread::current().id()
    };
    assert_eq!(map(2, 16, thread), [thread::current().id(); 16]);
}

#[test]
fn a_panic_reaches_the_caller_and_leaves_the_pool_usable() {
    let check = || {
        for failing in 0..8 {
            assert!(catch_unwind(|| run(4, 8, &|index| assert_ne!(index, failing))).is_err());
            assert_each_task_runs_once(4, 8);
        }
    };
    check();
    rayon_pool(2).install(check);
}

#[test]
fn a_worker_that_found_the_slot_closed_is_never_waited_for() {
    let (slot, ran) = (sync::empty_slot(), AtomicUsize::new(0));
    let job = Job { threads: 2, tasks: 1, task: &|_| _ = ran.fetch_add(1, Relaxed) };
    for _ in 0..2 {
        // As a late worker that a fork cuts off just after it arrives.
        slot.state.fetch_add(1, SeqCst);
        // SAFETY: the slot is this test's own.
        unsafe { slot.share(job, || _ = slot.join(|job, earlier| (job.task)(earlier))) };
    }
    assert_eq!(ran.into_inner(), 2);
}

#[test]
fn a_thread_that_cannot_be_started_is_not_tried_again() {
    let (mut workers, mut tries) = (Threads::new(), Vec::new());
    for wanted in [1, 4, 4, 8] {
        workers.grow_to(wanted, |builder, number| {
            tries.push(number);
            if number < 3 { builder.spawn(|| ()) } else { Err(std::io::Error::other("no more")) }
        });
    }
    assert_eq!((workers.started.len(), tries), (2, vec![1, 2, 3]));
}

#[cfg(target_os = "linux")]
fn passes_in_a_child(check: impl FnOnce()) -> bool {
    let mut status = -1;
    // SAFETY: the child ends in `_exit`, or by its alarm.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::alarm(10);
            libc::_exit(catch_unwind(AssertUnwindSafe(check)).is_err().into());
        }
        child > 0 && libc::waitpid(child, &mut status, 0) == child && status == 0
    }
}

#[test]
#[cfg(target_os = "linux")]
fn the_child_of_a_fork_runs_every_task() {
    for _ in 0..20 {
        assert_each_task_runs_once(2, 8);
        assert!(passes_in_a_child(|| assert_each_task_runs_once(2, 8)));
    }
}

#[test]
#[cfg(target_os = "linux")]
fn under_a_memory_limit_every_task_runs_and_the_caller_keeps_room() {
    // AddressSanitizer maps memory of its own for each thread, and aborts if it cannot.
    if std::env::var_os("ASAN_OPTIONS").is_some() {
        return;
    }
    for (resource, field) in [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")] {
        for room in [1 << 20, 5 << 20, 40 << 20, 300 << 20] {
            let check = || {
                let bytes = (threads::bytes_in_use(field).unwrap() + room) as libc::rlim_t;
                let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
                // SAFETY: it only reads `limit`.
                assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
                (0..3).for_each(|_| assert_each_task_runs_once(256, 256));
                assert!(Vec::<u8>::new().try_reserve(room / 4).is_ok());
                assert!(
                    room < 300 << 20 || std::fs::read_dir("/proc/self/task").unwrap().count() >= 3
                );
            };
            assert!(passes_in_a_child(check), "{room} bytes beyond {field}");
        }
    }
}
