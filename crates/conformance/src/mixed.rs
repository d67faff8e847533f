//! The contract where the types differ: an X wider than the matrix, and a Y wider than X.

use anyhow::{Context, Result};
use fastrand::Rng;
use sparse_dispatch::{Backend, Element, Gives, Kernel, Matrix, PlanOptions, Takes, bf16, f16};

use crate::properties::{plan_rounding, small_integer};
use crate::subject::Subject;
use crate::{Scale, changing};

pub fn check<B: Backend>(backend: &B, kernel: Kernel, scale: Scale) -> Result<()> {
    check_types::<f16, f16, f32, B>(backend, kernel, scale)?;
    check_types::<bf16, bf16, f32, B>(backend, kernel, scale)?;
    check_types::<f16, f32, f32, B>(backend, kernel, scale)?;
    check_types::<bf16, f32, f32, B>(backend, kernel, scale)?;
    check_types::<i8, f16, f32, B>(backend, kernel, scale)?;
    check_types::<i8, bf16, bf16, B>(backend, kernel, scale)?;
    check_types::<i8, f32, f32, B>(backend, kernel, scale)
}

fn check_types<A: Takes<X>, X: Gives<Y>, Y: Element, B: Backend>(
    backend: &B,
    kernel: Kernel,
    scale: Scale,
) -> Result<()> {
    if !kernel.supports_mixed(kernel.format(), A::DTYPE, X::DTYPE) {
        return Ok(());
    }
    products::<A, X, Y, B>(&Subject::new(backend, kernel, scale)).with_context(|| {
        let (name, a, x, y) = (kernel.name(), A::DTYPE, X::DTYPE, Y::DTYPE);
        format!("{name} with {a} times {x} into {y} on {backend:?}")
    })
}

/// The large patterns probe indices, which do not depend on the types, so only a card gets them.
fn products<A: Takes<X>, X: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, X, B>,
) -> Result<()> {
    let random = &mut Rng::with_seed(A::DTYPE as u64 * 8 + X::DTYPE as u64);
    let mut patterns = subject.patterns(random);
    patterns.retain(|pattern| pattern.is_small() || subject.scale == Scale::Card);
    for pattern in patterns {
        let mut check = || {
            let a: Matrix<A> = pattern.with_values(|| small_integer(random));
            let mut plan = subject.plan_mixed(a.clone(), PlanOptions::new())?;
            let (csr, widths) = (widened(&a)?.to_csr()?, subject.widths(&pattern));
            let width = widths[random.usize(..widths.len())];
            let operands = subject.operands::<Y>(random, a.shape(), width, small_integer);
            subject.expect_exact(&plan, &csr, &operands).context("exact sums")?;

            let odds = a.shape().cols() + 1;
            let rare =
                |random: &mut Rng| if random.usize(..odds) == 0 { f64::INFINITY } else { 1.0 };
            let operands = subject.operands::<Y>(random, a.shape(), 2, rare);
            subject.expect_exact(&plan, &csr, &operands).context("infinities")?;

            changing::check::<A, X, Y, B>(subject, &pattern, random)?;

            // An X that was rounded to the matrix's type, or sums rounded to X's, would pass the bound.
            let a: Matrix<A> = pattern.with_values(|| 255.0 * random.f64() - 128.0);
            plan.set_values(&subject.backend.upload(a.values())?)?;
            let width = [1, 11][random.usize(..2)];
            plan_rounding::<X, Y, B>(subject, (&plan, &widened(&a)?), width, random)
        };
        check().with_context(|| format!("on the pattern {:?}", pattern.name))?;
    }
    Ok(())
}

pub fn widened<A: Element, X: Element>(a: &Matrix<A>) -> Result<Matrix<X>> {
    Ok(a.with_values(a.values().iter().map(|value| X::from_f64(value.to_f64())).collect())?)
}
