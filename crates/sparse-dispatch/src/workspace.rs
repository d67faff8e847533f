//! Working memory for products.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};

use sparse_format::backend::{Footprint, held};

use crate::{Backend, Cpu, Result};

/// Working memory for one product at a time, from [`Plan::workspace`](crate::Plan::workspace).
///
/// It holds nothing between products, so it serves any plan on its device that it is large enough for.
pub struct Workspace<B: Backend = Cpu> {
    pub(crate) scratch: B::Scratch,
}

impl<B: Backend> std::fmt::Debug for Workspace<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Workspace").finish_non_exhaustive()
    }
}

/// Scratch, once there is any, and the last kind of call that it was found to fit.
type Spare<S> = Option<(S, Option<Kind>)>;

/// A width, and whatever else decides how much scratch a call needs.
type Kind = [usize; 2];

/// Room for 1,024 calls at once. Any more allocate their scratch each time.
const GROUPS: usize = 32;
const SLOTS_PER_GROUP: usize = 32;

/// The scratch of the calls that bring none.
///
/// A call takes the first slot that is free, and keeps it locked while it runs. It never waits for
/// one, because in the child of a fork the holder may no longer exist.
pub(crate) struct Spares<S> {
    first: Mutex<Spare<S>>,
    /// For the calls that find the first in use.
    others: Box<[Group<S>; GROUPS]>,
    size: fn(&S) -> Footprint,
    /// The bytes of all the scratch, on the host and on the device.
    held: [AtomicUsize; 2],
}

/// Slots that are made when a call first needs them.
struct Group<S> {
    /// Only the call that sets this makes the slots, as a second would wait inside the `OnceLock`.
    is_claimed: AtomicBool,
    slots: OnceLock<Vec<Mutex<Spare<S>>>>,
}

impl<S> Group<S> {
    fn new() -> Self {
        Self { is_claimed: AtomicBool::new(false), slots: OnceLock::new() }
    }

    /// There are none while another call is making them.
    fn slots(&self) -> &[Mutex<Spare<S>>] {
        match self.slots.get() {
            Some(slots) => slots,
            None if self.is_claimed.swap(true, Ordering::Relaxed) => &[],
            None => {
                self.slots.get_or_init(|| (0..SLOTS_PER_GROUP).map(|_| Mutex::default()).collect())
            }
        }
    }
}

/// Scratch holds nothing between calls, so a panic leaves nothing to repair.
#[inline]
fn try_borrow<S>(slot: &Mutex<S>) -> Option<MutexGuard<'_, S>> {
    match slot.try_lock() {
        Ok(spare) => Some(spare),
        Err(TryLockError::Poisoned(spare)) => Some(spare.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

impl<S> Spares<S> {
    pub fn new(first: Option<S>, size: fn(&S) -> Footprint) -> Self {
        let Footprint { host, device } = first.as_ref().map(size).unwrap_or_default();
        Self {
            first: Mutex::new(first.map(|scratch| (scratch, None))),
            others: Box::new(std::array::from_fn(|_| Group::new())),
            size,
            held: [host, device].map(AtomicUsize::new),
        }
    }

    pub fn footprint(&self) -> Footprint {
        let [host, device] = self.held.each_ref().map(|bytes| bytes.load(Ordering::Relaxed));
        let slots = self.others.iter().filter_map(|group| group.slots.get()).map(held);
        Footprint { host: host + size_of_val(&*self.others) + slots.sum::<usize>(), device }
    }

    /// Puts scratch in a slot, in place of what was there.
    #[cold]
    fn keep(&self, scratch: S, spare: &mut Spare<S>) {
        let new = (self.size)(&scratch);
        let old =
            spare.replace((scratch, None)).map(|(old, _)| (self.size)(&old)).unwrap_or_default();
        self.held[0].fetch_add(new.host.wrapping_sub(old.host), Ordering::Relaxed);
        self.held[1].fetch_add(new.device.wrapping_sub(old.device), Ordering::Relaxed);
    }

    /// Lends `run` scratch that `fits` this kind of call. `make` makes it, if none at hand will do.
    #[inline]
    pub fn lend<Operands>(
        &self,
        fits: impl Fn(&S) -> bool,
        (operands, kind): (Operands, Kind),
        make: impl FnOnce(&Operands) -> Result<S>,
        run: impl FnOnce(Operands, &mut S) -> Result<()>,
    ) -> Result<()> {
        let other = || self.others.iter().flat_map(Group::slots).find_map(try_borrow);
        let Some(mut spare) = try_borrow(&self.first).or_else(other) else {
            let mut scratch = make(&operands)?;
            return run(operands, &mut scratch);
        };
        if !spare.as_ref().is_some_and(|(scratch, last)| *last == Some(kind) || fits(scratch)) {
            self.keep(make(&operands)?, &mut spare);
        }
        let (scratch, last) = spare.as_mut().expect("it was filled above");
        *last = Some(kind);
        run(operands, scratch)
    }
}

/// [`Spares::lend`], for a call that knows the bytes that it needs.
pub(crate) fn lend_bytes<B: Backend, Operands>(
    spares: &Spares<B::Scratch>,
    (backend, bytes): (&B, usize),
    operands: Operands,
    run: impl FnOnce(Operands, &mut B::Scratch) -> Result<()>,
) -> Result<()> {
    let fits = |scratch: &_| backend.scratch_len(scratch).is_ok_and(|len| len >= bytes);
    spares.lend(fits, (operands, [bytes, 0]), |_| backend.scratch(bytes).map_err(Into::into), run)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_that_a_fork_cut_off_are_passed_over_and_the_next_is_reused() {
        let spares = Spares::new(None, |()| Footprint::default());
        std::mem::forget(spares.first.lock());
        spares.others[0].is_claimed.store(true, Ordering::Relaxed);
        spares.others[1].slots().iter().for_each(|slot| std::mem::forget(slot.lock()));
        let mut made = 0;
        for _ in 0..3 {
            let make = |_: &()| Ok(()).inspect(|()| made += 1);
            spares.lend(|()| true, ((), [1, 0]), make, |(), _| Ok(())).unwrap();
        }
        assert_eq!(made, 1);
    }
}
