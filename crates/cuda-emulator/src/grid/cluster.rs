//! The blocks that are running together. Without `__cluster_dims__` there is one.
//!
//! A block runs until none of its threads can, so it gets as far ahead of its peers as it may.

use std::ffi::c_void;

use super::Launch;
use super::address_space::Access;
use super::block::{Block, Gathering};
use super::clock::{Agent, Clock};
use super::hopper::{ClusterBarrier, Wait, Window};
use super::interface::{Dim3, Instruction, Team};
use crate::architecture::WARP_SIZE;
use crate::failure::{Failure, Result};
use crate::memory::Memory;

/// After this many rounds in which every `try_wait` gave up and nothing changed, none will pass.
const MAX_IDLE_ROUNDS: u32 = 64;

/// A fault, with its block and thread.
pub type Located = (Dim3, u32, Failure);

pub struct Cluster<'a> {
    pub launch: &'a Launch,
    pub blocks: Vec<Block<'a>>,
    /// The running block.
    pub rank: usize,
    /// Its place among the grid's clusters.
    pub index: Dim3,
    pub clock: Clock,
    pub barrier: ClusterBarrier,
    pub window: Window,
    pub idle_rounds: u32,
    fault: Option<Failure>,
}

impl<'a> Cluster<'a> {
    pub fn new(launch: &'a Launch, memory: &'a Memory) -> Option<Self> {
        let size = launch.cluster.volume() as u32;
        Some(Self {
            launch,
            blocks: (0..size)
                .map(|rank| Block::new(launch, memory, rank))
                .collect::<Option<_>>()?,
            rank: 0,
            index: Dim3::default(),
            clock: Clock::new(size, launch.shape.block.volume() as u32),
            barrier: ClusterBarrier::default(),
            window: Window::default(),
            idle_rounds: 0,
            fault: None,
        })
    }

    pub fn start(&mut self, index: u64) {
        let Launch { shape, cluster, order, .. } = *self.launch;
        self.index = self.launch.clusters().unravel(index);
        self.clock.start_cluster();
        self.barrier = ClusterBarrier::new((cluster.volume() * shape.block.volume()) as u32);
        for (rank, block) in (0..).zip(&mut self.blocks) {
            let within = cluster.unravel(rank);
            let place = |axis: usize| self.index.0[axis] * cluster.0[axis] + within.0[axis];
            block.start(Dim3([0, 1, 2].map(place)));
        }
        self.rank = order.blocks(cluster.volume()).next().unwrap_or(0) as usize;
    }

    #[inline]
    pub fn block(&mut self) -> &mut Block<'a> {
        &mut self.blocks[self.rank]
    }

    /// The running thread's warp.
    pub fn warp(&self) -> Agent {
        let block = &self.blocks[self.rank];
        block.agents.warp_of(block.thread)
    }

    /// Makes `rank` the running block, and puts its static shared variables in place.
    pub fn switch_to(&mut self, rank: usize) {
        if rank != self.rank {
            self.block().address_space.put_away();
            self.rank = rank;
            self.block().address_space.bring_back();
        }
    }

    /// Picks the block and thread to run, unless none can or one has faulted.
    #[inline]
    pub fn next_thread(&mut self) -> Option<(usize, u32)> {
        if self.fault.is_some() {
            return None;
        }
        if !self.block().has_ready() {
            let rank = self.find_ready_block()?;
            self.switch_to(rank);
        }
        Some((self.rank, self.block().next_thread()?))
    }

    fn find_ready_block(&mut self) -> Option<usize> {
        let first_ready = |cluster: &Self| cluster.blocks.iter().position(Block::has_ready);
        first_ready(self)
            .or_else(|| {
                self.blocks.iter_mut().for_each(Block::wake_polling);
                first_ready(self)
            })
            .or_else(|| {
                self.idle_rounds += 1;
                if self.idle_rounds < MAX_IDLE_ROUNDS {
                    self.blocks.iter_mut().for_each(|block| block.unpark(Wait::can_give_up));
                }
                first_ready(self)
            })
    }

    pub fn fail(&mut self, fault: Failure) {
        self.fault = Some(fault);
    }

    /// Checks a load or store of the running thread.
    #[inline]
    pub fn access(&mut self, access: Access) -> Result {
        self.blocks[self.rank].access(&self.clock, access)
    }

    /// Brings the running thread to `instruction`. The last of the team to come wakes them all.
    pub fn arrive(
        &mut self,
        instruction: &Instruction,
        team: Team,
        operand: *mut c_void,
    ) -> Result<Option<Gathering>> {
        let Some(gathering) = self.block().gather(instruction, team, operand)? else {
            return Ok(None);
        };
        if team.size == WARP_SIZE {
            self.clock.order_warp(self.warp());
        } else {
            self.clock.order_block(self.rank);
        }
        self.block().wake(gathering.team.members(gathering.first));
        Ok(Some(gathering))
    }

    /// Called once the running thread has returned from the kernel.
    pub fn exit_thread(&mut self) {
        self.idle_rounds = 0;
        self.block().exit_thread();
        self.leave_cluster_barrier();
        if self.block().has_exited() {
            self.fault = self.check_block_may_exit().err();
        }
    }

    /// Once no thread can run: the fault, unless all have exited.
    pub fn finish(&mut self) -> std::result::Result<(), Located> {
        if let Some(fault) = self.fault.take() {
            return Err((self.block().index, self.block().thread, fault));
        }
        for block in &self.blocks {
            block.check_meetings().map_err(|(thread, fault)| (block.index, thread, fault))?;
        }
        self.check_none_is_parked()
    }
}
