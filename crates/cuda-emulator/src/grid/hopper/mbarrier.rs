//! mbarriers. Their state is kept here, and their eight bytes of shared memory go unused.
//!
//! A phase whose counts are met ends only when a thread next tests it. An arrival or a copy that
//! comes before then is one too many, and is reported instead of being left to the next phase.

use std::ops::Range;
use std::{fmt, mem};

use super::Wait;
use crate::failure::{Result, Status, require};
use crate::grid::clock::{Agent, Event, Knowledge};
use crate::grid::cluster::Cluster;

const BYTES: u32 = 8;
/// Both counts have 20 bits.
const COUNT_LIMIT: u32 = 1 << 20;

pub struct Mbarrier {
    pub address: u32,
    initialiser: u32,
    init: Event,
    init_fence: Option<Event>,
    arrivals: u32,
    phase: u32,
    pending: u32,
    expected_bytes: u32,
    copied_bytes: u32,
    /// What this phase has gathered, and what the earlier ones did.
    released: Knowledge,
    ended: Knowledge,
    copies: Agent,
    latest_copy: Event,
    /// The latest from each warp of another block.
    remote_arrivals: Vec<Event>,
}

impl Mbarrier {
    pub fn fence_by(&self, thread: u32) -> Option<Event> {
        self.init_fence.filter(|_| self.initialiser == thread)
    }

    fn is_met(&self) -> bool {
        self.pending == 0 && self.copied_bytes == self.expected_bytes
    }
}

impl fmt::Display for Mbarrier {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { address, phase, arrivals, pending, expected_bytes, copied_bytes, .. } = self;
        write!(
            formatter,
            "the mbarrier at {address:#x} (phase {phase}: {} of {arrivals} arrivals, \
             {copied_bytes} of {expected_bytes} bytes)",
            arrivals - pending
        )
    }
}

impl Cluster<'_> {
    pub(super) fn init_mbarrier(&mut self, address: u32, arrivals: u32) -> Result {
        require!(
            address.is_multiple_of(BYTES),
            MisalignedAddress,
            "misaligned mbarrier: {address:#x} is not a multiple of {BYTES}"
        );
        let region = self.region_at(address as usize, "mbarrier")?;
        region.offset_of(address as usize, BYTES as usize, "mbarrier")?;
        require!(
            (1..COUNT_LIMIT).contains(&arrivals),
            LaunchFailed,
            "an mbarrier cannot count {arrivals} arrivals"
        );
        let barrier = Mbarrier {
            address,
            initialiser: self.block().thread,
            init: self.clock.event(self.warp()),
            init_fence: None,
            arrivals,
            phase: 0,
            pending: arrivals,
            expected_bytes: 0,
            copied_bytes: 0,
            released: Knowledge::default(),
            ended: Knowledge::default(),
            copies: self.clock.new_agent(),
            latest_copy: Event::default(),
            remote_arrivals: Vec::new(),
        };
        let barriers = &mut self.block().hopper.mbarriers;
        let is_new = barriers.iter().all(|other| other.address != address);
        require!(is_new, LaunchFailed, "the mbarrier at {address:#x} is initialised twice");
        barriers.push(barrier);
        Ok(())
    }

    pub(super) fn fence_mbarrier_inits(&mut self) {
        let (fence, thread) = (self.clock.event(self.warp()), self.block().thread);
        let barriers = self.block().hopper.mbarriers.iter_mut();
        for barrier in barriers.filter(|barrier| barrier.initialiser == thread) {
            barrier.init_fence.get_or_insert(fence);
        }
    }

    /// The index of a barrier of block `rank`, if the running thread may use it.
    fn find_mbarrier(&self, address: u32, rank: usize, for_copy: bool) -> Result<usize> {
        let (size, warp) = (self.blocks.len(), self.warp());
        require!(rank < size, LaunchFailed, "a cluster of {size} has no block of rank {rank}");
        let block = &self.blocks[rank];
        require!(
            !block.has_exited(),
            LaunchFailed,
            "early exit: it reaches the mbarrier at {address:#x} of block {}, which has exited",
            block.index
        );
        let barriers = &block.hopper.mbarriers;
        let index = barriers.iter().position(|barrier| barrier.address == address);
        let index = index.filter(|&index| self.clock.precedes(barriers[index].init, warp));
        let index = index.ok_or_else(|| {
            Status::LaunchFailed.because(format!(
                "missing barrier: the mbarrier at {address:#x} of block {} may not be initialised",
                block.index
            ))
        })?;
        let is_fenced =
            || barriers[index].init_fence.is_some_and(|at| self.clock.precedes(at, warp));
        require!(
            (rank == self.rank && !for_copy) || is_fenced(),
            LaunchFailed,
            "missing fence.mbarrier_init: a copy or a peer uses the mbarrier at {address:#x}"
        );
        Ok(index)
    }

    pub(super) fn arrive_at_mbarrier(&mut self, address: u32, rank: usize, bytes: u32) -> Result {
        let (index, warp) = (self.find_mbarrier(address, rank, false)?, self.warp());
        let barrier = &mut self.blocks[rank].hopper.mbarriers[index];
        require!(
            barrier.pending > 0,
            LaunchFailed,
            "too many arrivals: no thread has yet seen the end of {barrier}"
        );
        barrier.pending -= 1;
        barrier.expected_bytes = barrier.expected_bytes.saturating_add(bytes);
        require!(barrier.expected_bytes < COUNT_LIMIT, LaunchFailed, "{barrier} expects too much");
        if rank != self.rank {
            barrier.remote_arrivals.retain(|earlier| earlier.agent != warp);
            barrier.remote_arrivals.push(self.clock.event(warp));
        }
        self.clock.release(warp, &mut barrier.released);
        self.announce(rank, index)
    }

    /// Counts a copy to `span` of block `rank`, and returns the event that its readers must know.
    pub(super) fn count_copy(
        &mut self,
        address: u32,
        rank: usize,
        span: Range<u32>,
    ) -> Result<Event> {
        let index = self.find_mbarrier(address, rank, true)?;
        let barriers = &mut self.blocks[rank].hopper.mbarriers;
        if let Some(hit) = barriers.iter().find(|barrier| span.contains(&barrier.address)) {
            return Err(Status::LaunchFailed.because(format!("its copy overwrites {hit}")));
        }
        let barrier = &mut barriers[index];
        let copy = self.clock.event(barrier.copies);
        barrier.copied_bytes += span.end - span.start;
        barrier.latest_copy = copy;
        barrier.released.learn(copy);
        self.announce(rank, index).map(|()| copy)
    }

    /// Follows each change to a barrier's counts.
    fn announce(&mut self, rank: usize, index: usize) -> Result {
        self.idle_rounds = 0;
        let block = &mut self.blocks[rank];
        let changed = &block.hopper.mbarriers[index];
        require!(
            changed.pending > 0 || changed.copied_bytes <= changed.expected_bytes,
            LaunchFailed,
            "wrong byte count: copies bring more than is expected by {changed} of block {}",
            block.index
        );
        if changed.is_met() {
            let address = changed.address;
            block.unpark(
                |wait| matches!(wait, Wait::Mbarrier { barrier, .. } if barrier == address),
            );
        }
        Ok(())
    }

    /// Whether the phase with `parity` has ended.
    pub(super) fn test_mbarrier(&mut self, address: u32, parity: u32) -> Result<bool> {
        require!(parity < 2, LaunchFailed, "a parity is 0 or 1, not {parity}");
        let (index, warp) = (self.find_mbarrier(address, self.rank, false)?, self.warp());
        let barrier = &mut self.blocks[self.rank].hopper.mbarriers[index];
        if barrier.is_met() {
            barrier.ended.join(&mem::take(&mut barrier.released));
            barrier.phase += 1;
            (barrier.pending, barrier.expected_bytes, barrier.copied_bytes) =
                (barrier.arrivals, 0, 0);
        }
        let has_ended = barrier.phase % 2 != parity;
        if has_ended {
            self.clock.acquire(warp, &barrier.ended);
        }
        Ok(has_ended)
    }

    /// The running block has exited. Some thread of it must have seen all that was sent to it.
    pub(in crate::grid) fn check_block_may_exit(&self) -> Result {
        let state = &self.blocks[self.rank].hopper;
        let is_idle = state.warpgroups.iter().all(|warpgroup| warpgroup.is_idle());
        require!(is_idle, LaunchFailed, "early exit: its block has a wgmma in flight");
        if state.mbarriers.is_empty() {
            return Ok(());
        }
        let known = self.clock.pooled(self.rank);
        for barrier in &state.mbarriers {
            require!(
                known.has(barrier.latest_copy),
                LaunchFailed,
                "early exit: a copy to its block may still be in flight, on {barrier}"
            );
            require!(
                barrier.remote_arrivals.iter().all(|&arrival| known.has(arrival)),
                LaunchFailed,
                "early exit: a peer of its block may still arrive on {barrier}"
            );
        }
        Ok(())
    }
}
