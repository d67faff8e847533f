//! Finds two accesses to one byte of a block's shared memory that nothing orders.
//!
//! Changing the order shows such a race only in some launches; this shows it in every one. When in
//! doubt it stays silent: any warp-wide instruction orders its whole warp, and an atomic or
//! volatile access orders the whole block.

use std::ops::Range;

use super::address_space::Access;
use super::clock::{Agents, Clock, Event, Knowledge};
use crate::architecture::{MAX_THREADS_PER_BLOCK, WARPGROUP_SIZE};

/// What bulk copies and `wgmma` move at a time.
pub const CHUNK_BYTES: usize = 16;
const MAX_WARPGROUPS: usize = (MAX_THREADS_PER_BLOCK / WARPGROUP_SIZE) as usize;

/// The earlier access of a race.
#[derive(Clone, Copy)]
pub enum Rival {
    Thread(u32),
    /// A store that is ordered, but has no `fence.proxy.async` after it.
    UnfencedStore(u32),
    Copy,
    Wgmma {
        warpgroup: usize,
    },
}

#[derive(Clone, Copy, Default)]
struct Stamp {
    time: u32,
    thread: u32,
}

#[derive(Clone, Copy, Default)]
struct History {
    store: Stamp,
    load: Stamp,
}

#[derive(Clone, Copy, Default)]
struct Chunk {
    copy: Event,
    /// When each warpgroup last issued a `wgmma` on it.
    products: [u32; MAX_WARPGROUPS],
    /// Whether threads may have loaded or stored since the copy. If not, its bytes need no look.
    is_loaded: bool,
    is_stored: bool,
}

impl Chunk {
    fn unfinished_product(&self, agents: Agents, known: &Knowledge) -> Option<Rival> {
        let mut products = self.products.iter().enumerate();
        let (warpgroup, _) = products.find(|&(warpgroup, &time)| {
            time > 0 && !known.has(Event { agent: agents.tensor_cores(warpgroup), time })
        })?;
        Some(Rival::Wgmma { warpgroup })
    }
}

struct Shadow {
    start: usize,
    bytes: Vec<History>,
    /// Empty until a bulk copy or `wgmma` uses the allocation.
    chunks: Vec<Chunk>,
}

pub struct Races {
    rank: usize,
    agents: Agents,
    shadows: Vec<Shadow>,
    /// For each thread, the times of its `fence.proxy.async`s.
    fences: Vec<Vec<u32>>,
}

impl Races {
    pub fn new(rank: usize, agents: Agents) -> Self {
        Self { rank, agents, shadows: Vec::new(), fences: Vec::new() }
    }

    pub fn start_block(&mut self) {
        self.fences.clear();
    }

    pub fn record_fence(&mut self, thread: u32, time: u32) {
        self.fences.resize_with(self.fences.len().max(thread as usize + 1), Vec::new);
        self.fences[thread as usize].push(time);
    }

    fn index_of(&mut self, allocation: &Range<usize>) -> usize {
        let known = self.shadows.iter().position(|shadow| shadow.start == allocation.start);
        known.unwrap_or_else(|| {
            let bytes = vec![History::default(); allocation.len()];
            self.shadows.push(Shadow { start: allocation.start, bytes, chunks: Vec::new() });
            self.shadows.len() - 1
        })
    }

    /// Records a thread's access within `allocation`, and returns what it races with.
    ///
    /// Two stores do not count, as threads often raise one flag together.
    pub fn record(
        &mut self,
        clock: &Clock,
        allocation: Range<usize>,
        access: Access,
        thread: u32,
    ) -> Option<Rival> {
        let (index, agents) = (self.index_of(&allocation), self.agents);
        let Shadow { bytes, chunks, .. } = &mut self.shadows[index];
        let (barrier, known) =
            (clock.block_barrier(self.rank), clock.known(agents.warp_of(thread)));
        let is_concurrent = |earlier: Stamp| {
            earlier.time >= barrier
                && earlier.thread != thread
                && !known.has(Event { agent: agents.warp_of(earlier.thread), time: earlier.time })
        };
        let (offset, stamp) =
            (access.address - allocation.start, Stamp { time: clock.now(), thread });
        for byte in &mut bytes[offset..][..access.size] {
            let rival = if access.is_store { byte.load } else { byte.store };
            if is_concurrent(rival) {
                return Some(Rival::Thread(rival.thread));
            }
            if access.is_store {
                byte.store = stamp;
            } else if !is_concurrent(byte.load) {
                // Another thread's load is kept, since this thread may store next.
                byte.load = stamp;
            }
        }
        let touched = offset / CHUNK_BYTES..(offset + access.size).div_ceil(CHUNK_BYTES);
        chunks.get_mut(touched)?.iter_mut().find_map(|chunk| {
            chunk.is_stored |= access.is_store;
            chunk.is_loaded |= !access.is_store;
            if !known.has(chunk.copy) {
                return Some(Rival::Copy);
            }
            access.is_store.then(|| chunk.unfinished_product(agents, known))?
        })
    }

    /// For the accesses of one bulk copy or `wgmma`, whose issuer has the past `known`.
    pub fn asynchronous<'a>(
        &'a mut self,
        allocation: &Range<usize>,
        known: &'a Knowledge,
    ) -> Asynchronous<'a> {
        let index = self.index_of(allocation);
        let shadow = &mut self.shadows[index];
        let unknown = Chunk { is_loaded: true, is_stored: true, ..Chunk::default() };
        shadow.chunks.resize(allocation.len().div_ceil(CHUNK_BYTES), unknown);
        Asynchronous { shadow, agents: self.agents, fences: &self.fences, known }
    }
}

/// Records accesses to whole chunks, each given by its offset in the allocation.
pub struct Asynchronous<'a> {
    shadow: &'a mut Shadow,
    agents: Agents,
    fences: &'a [Vec<u32>],
    known: &'a Knowledge,
}

impl Asynchronous<'_> {
    pub fn copy_to(&mut self, offset: usize, copy: Event) -> Result<(), Rival> {
        self.check_writers(offset)?;
        let chunk = &self.shadow.chunks[offset / CHUNK_BYTES];
        chunk.unfinished_product(self.agents, self.known).map_or(Ok(()), Err)?;
        if chunk.is_loaded {
            let bytes = &self.shadow.bytes[offset..][..CHUNK_BYTES];
            bytes.iter().try_for_each(|byte| self.check_ordered(byte.load))?;
        }
        self.shadow.chunks[offset / CHUNK_BYTES] = Chunk { copy, ..Chunk::default() };
        Ok(())
    }

    #[inline]
    pub fn multiply(&mut self, offset: usize, warpgroup: usize, time: u32) -> Result<(), Rival> {
        self.shadow.chunks[offset / CHUNK_BYTES].products[warpgroup] = time;
        self.check_writers(offset)
    }

    #[inline]
    fn check_writers(&self, offset: usize) -> Result<(), Rival> {
        let chunk = &self.shadow.chunks[offset / CHUNK_BYTES];
        if !self.known.has(chunk.copy) {
            return Err(Rival::Copy);
        }
        let bytes = &self.shadow.bytes[offset..][..if chunk.is_stored { CHUNK_BYTES } else { 0 }];
        bytes.iter().try_for_each(|byte| self.check_fenced(byte.store))
    }

    fn check_ordered(&self, Stamp { time, thread }: Stamp) -> Result<(), Rival> {
        let is_ordered = self.known.has(Event { agent: self.agents.warp_of(thread), time });
        if is_ordered { Ok(()) } else { Err(Rival::Thread(thread)) }
    }

    fn check_fenced(&self, store: Stamp) -> Result<(), Rival> {
        if self.known.predates_cluster(store.time) {
            return Ok(());
        }
        self.check_ordered(store)?;
        let fences = self.fences.get(store.thread as usize).map_or(&[][..], Vec::as_slice);
        let next = fences.get(fences.partition_point(|&time| time < store.time));
        (next.and_then(|&time| self.check_ordered(Stamp { time, ..store }).ok()))
            .ok_or(Rival::UnfencedStore(store.thread))
    }
}
