//! One suite that holds every kernel of every back end to the numerical contract.
//!
//! It is a library so that the same checks run from `cargo test`, on the emulator, and in the GPU
//! kit on a card.

mod aggregation;
mod changing;
mod complex;
mod eight_bit;
mod mixed;
mod once;
mod operands;
mod patterns;
mod pitfalls;
mod properties;
mod spgemm;
mod subject;
mod training;
mod triangular;

use anyhow::{Context, Result, ensure};
use sparse_dispatch::{Backend, Dtype, Element, Kernel, Target, bf16, f16};

pub use crate::aggregation::check_aggregations;
pub use crate::once::check_single_products;
pub use crate::spgemm::{check_sparse_plans, check_sparse_products};
use crate::subject::Subject;
pub use crate::training::check_training;
pub use crate::triangular::check_solves;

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

/// The target's kernels. If `SPARSE_KERNELS` is set, to parts of names with commas between them,
/// only those whose names contain one.
///
/// # Errors
/// If that leaves none.
pub fn selected_kernels(target: &Target) -> Result<Vec<Kernel>> {
    let parts = std::env::var("SPARSE_KERNELS").unwrap_or_default();
    let mut kernels = target.kernels();
    kernels.retain(|kernel| parts.split(',').any(|part| kernel.name().contains(part.trim())));
    ensure!(!kernels.is_empty(), "SPARSE_KERNELS is {parts:?}, which no kernel's name contains");
    Ok(kernels)
}

/// Checks one of the back end's kernels in every element type it takes.
///
/// # Errors
/// Names the kernel, type, check and element of the first wrong result.
pub fn check_kernel<B: Backend>(backend: &B, kernel: Kernel, scale: Scale) -> Result<()> {
    if kernel.supports(kernel.format(), Dtype::Cf64) {
        return complex::check(backend, kernel, scale)
            .with_context(|| format!("{kernel:?} on {backend:?}"));
    }
    // A CUDA kernel's two 16-bit forms differ only in opcodes, which small problems reach too.
    let is_repeat = scale == Scale::Full
        && matches!(backend.target(), Target::Cuda(_))
        && kernel.supports(kernel.format(), Dtype::F16);
    check_as(backend, kernel, scale, check_floats::<f64, B>)?;
    check_as(backend, kernel, scale, check_floats::<f32, B>)?;
    check_as(backend, kernel, scale, check_floats::<f16, B>)?;
    let bf16_scale = if is_repeat { Scale::Short } else { scale };
    check_as(backend, kernel, bf16_scale, check_floats::<bf16, B>)?;
    check_as(backend, kernel, scale, eight_bit::check_i8)?;
    check_as(backend, kernel, scale, eight_bit::check_e4m3)?;
    mixed::check(backend, kernel, scale)
}

fn check_floats<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    pitfalls::check(subject).and_then(|()| properties::check(subject))
}

fn check_as<T: Element, B: Backend>(
    backend: &B,
    kernel: Kernel,
    scale: Scale,
    check: fn(&Subject<'_, T, B>) -> Result<()>,
) -> Result<()> {
    if !kernel.supports(kernel.format(), T::DTYPE) {
        return Ok(());
    }
    let subject = Subject::new(backend, kernel, scale);
    (check(&subject).and_then(|()| subject.check_share()))
        .with_context(|| format!("{} in {} on {backend:?}", kernel.name(), T::DTYPE))
}

#[cfg(doctest)]
#[doc = include_str!("../../../README.md")]
struct Readme;
