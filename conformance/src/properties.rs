//! The numerical contract, on seeded random problems.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{Backend, Csr, Element, PlanOptions};
use sparse_io::Generator;

use crate::Scale;
use crate::operands::Operands;
use crate::patterns::{self, Pattern};
use crate::subject::{Subject, reference};

const CARD_FILLING: [&str; 4] = ["stencil27:64", "fem:32", "powerlaw:1000000", "longrows:1000000"];

pub fn check<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let random = &mut Rng::with_seed(T::DTYPE as u64);
    for pattern in patterns::all(subject.scale, random) {
        let context = |check| format!("{check}, on the pattern {:?}", pattern.name);
        exact_sums(subject, &pattern, random).with_context(|| context("exact sums"))?;
        non_finite(subject, &pattern, random).with_context(|| context("NaN and infinity"))?;
        if pattern.is_small() {
            new_values(subject, &pattern, random).with_context(|| context("new values"))?;
        }
        let a = pattern.with_values(|| random.f64() - 0.5);
        rounding(subject, &a, random).with_context(|| context("rounding"))?;
    }
    if subject.scale == Scale::Card {
        for spec in CARD_FILLING {
            rounding(subject, &spec.parse::<Generator>()?.generate()?, random).context(spec)?;
        }
    }
    Ok(())
}

/// Small integers sum exactly in any order, so no tolerance can hide a lost entry.
fn small_integer(random: &mut Rng) -> f64 {
    f64::from(random.i8(-4..=4))
}

fn exact_sums<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    let widths: &[usize] = match subject.scale {
        Scale::Short => &[1, 5],
        _ if pattern.is_small() => &[1, 1, 1, 0, 2, 4, 8, 45],
        _ => &[1, 2],
    };
    // Kernels may store a value that every entry shares only once.
    for (a, widths) in [
        (pattern.with_values(|| small_integer(random)), widths),
        (pattern.with_values(|| -3.0), &widths[..1]),
    ] {
        let plan = subject.plan(a.clone())?;
        for &width in widths {
            let operands = Operands::random(random, a.shape(), width, small_integer);
            subject.expect_exact(&plan, &a, &operands).with_context(|| operands.to_string())?;
        }
    }
    Ok(())
}

/// Padding must not turn an infinity into a NaN, and a stored zero must.
fn non_finite<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    let wild = |random: &mut Rng| match random.u8(..60) {
        0 => f64::NAN,
        1 => f64::INFINITY,
        2 => f64::NEG_INFINITY,
        _ => small_integer(random),
    };
    let mut expect = |a: Csr<T>, width, value: &dyn Fn(&mut Rng) -> f64| {
        let operands = Operands::random(random, a.shape(), width, value);
        let plan = subject.plan(a.clone())?;
        subject.expect_exact(&plan, &a, &operands).with_context(|| operands.to_string())
    };
    let mut values = Rng::with_seed(7);
    let mut positive = || f64::from(values.u8(1..4));
    expect(pattern.with_values(&mut positive), 1, &|_| f64::INFINITY)?;
    if pattern.is_small() {
        expect(pattern.with_values(|| 2.0), 1, &|_| f64::INFINITY)?;
        expect(pattern.with_values(|| f64::INFINITY), 1, &|_| 1.0)?;
        expect(pattern.with_values(|| wild(&mut values)), 9, &wild)?;
    }
    Ok(())
}

fn new_values<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    for transpose in [false, true] {
        let options = PlanOptions::new().transpose(transpose);
        let mut plan = subject.plan_with(pattern.with_values(|| 1.0), options)?;
        let a = pattern.with_values(|| small_integer(random));
        plan.set_values(a.values())?;
        let a = if transpose { a.transposed()? } else { a };
        subject.expect_exact(&plan, &a, &Operands::random(random, a.shape(), 1, small_integer))?;
    }
    Ok(())
}

/// Errors stay within the bound, and are the same errors every time.
fn rounding<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    a: &Csr<T>,
    random: &mut Rng,
) -> Result<()> {
    let operands = Operands::random(random, a.shape(), 1, |random| random.f64() - 0.5);
    let plan = subject.plan(a.clone())?;
    let y = subject.run(&plan, &operands)?;
    let deviation = reference(a, &operands)?.deviation(operands.y.view(&y)?);
    ensure!(deviation.is_within_bound(), "{deviation:?} with {operands}");
    let bits = |y: &[T]| y.iter().map(|value| value.to_f64().to_bits()).collect::<Vec<_>>();
    ensure!(bits(&subject.run(&plan, &operands)?) == bits(&y), "a second run gave other bits");
    Ok(())
}
