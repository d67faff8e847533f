//! What the protocol in `slot.rs` is built from. The model swaps these for loom's.

pub(super) use std::sync::atomic::{AtomicBool, AtomicU64, fence};
pub(super) use std::thread::{Thread, park};

use super::slot::JobSlot;

pub(super) struct UnsafeCell<T>(std::cell::UnsafeCell<T>);

impl<T> UnsafeCell<T> {
    pub fn with<R>(&self, read: impl FnOnce(*const T) -> R) -> R {
        read(self.0.get())
    }

    pub fn with_mut<R>(&self, write: impl FnOnce(*mut T) -> R) -> R {
        write(self.0.get())
    }
}

pub(super) const fn empty_slot() -> JobSlot {
    let (state, left, job) =
        (AtomicU64::new(0), AtomicU64::new(0), std::cell::UnsafeCell::new(None));
    JobSlot { state, left, job: UnsafeCell(job), panicked: AtomicBool::new(false) }
}

/// One turn of a wait. It spins, but now and then offers the core to the thread it may be waiting for.
pub(crate) fn pause(turns: &mut u32) {
    const SPINS_PER_YIELD: u32 = 512;
    *turns = (*turns + 1) % SPINS_PER_YIELD;
    if *turns == 0 { std::thread::yield_now() } else { std::hint::spin_loop() }
}
