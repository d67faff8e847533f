//! Ranks that share a machine.

use mpi::traits::{Communicator, CommunicatorCollectives};

/// This rank's place among the ranks of its machine, counted from 0. Choose a GPU by it.
pub fn rank_on_host(ranks: &impl Communicator) -> usize {
    ranks.split_shared(ranks.rank()).rank() as usize
}

/// This rank's part of the cores that it may run on. Ranks that are bound to other cores take none.
pub(crate) fn share_of_cores(ranks: &impl Communicator) -> usize {
    let (host, own) = (ranks.split_shared(ranks.rank()), allowed_cores());
    let mut all = vec![false; own.len() * host.size() as usize];
    host.all_gather_into(&own[..], &mut all[..]);
    let overlaps = |other: &&[bool]| own.iter().zip(*other).any(|(own, other)| own & other);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    (cores / all.chunks(own.len()).filter(overlaps).count()).max(1)
}

#[cfg(target_os = "linux")]
fn allowed_cores() -> Vec<bool> {
    use rustix::thread::{CpuSet, sched_getaffinity};

    // The call fails on a machine with more cores than the set can name.
    let set = sched_getaffinity(None).ok();
    (0..CpuSet::MAX_CPU).map(|core| set.is_none_or(|set| set.is_set(core))).collect()
}

#[cfg(not(target_os = "linux"))]
fn allowed_cores() -> Vec<bool> {
    vec![true]
}
