//! One suite that holds every kernel of every back end to the numerical contract.
//!
//! It is a library so that the same checks run from `cargo test`, on the emulator, and in the GPU
//! kit on a card.

mod operands;
mod patterns;
mod pitfalls;
mod properties;
mod subject;
mod training;

use anyhow::{Context, Result};
use sparse_dispatch::{Backend, Element, Kernel, bf16, f16};

use crate::subject::Subject;
pub use crate::training::check_training;

/// How much to check.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scale {
    /// A few small problems, for slow checkers such as compute-sanitizer.
    Short,
    /// Every check, at sizes that the emulator gets through quickly.
    Full,
    /// Also matrices large enough to fill a card.
    Card,
}

/// Checks one of the back end's kernels in every element type it takes.
///
/// # Errors
/// Names the kernel, type, check and element of the first wrong result.
pub fn check_kernel<B: Backend>(backend: &B, kernel: Kernel, scale: Scale) -> Result<()> {
    check_as::<f64, B>(backend, kernel, scale)?;
    check_as::<f32, B>(backend, kernel, scale)?;
    check_as::<f16, B>(backend, kernel, scale)?;
    check_as::<bf16, B>(backend, kernel, scale)
}

fn check_as<T: Element, B: Backend>(backend: &B, kernel: Kernel, scale: Scale) -> Result<()> {
    if !kernel.supports(kernel.format(), T::DTYPE) {
        return Ok(());
    }
    let subject = Subject::<T, B>::new(backend, kernel, scale);
    (pitfalls::check(&subject).and_then(|()| properties::check(&subject)))
        .with_context(|| format!("{} in {} on {backend:?}", kernel.name(), T::DTYPE))
}

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;
