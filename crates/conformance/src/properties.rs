//! The numerical contract, on seeded random problems.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Activation, Backend, Element, Format, Gives, Matrix, Plan, PlanOptions, Product, Takes,
};
use sparse_io::Generator;

use crate::patterns::Pattern;
use crate::subject::{Subject, reference};
use crate::{Scale, changing};

const EVEN_ROWS: [&str; 2] = ["stencil27:48", "fem:24"];
const SKEWED_ROWS: [&str; 2] = ["powerlaw:300000", "longrows:300000"];

pub fn check<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let random = &mut Rng::with_seed(T::DTYPE as u64);
    for pattern in subject.patterns(random) {
        let context = |check| format!("{check}, on the pattern {:?}", pattern.name);
        exact_sums(subject, &pattern, random).with_context(|| context("exact sums"))?;
        if pattern.own_widths.is_some() {
            continue;
        }
        non_finite(subject, &pattern, random).with_context(|| context("NaN and infinity"))?;
        if pattern.is_small() {
            new_values::<T, T, B>(subject, &pattern, random)
                .with_context(|| context("new values"))?;
        }
        if !pattern.is_small() && (subject.scale == Scale::Card || subject.is_on_cpu()) {
            changing::check::<T, T, T, B>(subject, &pattern, random)?;
        }
        let a = pattern.with_values(|| random.f64() - 0.5);
        rounding::<T, T, B>(subject, &a, random).with_context(|| context("rounding"))?;
    }
    let card_filling = match subject.format() {
        format if subject.scale < Scale::Card || format.is_structured() => Vec::new(),
        // These would be nearly all padding.
        Format::Dense | Format::Bitmap => Vec::new(),
        Format::Ell => EVEN_ROWS.to_vec(),
        _ => [EVEN_ROWS, SKEWED_ROWS].concat(),
    };
    for spec in card_filling {
        let a = spec.parse::<Generator>()?.generate()?;
        rounding::<T, T, B>(subject, &a.into(), random).context(spec)?;
    }
    Ok(())
}

/// Small integers sum exactly in any order, so no tolerance can hide a lost entry.
pub fn small_integer(random: &mut Rng) -> f64 {
    f64::from(random.i8(-4..=4))
}

fn expect_exact<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    a: &Matrix<T>,
    widths: &[usize],
    random: &mut Rng,
    value: impl Fn(&mut Rng) -> f64,
) -> Result<()> {
    let (plan, a) = (subject.plan(a.clone())?, a.to_csr()?);
    widths.iter().try_for_each(|&width| {
        let operands = subject.operands::<T>(random, a.shape(), width, &value);
        subject.expect_exact(&plan, &a, &operands)
    })
}

fn exact_sums<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    let a = pattern.with_values(|| small_integer(random));
    expect_exact(subject, &a, subject.widths(pattern), random, small_integer)?;
    if subject.format().is_structured() {
        return Ok(());
    }
    // Kernels may store values that repeat, or one that every entry shares, only once.
    let rare = pattern.with_values(|| if random.u8(..100) == 0 { 2.0 } else { 1.0 });
    expect_exact(subject, &rare, &[1], random, small_integer)?;
    expect_exact(subject, &pattern.with_values(|| -3.0), &[1], random, small_integer)
}

/// Padding must not turn an infinity into a NaN, and a stored zero must.
fn non_finite<T: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    let one_in = |odds: usize| {
        move |random: &mut Rng| match random.usize(..3 * odds) {
            0 => f64::NAN,
            1 => f64::INFINITY,
            2 => f64::NEG_INFINITY,
            _ => small_integer(random),
        }
    };
    let positive = pattern.with_values(|| f64::from(random.u8(1..4)));
    expect_exact(subject, &positive, &[1], random, |_| f64::INFINITY)?;
    if pattern.is_small() {
        // About one to a column of X, so that most rows miss it and must stay finite.
        let widths: &[usize] = if subject.is_wide() { &[9] } else { &[1, 1, 4] };
        expect_exact(subject, &positive, widths, random, one_in(positive.shape().cols() + 1))?;
        expect_exact(subject, &pattern.with_values(|| 2.0), &[1], random, |_| f64::INFINITY)?;
        expect_exact(subject, &pattern.with_values(|| f64::INFINITY), &[1], random, |_| 1.0)?;
        expect_exact(
            subject,
            &pattern.with_values(|| one_in(20)(random)),
            &[5],
            random,
            one_in(20),
        )?;
    }
    Ok(())
}

pub fn new_values<T: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    // The transpose of a 2:4 matrix is not 2:4.
    for transpose in
        [false, true].into_iter().filter(|&t| !t || subject.format() != Format::TwoFour)
    {
        let ones = pattern.with_values(|| 1.0);
        let mut plan = subject.plan_with(ones.clone(), PlanOptions::new().transpose(transpose))?;
        // Only the parts of edge blocks outside the matrix are not 1, and nothing may read those.
        let new = |old: &T| {
            T::from_f64(if old.to_f64() == 1.0 { small_integer(random) } else { f64::NAN })
        };
        let a = ones.with_values(ones.values().iter().map(new).collect())?;
        let mut workspace = plan.workspace(1)?;
        plan.set_values(&subject.backend.upload(a.values())?)?;
        // Equal values pack best, so this workspace would be too small if its size followed them.
        let x = subject.backend.zeros::<T>(plan.shape().cols())?;
        let mut y = subject.backend.zeros::<Y>(plan.shape().rows())?;
        plan.multiply_with(Product::<T, _>::new::<Y>(&x, &mut y), &mut workspace)?;
        let a = if transpose { a.transposed()? } else { a }.to_csr()?;
        subject.expect_exact(
            &plan,
            &a,
            &subject.operands::<Y>(random, a.shape(), 2, small_integer),
        )?;
    }
    changing::check::<T, T, Y, B>(subject, pattern, random)
}

/// Errors stay within the bound, and are the same errors every time.
pub fn rounding<T: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    a: &Matrix<T>,
    random: &mut Rng,
) -> Result<()> {
    let width = if subject.is_wide() { 5 } else { 1 };
    plan_rounding::<T, Y, B>(subject, (&subject.plan(a.clone())?, a), width, random)
}

/// The same, for a plan of `a`'s values in any type.
pub fn plan_rounding<T: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    (plan, a): (&Plan<impl Takes<T>, B, T>, &Matrix<T>),
    width: usize,
    random: &mut Rng,
) -> Result<()> {
    let mut operands =
        subject.operands::<Y>(random, a.shape(), width, |random| 8.0 * random.f64() - 4.0);
    if random.bool() {
        operands.activation = [Activation::Gelu, Activation::Silu][random.usize(..2)];
    }
    let y = subject.run(plan, &operands)?;
    let expected = reference(&*a.to_csr()?, &operands)?.allowing_for(subject.kernel);
    let deviation = expected.deviation(operands.y.view(&y)?);
    ensure!(deviation.is_within_bound(), "{deviation:?} with {operands}");
    let bits = |y: &[Y]| y.iter().map(|value| value.to_f64().to_bits()).collect::<Vec<_>>();
    ensure!(bits(&subject.run(plan, &operands)?) == bits(&y), "a second run gave other bits");
    Ok(())
}
