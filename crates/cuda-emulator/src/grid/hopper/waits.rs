//! What a parked thread waits for, and the report of a deadlock among such threads.

use crate::failure::Status;
use crate::grid::block::Block;
use crate::grid::cluster::{Cluster, Located};
use crate::grid::interface::Instruction;

/// A ring's deadlock shows in its producer and consumers, in each of two blocks.
const MAX_WAITS_REPORTED: usize = 6;

#[derive(Clone, Copy)]
pub enum Wait {
    Mbarrier { instruction: Instruction, barrier: u32, parity: u32 },
    NamedBarrier { instruction: Instruction, id: u32 },
    Registers { instruction: Instruction, warpgroup: usize, more: u32 },
    ClusterBarrier,
}

impl Wait {
    pub fn can_give_up(self) -> bool {
        matches!(self, Self::Mbarrier { .. })
    }

    fn describe(self, block: &Block) -> String {
        let state = &block.hopper;
        match self {
            Self::Mbarrier { instruction, barrier, parity } => {
                let found = state.mbarriers.iter().find(|each| each.address == barrier);
                let found = found.expect("a thread is parked only on a barrier that it found");
                format!("{instruction} for parity {parity} of {found}")
            }
            Self::NamedBarrier { instruction, id } => {
                let missing = state.named_barriers[id as usize].missing();
                format!("{instruction} for {missing} more threads at barrier {id}")
            }
            Self::Registers { instruction, more, .. } => format!(
                "{instruction} for {more} more registers a thread, but only {} have been given up",
                state.pool.free
            ),
            Self::ClusterBarrier => "the cluster's barrier".into(),
        }
    }
}

impl Cluster<'_> {
    /// Once no thread can run: lists what the parked ones wait for.
    pub(in crate::grid) fn check_none_is_parked(&self) -> Result<(), Located> {
        let mut waits: Vec<(&Block, u32, String)> = Vec::new();
        for block in self.blocks.iter().filter(|block| !block.has_exited()) {
            let start = waits.len();
            for (thread, wait) in block.parked() {
                let wait = wait.describe(block);
                if waits[start..].iter().all(|(.., listed)| *listed != wait) {
                    waits.push((block, thread, wait));
                }
            }
        }
        let Some(((block, thread, wait), others)) = waits.split_first() else { return Ok(()) };
        let mut message = format!("deadlock: it waits at {wait}");
        for (block, thread, wait) in others.iter().take(MAX_WAITS_REPORTED - 1) {
            let thread = block.name_of(*thread);
            message += &format!("; thread {thread} of block {} waits at {wait}", block.index);
        }
        Err((block.index, *thread, Status::LaunchFailed.because(message)))
    }
}
