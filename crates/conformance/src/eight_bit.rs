//! The contract for `i8` and `e4m3`: exact sums, every type of Y, saturation and NaN.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Backend, Csr, E4m3, Element, Error, Format, Gives, Matrix, OperandError, Plan, Product, Shape,
    Target, TwoFour, bf16, f16,
};

use crate::Scale;
use crate::operands::{Arrangement, Operand, Operands, elements};
use crate::patterns::Pattern;
use crate::pitfalls::{expect, matrix, scales};
use crate::properties::{new_values, rounding, small_integer};
use crate::subject::{Subject, reference};

/// The most columns whose sums always fit an `i32`.
fn deepest(format: Format) -> usize {
    if format == Format::TwoFour { 262_140 } else { 131_071 }
}

trait EightBit: Gives<f32> + Gives<f16> + Gives<bf16> {}

impl EightBit for i8 {}
impl EightBit for E4m3 {}

pub fn check_i8<B: Backend>(subject: &Subject<'_, i8, B>) -> Result<()> {
    let random = &mut Rng::with_seed(1);
    // A quarter are at the ends of the range, where pairs of products pass 16 bits.
    let any = |random: &mut Rng| match random.u8(..8) {
        0 => -128.0,
        1 => 127.0,
        _ => f64::from(random.i8(..)),
    };
    for pattern in subject.patterns(random) {
        let a = pattern.with_values(|| any(random));
        if a.shape().cols() > deepest(subject.format()) {
            continue;
        }
        let (plan, csr) = (subject.plan(a.clone())?, a.to_csr()?);
        let mut check = || {
            for &width in subject.widths(&pattern) {
                exact::<_, i32, B>(subject, (&plan, &csr), width, random, any)?;
            }
            each_output(subject, &pattern, &a, random)
        };
        check().with_context(|| format!("on the pattern {:?}", pattern.name))?;
    }
    epilogues(subject)?;
    new_csr_values(subject).context("new values for CSR")?;
    extremes(subject).context("the largest sums")?;
    refusals(subject).context("refusals")
}

pub fn check_e4m3<B: Backend>(subject: &Subject<'_, E4m3, B>) -> Result<()> {
    let random = &mut Rng::with_seed(2);
    let rare_nan =
        |random: &mut Rng| if random.u8(..100) == 0 { f64::NAN } else { small_integer(random) };
    for pattern in subject.patterns(random) {
        let mut check = || {
            let a = pattern.with_values(|| small_integer(random));
            let (plan, csr) = (subject.plan(a.clone())?, a.to_csr()?);
            for &width in subject.widths(&pattern) {
                exact::<_, f32, B>(subject, (&plan, &csr), width, random, small_integer)?;
            }
            if pattern.is_small() {
                let a = pattern.with_values(|| rare_nan(random));
                let (plan, csr) = (subject.plan(a.clone())?, a.to_csr()?);
                exact::<_, f32, B>(subject, (&plan, &csr), 19, random, rare_nan).context("NaN")?;
            }
            let a = pattern.with_values(|| 8.0 * random.f64().powi(3) - 2.0);
            each_output(subject, &pattern, &a, random)
        };
        check().with_context(|| format!("on the pattern {:?}", pattern.name))?;
    }
    epilogues(subject)?;
    new_csr_values(subject).context("new values for CSR")?;
    fill(subject).context("fill")?;
    subnormal_factor(subject).context("a subnormal factor")?;
    every_value(subject).context("every value")
}

/// The first product has the exponent of one 8 times its size. Hopper then cuts off all the others.
fn subnormal_factor<B: Backend>(subject: &Subject<'_, E4m3, B>) -> Result<()> {
    let value = |term| if term == 0 { 1.0 / 512.0 } else { 1.0 / 64.0 };
    let entries: Vec<_> = (0..32).map(|term| (0, 2 * term, value(term))).collect();
    let a = matrix((1, 64), &entries)?.to_csr()?;
    let mut x = [1.875 / 64.0; 64];
    x[0] = 256.0;
    let operands = Operands::<_, f32>::plain(Operand::vector(&x), Operand::vector(&[0.0]), 0.0);
    let y = subject.run(&subject.plan(a.clone())?, &operands)?;
    let expected = reference(&a, &operands)?.allowing_for(subject.kernel);
    let deviation = expected.deviation(operands.y.view(&y)?);
    ensure!(deviation.is_within_bound(), "{y:?} has {deviation:?}");
    Ok(())
}

/// A NaN in X reaches the rows that have an entry there, and not those that have only fill.
fn fill<B: Backend>(subject: &Subject<'_, E4m3, B>) -> Result<()> {
    let plan = subject.plan(matrix((3, 16), &[(0, 0, 1.0), (1, 1, 2.0)])?)?;
    let mut x = [3.0; 16];
    x[0] = f64::NAN;
    let operands = Operands::<_, f32>::plain(Operand::vector(&x), Operand::vector(&[7.0; 3]), 0.0);
    expect(&subject.run(&plan, &operands)?, &[f64::NAN, 6.0, 0.0])?;

    let random = &mut Rng::with_seed(3);
    let rare_nan =
        |random: &mut Rng| if random.u8(..16) == 0 { f64::NAN } else { small_integer(random) };
    let entry = |index: usize| (index / 3, 5 * index % 16, small_integer(random));
    let a = matrix((43, 16), &(0..120).map(entry).collect::<Vec<_>>())?.to_csr()?;
    let a = (&subject.plan(a.clone())?, &a);
    exact::<_, E4m3, B>(subject, a, 9, random, rare_nan)?;
    exact::<_, f16, B>(subject, a, 4, random, rare_nan)?;
    exact::<_, bf16, B>(subject, a, 1, random, rare_nan)?;
    exact::<_, f32, B>(subject, a, 200, random, rare_nan)
}

fn exact<T: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, T, B>,
    (plan, a): (&Plan<T, B>, &Csr<T>),
    width: usize,
    random: &mut Rng,
    value: impl FnMut(&mut Rng) -> f64,
) -> Result<()> {
    subject.expect_exact(plan, a, &subject.operands::<Y>(random, a.shape(), width, value))
}

/// Small integers give each type's exact result, and `a` one within its bound.
fn each_output<T: EightBit, B: Backend>(
    subject: &Subject<'_, T, B>,
    pattern: &Pattern,
    a: &Matrix<T>,
    random: &mut Rng,
) -> Result<()> {
    if pattern.own_widths.is_some() {
        return Ok(());
    }
    rounding::<T, f32, B>(subject, a, random).context("rounding")?;
    if !pattern.is_small() {
        return Ok(());
    }
    rounding::<T, T, B>(subject, a, random).context("rounding")?;
    new_values::<T, f32, B>(subject, pattern, random).context("new values")?;
    let a = pattern.with_values(|| small_integer(random));
    let a = (&subject.plan(a.clone())?, &*a.to_csr()?);
    exact::<T, T, B>(subject, a, 36, random, small_integer)?;
    exact::<T, f32, B>(subject, a, 12, random, small_integer)?;
    exact::<T, f16, B>(subject, a, 7, random, small_integer)?;
    exact::<T, bf16, B>(subject, a, 20, random, small_integer)
}

fn epilogues<T: EightBit, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    (scales::<T, T, B>(subject))
        .and_then(|()| scales::<T, f32, B>(subject))
        .and_then(|()| scales::<T, f16, B>(subject))
        .and_then(|()| scales::<T, bf16, B>(subject))
        .context("every option at once")?;
    own_rounding(subject).context("rounding to the input's type")
}

/// A CSR matrix that needs no fill takes its new values on the back end.
fn new_csr_values<T: EightBit, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let entries: Vec<_> = (0..8).map(|index| (0, 2 * index, 1.0)).collect();
    let mut plan = subject.plan(matrix((1, 16), &entries)?.to_csr()?)?;
    plan.set_values(&subject.backend.upload(&[T::from_f64(3.0); 8])?)?;
    let operands =
        Operands::<T, f32>::plain(Operand::vector(&[1.0; 16]), Operand::vector(&[0.0]), 0.0);
    expect(&subject.run(&plan, &operands)?, &[24.0])
}

/// Row scales carry every value of the type, every tie and its neighbours, and what lies beyond.
fn own_rounding<T: Element, B: Backend>(subject: &Subject<'_, T, B>) -> Result<()> {
    let mut values: Vec<_> = every::<T>().filter(|value| !value.is_nan()).collect();
    values.sort_by(f64::total_cmp);
    let ties = values.windows(2).map(|pair| (pair[0] + pair[1]) as f32 / 2.0);
    let mut results: Vec<_> =
        ties.flat_map(|tie| [tie.next_down(), tie, tie.next_up()]).map(f64::from).collect();
    results.extend(values);
    results.extend([1e-9, 470.0, -1e9, 1e30, f64::INFINITY, f64::NEG_INFINITY, f64::NAN]);
    let entries: Vec<_> = (0..results.len()).map(|row| (row, 0, 1.0)).collect();
    let a = matrix((results.len(), 16), &entries)?.to_csr()?;
    let plain = Operands::<T>::plain(Operand::vector(&[1.0; 16]), Operand::vector(&results), 0.0);
    let operands = Operands { scales: [Some(elements(&results)), None], ..plain };
    subject.expect_exact(&subject.plan(a.clone())?, &a, &operands)
}

/// The 256 values of an 8-bit type.
fn every<T: Element>() -> impl Iterator<Item = f64> {
    (0..=u8::MAX).map(|bits| bytemuck::cast::<u8, T>(bits).to_f64())
}

/// Every value of A meets 1 and every value of X meets 1, so each must be decoded exactly.
fn every_value<B: Backend>(subject: &Subject<'_, E4m3, B>) -> Result<()> {
    let entries: Vec<_> = every::<E4m3>().enumerate().map(|(row, a)| (row, row % 16, a)).collect();
    let plan = subject.plan(matrix((256, 16), &entries)?)?;
    let operands =
        Operands::<_, f32>::plain(Operand::vector(&[1.0; 16]), Operand::vector(&[0.0; 256]), 0.0);
    expect(&subject.run(&plan, &operands)?, &every::<E4m3>().collect::<Vec<_>>())?;

    let entries: Vec<_> = (0..16).map(|row| (row, row, 1.0)).collect();
    let a = Matrix::from(matrix((16, 16), &entries)?.to_csr()?).convert(subject.format())?;
    for arrangement in [Arrangement::RowMajor, Arrangement::ColMajor] {
        let (shape, mut values) = (Shape::new(16, 16), every::<E4m3>());
        let x = Operand::new(shape, arrangement, || values.next().expect("there are 256"));
        let operands = Operands::<_, f32>::plain(x, Operand::new(shape, arrangement, || 0.0), 0.0);
        subject.expect_exact(&subject.plan(a.clone())?, &*a.to_csr()?, &operands)?;
    }
    Ok(())
}

/// One row of `value`, which keeps the first two positions of each group.
fn constant_row(cols: usize, value: i8) -> Result<TwoFour<i8>> {
    let word = |first: usize| 0x3333_3333 >> (32 - (cols - first).min(32));
    Ok(TwoFour::new((1, cols), (0..cols).step_by(32).map(word).collect(), vec![value; cols / 2])?)
}

fn extremes<B: Backend>(subject: &Subject<'_, i8, B>) -> Result<()> {
    let is_fast =
        subject.scale == Scale::Card || matches!(subject.backend.target(), Target::Cpu { .. });
    // Even the shorter sums are past what an `f32` holds exactly.
    let cols = if is_fast { deepest(subject.format()) / 4 * 4 } else { 2084 };
    for (a, x) in [(-128, -128.0), (-128, 127.0), (127, -128.0), (127, 127.0)] {
        let x_column = Operand::vector(&vec![x; cols]);
        let operands = Operands::<_, i32>::plain(x_column, Operand::vector(&[1.0]), 1.0);
        let y = subject.run(&subject.plan(constant_row(cols, a)?)?, &operands)?;
        expect(&y, &[1.0 + f64::from(a) * x * (cols / 2) as f64])?;
    }
    Ok(())
}

fn refusals<B: Backend>(subject: &Subject<'_, i8, B>) -> Result<()> {
    let limit = deepest(subject.format());
    let cols = (limit + 1).next_multiple_of(4);
    let refusal = subject.plan(constant_row(cols, 1)?).err().map(|error| error.to_string());
    let expected = format!(
        "sums over {cols} columns of i8 could overflow an i32; the limit is {limit} columns"
    );
    ensure!(refusal == Some(expected), "too many columns gave {refusal:?}");

    let (backend, plan) = (subject.backend, subject.plan(constant_row(16, 1)?)?);
    let (x, mut y) = (backend.upload(&[1; 16])?, backend.upload(&[7])?);
    let result = plan.multiply(Product::new::<i32>(&x, &mut y).with_alpha(2.0));
    let is_refused = matches!(result, Err(Error::Operand(OperandError::InexactSums { .. })));
    ensure!(is_refused, "scaling exact sums gave {result:?}");
    expect(&backend.download(&y)?, &[7.0])
}
