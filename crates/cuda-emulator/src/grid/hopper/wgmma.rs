//! Issues, commits and waits for a warpgroup's products.

use std::collections::VecDeque;
use std::mem;
use std::ops::Range;

use super::product::{self, Form, Matrix, Operands};
use super::registers::Role;
use super::tile::{Extent, Tile};
use crate::architecture::WARPGROUP_SIZE;
use crate::failure::{Result, require};
use crate::grid::block::Block;
use crate::grid::clock::Knowledge;
use crate::grid::cluster::Cluster;
use crate::grid::interface::Instruction;
use crate::grid::races::CHUNK_BYTES;
use crate::memory::{holds, pointer};

const USER: &str = "wgmma operand";

#[derive(Default)]
pub struct Warpgroup {
    committed: usize,
    /// The products in flight, oldest first, each with the number of its group. The end of one
    /// shows that all four warps have issued it, and so done what they did before.
    products: VecDeque<(usize, Knowledge)>,
    /// Room for A and B.
    matrices: Option<[Matrix; 2]>,
}

impl Warpgroup {
    pub fn is_idle(&self) -> bool {
        self.products.is_empty()
    }
}

/// What the reads of one instruction's tiles share.
struct Issue<'a> {
    instruction: &'a Instruction,
    form: &'a Form,
    warpgroup: usize,
    time: u32,
    /// What all four warps know, as each of them reads the tiles.
    known: Knowledge,
}

impl Block<'_> {
    fn warpgroup(&mut self) -> &mut Warpgroup {
        let (index, all) = ((self.thread / WARPGROUP_SIZE) as usize, &mut self.hopper.warpgroups);
        all.resize_with(all.len().max(index + 1), Warpgroup::default);
        &mut all[index]
    }

    /// Notes the running thread's variables, which lie above the address `top`.
    pub(super) fn fence_registers(&mut self, top: usize) {
        let stack = top..self.locals.end;
        // SAFETY: `top` is a variable of a calling frame on the running thread's stack.
        unsafe { self.registers(self.thread).fence(stack) };
    }
}

impl Cluster<'_> {
    /// The running thread's own part in issuing a product.
    pub(super) fn lend_registers(
        &mut self,
        instruction: &Instruction,
        operands: &Operands,
    ) -> Result {
        let (block, Operands { sums, a, metadata, form }) = (self.block(), operands);
        let group = block.warpgroup().committed;
        let variables = [
            (*sums, 2 * form.n as usize, Role::Sums { are_read: form.accumulates }),
            (*a, 16, Role::A),
            (*metadata, 4, Role::Metadata),
        ];
        for (start, size, role) in variables.into_iter().filter(|&(start, ..)| start != 0) {
            let is_local = holds(&block.locals, start, size);
            require!(is_local, LaunchFailed, "{instruction} takes memory in place of registers");
            // SAFETY: the wrapper took the variable by reference, and it is on the thread's stack.
            unsafe {
                block.registers(block.thread).lend(start..start + size, role, instruction, group)
            }?;
        }
        Ok(())
    }

    pub(super) fn issue_wgmma(
        &mut self,
        instruction: &Instruction,
        threads: Range<u32>,
        operands: &[&Operands],
    ) -> Result {
        let Operands { a, metadata, ref form, .. } = *operands[0];
        let agrees = |other: &&Operands| {
            other.form == *form && (other.a == 0, other.metadata == 0) == (a == 0, metadata == 0)
        };
        require!(
            operands.iter().all(agrees),
            LaunchFailed,
            "the threads at {instruction} have different descriptors or flags"
        );
        let (agents, warpgroup) = (self.block().agents, (threads.start / WARPGROUP_SIZE) as usize);
        let mut known = self.clock.past_of(self.warp());
        let mut finished = Knowledge::default();
        for warp in agents.warps_of(threads) {
            let past = self.clock.past_of(warp);
            known.intersect(&past);
            finished.join(&past);
        }
        let event = self.clock.event(agents.tensor_cores(warpgroup));
        finished.learn(event);
        let issue = Issue { instruction, form, warpgroup, time: event.time, known };

        let [mut a_values, mut b_values] =
            mem::take(&mut self.block().warpgroup().matrices).unwrap_or_default();
        if a == 0 {
            self.read_tile(&issue, form.a_tile, form.a_extent(), &mut a_values)?;
        } else {
            // SAFETY: each thread's `lend_registers` checked its variables, and it is still there.
            unsafe { a_values.gather(operands) };
        }
        self.read_tile(&issue, form.b_tile, form.b_extent(metadata != 0), &mut b_values)?;
        // SAFETY: as above, and all threads have this form.
        unsafe { product::multiply(operands, &a_values, &b_values) }?;

        let state = self.block().warpgroup();
        state.matrices = Some([a_values, b_values]);
        state.products.push_back((state.committed, finished));
        Ok(())
    }

    fn read_tile(
        &mut self,
        issue: &Issue,
        descriptor: u64,
        extent: Extent,
        values: &mut Matrix,
    ) -> Result {
        let tile = Tile::new(descriptor, extent)?;
        let region = self.region_at(tile.start, USER)?;
        let (block, mut race) = (self.block(), None);
        let mut races = block.races.asynchronous(&region.host, &issue.known);
        tile.for_each_chunk(|mn, k| {
            let offset = region.offset_of(tile.address(mn, k), CHUNK_BYTES, USER)?;
            if let Err(rival) = races.multiply(offset, issue.warpgroup, issue.time) {
                race.get_or_insert((offset, rival));
            }
            // SAFETY: `offset_of` found the chunk in the allocation, which `region_at` has filled.
            let chunk =
                unsafe { pointer(region.host.start + offset).cast::<[u8; CHUNK_BYTES]>().read() };
            values.put(issue.form, extent, (mn, k), chunk);
            Ok(())
        })?;
        race.map_or(Ok(()), |(offset, rival)| {
            let read = format!("read by {}", issue.instruction);
            Err(block.race(&read, offset, &region.host, rival))
        })
    }

    pub(super) fn commit_wgmmas(&mut self) {
        self.block().warpgroup().committed += 1;
    }

    /// Afterwards any one of `threads` may hand the tiles back for them all, as CUTLASS has it.
    pub(super) fn wait_for_wgmmas(&mut self, mut threads: Range<u32>, pending: usize) -> Result {
        let block = &mut self.blocks[self.rank];
        let (state, mut finished) = (block.warpgroup(), Knowledge::default());
        let groups = state.committed.saturating_sub(pending);
        while let Some((_, product)) = state.products.pop_front_if(|(group, _)| *group < groups) {
            finished.join(&product);
        }
        block.agents.warps_of(threads.clone()).for_each(|warp| self.clock.acquire(warp, &finished));
        threads.try_for_each(|thread| block.registers(thread).take_back(groups))
    }
}
