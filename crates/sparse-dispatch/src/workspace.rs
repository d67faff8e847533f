//! Working memory for products.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, TryLockError};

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

/// Scratch and the width that it was made for, once there is any.
type Spare<S> = Option<(S, usize)>;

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
    pub fn new(first: Spare<S>) -> Self {
        Self { first: Mutex::new(first), others: Box::new(std::array::from_fn(|_| Group::new())) }
    }

    /// Lends `run` scratch that `fits` this width. `make` makes it, if none at hand will do.
    #[inline]
    pub fn lend<Operands>(
        &self,
        fits: impl Fn(&S) -> bool,
        (operands, width): (Operands, usize),
        make: impl FnOnce(&Operands) -> Result<S>,
        run: impl FnOnce(Operands, &mut S) -> Result<()>,
    ) -> Result<()> {
        let with = |spare: &mut Spare<S>| match spare {
            Some((scratch, made_for)) if width == *made_for || fits(scratch) => {
                run(operands, scratch)
            }
            _ => {
                let scratch = make(&operands)?;
                run(operands, &mut spare.insert((scratch, width)).0)
            }
        };
        let other = || self.others.iter().flat_map(Group::slots).find_map(try_borrow);
        with(try_borrow(&self.first).or_else(other).as_deref_mut().unwrap_or(&mut None))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_that_a_fork_cut_off_are_passed_over_and_the_next_is_reused() {
        let spares = Spares::new(None);
        std::mem::forget(spares.first.lock());
        spares.others[0].is_claimed.store(true, Ordering::Relaxed);
        spares.others[1].slots().iter().for_each(|slot| std::mem::forget(slot.lock()));
        let mut made = 0;
        for _ in 0..3 {
            let make = |_: &()| Ok(()).inspect(|()| made += 1);
            spares.lend(|()| true, ((), 1), make, |(), _| Ok(())).unwrap();
        }
        assert_eq!(made, 1);
    }
}
