//! A lock that is free in the child of a fork, where the threads that held it are gone.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock, RwLockWriteGuard};

use pyo3::prelude::*;

/// It is read while any [`Locked`] is in use, and written across a fork.
static GATE: RwLock<()> = RwLock::new(());

thread_local! {
    static FORKING: Cell<Option<RwLockWriteGuard<'static, ()>>> = const { Cell::new(None) };
}

/// Nobody waits for it while holding the GIL.
pub struct Locked<T>(RwLock<T>);

impl<T> Locked<T> {
    pub fn new(value: T) -> Self {
        Self(RwLock::new(value))
    }

    pub fn read<R>(&self, work: impl FnOnce(&T) -> R) -> R {
        let _gate = GATE.read();
        work(&self.0.read().expect("a panic is our bug"))
    }

    pub fn write<R>(&self, work: impl FnOnce(&mut T) -> R) -> R {
        let _gate = GATE.read();
        work(&mut self.0.write().expect("a panic is our bug"))
    }
}

/// Waits for the calls in progress, and holds back new ones.
#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    py.detach(|| FORKING.set(Some(GATE.write().unwrap_or_else(PoisonError::into_inner))));
}

#[pyfunction]
pub fn after_fork() {
    FORKING.take();
}
