//! Sparse products whose results are limited only by memory.
//!
//! Each is the function of the same name in the crate's root, with the same bits and the same errors,
//! but gives a [`LargeCsr`]. Those already take operands of any size.

use sparse_cpu::spgemm::{Operations, RealOperations};
use sparse_format::{Field, LargeCsr, Real};

use crate::{AsSparse, Cpu, Error, Result};

/// [`multiply_sparse`](crate::multiply_sparse).
pub fn multiply_sparse<T: Field>(
    cpu: &Cpu,
    a: &impl AsSparse<T>,
    b: &impl AsSparse<T>,
) -> Result<LargeCsr<T>> {
    multiply_up_to(u64::MAX, cpu, a, b)
}

/// [`multiply_top`](crate::multiply_top).
pub fn multiply_top<T: Real>(
    cpu: &Cpu,
    a: &impl AsSparse<T>,
    b: &impl AsSparse<T>,
    count: usize,
    threshold: Option<T>,
) -> Result<LargeCsr<T>> {
    top_up_to(u64::MAX, cpu, (a, b), count, threshold)
}

/// [`gram`](crate::gram).
pub fn gram<T: Real>(cpu: &Cpu, a: &impl AsSparse<T>) -> Result<LargeCsr<T>> {
    a.with_arrays(|a| Ok((RealOperations::get().gram)(cpu, a, u64::MAX)?))
}

/// [`add`](crate::add).
pub fn add<T: Field>(
    cpu: &Cpu,
    alpha: T,
    a: &impl AsSparse<T>,
    beta: T,
    b: &impl AsSparse<T>,
) -> Result<LargeCsr<T>> {
    add_up_to(u64::MAX, cpu, (a, b), [alpha, beta])
}

pub(super) fn multiply_up_to<T: Field>(
    limit: u64,
    cpu: &Cpu,
    a: &impl AsSparse<T>,
    b: &impl AsSparse<T>,
) -> Result<LargeCsr<T>> {
    a.with_arrays(|a| b.with_arrays(|b| Ok((Operations::get()?.multiply)(cpu, [a, b], limit)?)))
}

pub(super) fn top_up_to<T: Real>(
    limit: u64,
    cpu: &Cpu,
    (a, b): (&impl AsSparse<T>, &impl AsSparse<T>),
    count: usize,
    threshold: Option<T>,
) -> Result<LargeCsr<T>> {
    if threshold.is_some_and(|least| least.to_f64().is_nan()) {
        return Err(Error::NanThreshold {});
    }
    a.with_arrays(|a| {
        b.with_arrays(|b| Ok((RealOperations::get().top)(cpu, [a, b], count, threshold, limit)?))
    })
}

pub(super) fn add_up_to<T: Field>(
    limit: u64,
    cpu: &Cpu,
    (a, b): (&impl AsSparse<T>, &impl AsSparse<T>),
    factors: [T; 2],
) -> Result<LargeCsr<T>> {
    a.with_arrays(|a| b.with_arrays(|b| Ok((Operations::get()?.add)(cpu, [a, b], factors, limit)?)))
}
