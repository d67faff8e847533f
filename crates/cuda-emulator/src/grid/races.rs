//! Finds a store and a load of one shared byte, by two threads, with no barrier between them.
//!
//! Changing the order shows such a race only in some launches; this shows it in every one. When in
//! doubt it stays silent: any warp-wide instruction orders its whole warp, and any wider one, or
//! an atomic or volatile access, orders the whole block.

use std::ops::Range;

use super::address_space::Access;
use crate::architecture::WARP_SIZE;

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

/// Time moves on at each barrier, so an older stamp is ordered before whatever comes next.
#[derive(Default)]
struct Clock {
    now: u32,
    block_barrier: u32,
    warp_barriers: [u32; 32],
}

impl Clock {
    fn is_concurrent(&self, earlier: Stamp, thread: u32) -> bool {
        let warp = thread / WARP_SIZE;
        earlier.time >= self.block_barrier
            && earlier.thread != thread
            && (earlier.thread / WARP_SIZE != warp
                || earlier.time >= self.warp_barriers[warp as usize])
    }
}

#[derive(Default)]
pub struct Races {
    clock: Clock,
    /// By the start of each allocation, one history per byte.
    histories: Vec<(usize, Vec<History>)>,
}

impl Races {
    pub fn order_block(&mut self) {
        self.clock.now += 1;
        self.clock.block_barrier = self.clock.now;
    }

    pub fn order_warp_of(&mut self, thread: u32) {
        self.clock.now += 1;
        self.clock.warp_barriers[(thread / WARP_SIZE) as usize] = self.clock.now;
    }

    /// Records an access within `allocation`, and returns a thread that it races with.
    ///
    /// Two stores do not count, as threads often raise one flag together.
    pub fn record(&mut self, allocation: Range<usize>, access: Access, thread: u32) -> Option<u32> {
        let Self { clock, histories } = self;
        let known = histories.iter().position(|(start, _)| *start == allocation.start);
        let index = known.unwrap_or_else(|| {
            histories.push((allocation.start, vec![History::default(); allocation.len()]));
            histories.len() - 1
        });
        let stamp = Stamp { time: clock.now, thread };
        for byte in &mut histories[index].1[access.address - allocation.start..][..access.size] {
            let rival = if access.is_store { byte.load } else { byte.store };
            if clock.is_concurrent(rival, thread) {
                return Some(rival.thread);
            }
            if access.is_store {
                byte.store = stamp;
            } else if !clock.is_concurrent(byte.load, thread) {
                // Another thread's load is kept, since this thread may store next.
                byte.load = stamp;
            }
        }
        None
    }
}
