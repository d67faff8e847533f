//! Working memory for products.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::{Backend, Cpu};

/// Working memory for one product at a time, from [`Plan::workspace`](crate::Plan::workspace).
pub struct Workspace<B: Backend = Cpu> {
    /// One for each of the plan's formats.
    pub(crate) scratch: Vec<B::Scratch>,
}

impl<B: Backend> std::fmt::Debug for Workspace<B> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Workspace").finish_non_exhaustive()
    }
}

/// The workspaces of the calls that bring none. A call holds one, but never the lock, while it runs.
pub(crate) struct Spares<B: Backend>(Mutex<Vec<Workspace<B>>>);

impl<B: Backend> Spares<B> {
    pub fn new() -> Self {
        Self(Mutex::new(Vec::new()))
    }

    pub fn take(&self) -> Option<Workspace<B>> {
        self.lock().pop()
    }

    pub fn give_back(&self, workspace: Workspace<B>) {
        self.lock().push(workspace);
    }

    fn lock(&self) -> MutexGuard<'_, Vec<Workspace<B>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
