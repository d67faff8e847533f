//! Working memory for products.

use std::sync::{Mutex, PoisonError, TryLockError};

use crate::backend::parts::Scratched;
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

/// The scratch of the calls that bring none. No call waits for another's product.
pub(crate) struct Spares<S> {
    /// It stays locked while it is used, so a lone caller pays for one lock and moves nothing.
    first: Mutex<Spare<S>>,
    /// For the calls that find the first in use.
    others: Mutex<Vec<Spare<S>>>,
}

impl<S> Spares<S> {
    pub fn new(first: Spare<S>) -> Self {
        Self { first: Mutex::new(first), others: Mutex::default() }
    }

    /// Lends `run` scratch that fits `user` at this width. `make` makes it, if none at hand will do.
    #[inline]
    pub fn lend<B: Backend<Scratch = S>, Operands>(
        &self,
        user: &impl Scratched<B>,
        (operands, width): (Operands, usize),
        make: impl FnOnce(&Operands) -> Result<S>,
        run: impl FnOnce(Operands, &mut S) -> Result<()>,
    ) -> Result<()> {
        let with = |spare: &mut Spare<S>| match spare {
            Some((scratch, made_for)) if width == *made_for || user.fits(scratch, width) => {
                run(operands, scratch)
            }
            _ => {
                let scratch = make(&operands)?;
                run(operands, &mut spare.insert((scratch, width)).0)
            }
        };
        let others = || self.others.lock().unwrap_or_else(PoisonError::into_inner);
        match self.first.try_lock() {
            Ok(mut first) => with(&mut first),
            Err(TryLockError::Poisoned(first)) => with(&mut first.into_inner()),
            Err(TryLockError::WouldBlock) => {
                let mut spare = others().pop().flatten();
                let result = with(&mut spare);
                others().push(spare);
                result
            }
        }
    }
}
