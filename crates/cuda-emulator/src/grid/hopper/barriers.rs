//! The cluster's barrier, named barriers, and the pool of registers that `setmaxnreg` waits on.

use std::mem;

use super::Wait;
use crate::architecture::{WARP_SIZE, WARPGROUP_SIZE};
use crate::failure::{Result, require};
use crate::grid::clock::{Agent, Knowledge};
use crate::grid::cluster::Cluster;
use crate::grid::interface::Instruction;

const NAMED_BARRIERS: u32 = 16;

/// As PTX says, a thread that has exited counts as having arrived.
#[derive(Default)]
pub struct ClusterBarrier {
    phase: u32,
    live: u32,
    missing: u32,
    released: Knowledge,
    ended: Knowledge,
}

impl ClusterBarrier {
    pub fn new(threads: u32) -> Self {
        Self { live: threads, missing: threads, ..Self::default() }
    }
}

#[derive(Default)]
pub struct NamedBarrier {
    expected: u32,
    arrived: u32,
    waiting: Vec<Agent>,
    released: Knowledge,
}

impl NamedBarrier {
    pub fn missing(&self) -> u32 {
        self.expected - self.arrived
    }
}

/// Counts registers a thread, as every warpgroup has as many threads.
#[derive(Default)]
pub struct RegisterPool {
    pub free: u32,
    /// By warpgroup, once one has changed.
    held: Vec<u32>,
}

impl Cluster<'_> {
    /// Unless it `releases`, the running thread passes on only its fenced mbarriers.
    pub(super) fn arrive_at_cluster_barrier(&mut self, releases: bool) -> Result {
        let (phase, warp) = (self.barrier.phase, self.warp());
        let earlier = self.block().cluster_phase().replace(phase);
        require!(earlier.is_none(), LaunchFailed, "it arrives twice at the cluster's barrier");
        if releases {
            self.clock.release(warp, &mut self.barrier.released);
        } else {
            let block = &self.blocks[self.rank];
            let fences =
                block.hopper.mbarriers.iter().filter_map(|each| each.fence_by(block.thread));
            fences.for_each(|fence| self.barrier.released.learn(fence));
        }
        self.count_at_cluster_barrier();
        Ok(())
    }

    pub(in crate::grid) fn leave_cluster_barrier(&mut self) {
        self.barrier.live -= 1;
        if Some(self.barrier.phase) != *self.block().cluster_phase() {
            self.count_at_cluster_barrier();
        }
    }

    fn count_at_cluster_barrier(&mut self) {
        let Self { barrier, blocks, clock, .. } = self;
        barrier.missing -= 1;
        if barrier.missing > 0 || barrier.live == 0 {
            return;
        }
        for block in blocks {
            block.exited_warps().for_each(|warp| clock.release(warp, &mut barrier.released));
            block.unpark(|wait| matches!(wait, Wait::ClusterBarrier));
        }
        barrier.ended = mem::take(&mut barrier.released);
        barrier.phase += 1;
        barrier.missing = barrier.live;
        self.idle_rounds = 0;
    }

    /// Parks the running thread unless the phase of its arrival has ended.
    pub(super) fn pass_cluster_barrier(&mut self) -> Result<bool> {
        let phase = *self.block().cluster_phase();
        require!(phase.is_some(), LaunchFailed, "it waits for the cluster without having arrived");
        if phase == Some(self.barrier.phase) {
            self.block().park_running(Wait::ClusterBarrier);
            return Ok(false);
        }
        *self.block().cluster_phase() = None;
        self.clock.acquire(self.warp(), &self.barrier.ended);
        Ok(true)
    }

    /// Brings the running warp there. Each lane gives a barrier's number and its count of threads.
    pub(super) fn arrive_at_named_barrier(
        &mut self,
        instruction: &Instruction,
        lanes: &[&(u32, u32)],
        waits: bool,
    ) -> Result<Option<Wait>> {
        let (&(id, count), warp) = (lanes[0], self.warp());
        let is_uniform = lanes.iter().all(|lane| *lane == lanes[0]);
        require!(is_uniform, LaunchFailed, "the lanes at {instruction} have different operands");
        require!(
            (1..NAMED_BARRIERS).contains(&id) && count > 0 && count.is_multiple_of(WARP_SIZE),
            LaunchFailed,
            "{instruction} needs a barrier from 1 to 15 and whole warps, but has barrier {id} and \
             {count} threads"
        );
        let block = &mut self.blocks[self.rank];
        block.hopper.named_barriers.resize_with(NAMED_BARRIERS as usize, NamedBarrier::default);
        let barrier = &mut block.hopper.named_barriers[id as usize];
        require!(
            barrier.arrived == 0 || barrier.expected == count,
            LaunchFailed,
            "{instruction} counts {count} threads at barrier {id}, but another warp counts {}",
            barrier.expected
        );
        barrier.expected = count;
        barrier.arrived += WARP_SIZE;
        barrier.waiting.extend(waits.then_some(warp));
        self.clock.release(warp, &mut barrier.released);
        if barrier.missing() > 0 {
            return Ok(waits.then_some(Wait::NamedBarrier { instruction: *instruction, id }));
        }
        let NamedBarrier { waiting, released, .. } = mem::take(barrier);
        waiting.into_iter().for_each(|warp| self.clock.acquire(warp, &released));
        block.unpark(|wait| matches!(wait, Wait::NamedBarrier { id: other, .. } if other == id));
        self.idle_rounds = 0;
        Ok(None)
    }

    /// Sets the registers of the warpgroup that starts at thread `first`.
    pub(super) fn set_registers(
        &mut self,
        instruction: &Instruction,
        first: u32,
        count: u32,
        is_increase: bool,
    ) -> Result<Option<Wait>> {
        let (warpgroup, at_launch) = ((first / WARPGROUP_SIZE) as usize, self.launch.registers);
        let block = self.block();
        let pool = &mut block.hopper.pool;
        pool.held.resize(pool.held.len().max(warpgroup + 1), at_launch.next_multiple_of(8));
        let held = mem::replace(&mut pool.held[warpgroup], count);
        require!(
            count == held || is_increase == (count > held),
            LaunchFailed,
            "{instruction} cannot go from {held} registers to {count}"
        );
        if is_increase {
            let more = count - held;
            let Some(left) = pool.free.checked_sub(more) else {
                return Ok(Some(Wait::Registers { instruction: *instruction, warpgroup, more }));
            };
            pool.free = left;
            return Ok(None);
        }
        let (mut free, mut served) = (pool.free + held - count, None);
        block.unpark(|wait| {
            let Wait::Registers { warpgroup, more, .. } = wait else { return false };
            if served != Some(warpgroup) && more <= free {
                (free, served) = (free - more, Some(warpgroup));
            }
            served == Some(warpgroup)
        });
        block.hopper.pool.free = free;
        Ok(None)
    }
}
