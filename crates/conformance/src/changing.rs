//! A plan whose values change in place, and that multiplies in both orientations.

use anyhow::{Context, Result};
use fastrand::Rng;
use sparse_dispatch::{Backend, Coo, Dtype, Element, Format, Gives, Matrix, PlanOptions, Takes};

use crate::mixed::widened;
use crate::patterns::Pattern;
use crate::properties::small_integer;
use crate::subject::Subject;

/// Entries as a caller might list them: sorted, or shuffled, or with some of them split in two.
pub fn listed<T: Element>(a: &Matrix<T>, random: &mut Rng) -> Result<Coo<T>> {
    let (mut entries, disorder): (Vec<_>, _) = (a.to_csr()?.triplets().collect(), random.u8(..3));
    if disorder == 2 {
        let twins: Vec<_> = entries.iter().copied().filter(|_| random.u8(..3) == 0).collect();
        entries.extend(twins);
    }
    if disorder > 0 {
        random.shuffle(&mut entries);
    }
    Ok(Coo::from_triplets(a.shape(), entries)?)
}

pub fn check<A: Takes<X>, X: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, X, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    let name = pattern.name;
    products::<A, X, Y, B>(subject, pattern, random)
        .with_context(|| format!("changing values of {name:?}"))
}

fn products<A: Takes<X>, X: Gives<Y>, Y: Element, B: Backend>(
    subject: &Subject<'_, X, B>,
    pattern: &Pattern,
    random: &mut Rng,
) -> Result<()> {
    // The transpose of a 2:4 matrix is not 2:4, and padding may swamp that of a large one.
    let scatters = subject.is_on_cpu() && X::DTYPE != Dtype::I8;
    let has_copy = subject.format() != Format::TwoFour && pattern.is_small() && random.bool();
    let options = PlanOptions::new().changing_values(true);
    let options = options.expected_transposed_runs(if has_copy { 1 << 30 } else { 0 });
    // Equal values are those that a layout could store in a form that others do not fit.
    let ones = pattern.with_values::<A>(|| 1.0);
    let list = (ones.format() == Format::Csr).then(|| listed(&ones, random)).transpose()?;
    let mut plan = match &list {
        Some(list) => subject.plan_mixed(list, options)?,
        None => subject.plan_mixed(&ones, options)?,
    };
    let mut new =
        |old: &A| A::from_f64(if old.to_f64() == 0.0 { f64::NAN } else { small_integer(random) });
    let values: Vec<_> =
        list.as_ref().map_or(ones.values(), Coo::values).iter().map(&mut new).collect();
    plan.set_values(&subject.backend.upload(&values)?)?;
    let a = match list {
        Some(mut list) => {
            list.values_mut().copy_from_slice(&values);
            list.to_csr()?.into()
        }
        None => ones.with_values(values)?,
    };
    let (shape, a) = (a.shape(), widened::<A, X>(&a)?.to_csr()?);

    // An infinity reaches the mask, and any padding that was given a value.
    let odds =
        if matches!(X::DTYPE, Dtype::I8 | Dtype::E4m3) { usize::MAX } else { 2 * shape.cols() + 2 };
    let rare = |random: &mut Rng| {
        if random.usize(..odds) == 0 { f64::INFINITY } else { small_integer(random) }
    };
    let widths: &[usize] = if pattern.is_small() { &[1, 2, 5, 21, 40] } else { &[1, 1, 5] };
    let width = widths[random.usize(..widths.len())];
    subject.expect_exact(&plan, &a, &subject.operands::<Y>(random, shape, width, rare))?;
    if scatters || has_copy {
        let width = widths[random.usize(..widths.len())];
        let operands = subject.operands::<Y>(random, shape.transposed(), width, rare);
        subject.expect_exact(&plan, &a, &operands.transposing())?;
    }
    Ok(())
}
