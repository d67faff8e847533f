//! Sums, means, maxima and minima, with a matrix's own values and with those of one call.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Aggregation, Aggregator, Backend, Coo, Csr, DenseRef, Element, Format, Gives, Product,
    Reduction, Shape, bf16, f16,
};

use crate::Scale;
use crate::changing::listed;
use crate::operands::{Arrangement, Operand, Operands};
use crate::patterns;
use crate::properties::small_integer;
use crate::subject::{check_exact, same};

/// Checks every reduction, in every type.
///
/// # Errors
/// Names the check and the first wrong result.
pub fn check_aggregations<B: Backend>(backend: &B, scale: Scale) -> Result<()> {
    let check = || {
        reductions::<f64, f64, B>(backend, scale)?;
        reductions::<f32, f32, B>(backend, scale)?;
        reductions::<f16, f32, B>(backend, scale)?;
        reductions::<bf16, bf16, B>(backend, scale)
    };
    check().with_context(|| format!("aggregating on {backend:?}"))
}

fn reductions<T: Gives<Y>, Y: Element, B: Backend>(backend: &B, scale: Scale) -> Result<()> {
    let random = &mut Rng::with_seed(T::DTYPE as u64);
    let all = [Reduction::Sum, Reduction::Mean, Reduction::Max, Reduction::Min];
    for (turn, pattern) in patterns::all(Format::Csr, scale, random).into_iter().enumerate() {
        let own = listed(&pattern.with_values::<T>(|| small_integer(random)), random)?;
        let aggregator = Aggregator::new(backend, &own)?;
        // The large patterns probe long rows and wide indices, so the types share out the reductions.
        let first = if pattern.is_small() { 0 } else { (turn + T::DTYPE as usize) % all.len() };
        for &reduction in &all[first..if pattern.is_small() { all.len() } else { first + 1 }] {
            let widths: &[usize] =
                if pattern.is_small() { &[0, 1, 3, 8, 13, 32, 45, 70] } else { &[1, 9] };
            for _ in 0..if pattern.is_small() { 2 } else { 1 } {
                let width = widths[random.usize(..widths.len())];
                let case = Case { backend, aggregator: &aggregator, own: &own, reduction, width };
                case.check::<Y>(random).with_context(|| {
                    format!("{reduction:?} of {} on {:?} at width {width}", T::DTYPE, pattern.name)
                })?;
            }
        }
    }
    Ok(())
}

struct Case<'a, T: Element, B: Backend> {
    backend: &'a B,
    aggregator: &'a Aggregator<T, B>,
    own: &'a Coo<T>,
    reduction: Reduction,
    width: usize,
}

impl<T: Element, B: Backend> Case<'_, T, B> {
    fn check<Y: Element>(&self, random: &mut Rng) -> Result<()>
    where
        T: Gives<Y>,
    {
        let &Self { backend, reduction, width, .. } = self;
        let (mut list, has_values, shape) = (self.own.clone(), random.bool(), self.own.shape());
        if has_values {
            list.values_mut().fill_with(|| T::from_f64(small_integer(random)));
        }
        let (a, values) = (list.to_csr()?, backend.upload(list.values())?);
        let rare = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        let arrangement = Arrangement::random(random);
        let x = Operand::new(Shape::new(shape.cols(), width), arrangement, || {
            rare.get(random.usize(..3 * shape.cols() + 3))
                .copied()
                .unwrap_or_else(|| small_integer(random))
        });
        let mut operands = Operands::<T, Y>::random(random, shape.rows(), x, small_integer);
        if reduction == Reduction::Mean {
            // A mean is rounded, so no option but a power of two leaves it exact.
            operands = Operands { alpha: 2.0, ..Operands::plain(operands.x, operands.y, 0.0) };
        }
        let winners = Operand::<i32>::new(
            Shape::new(shape.rows(), width),
            Arrangement::random(random),
            || -7.0,
        );
        let has_argmax = matches!(reduction, Reduction::Max | Reduction::Min) && random.u8(..4) > 0;
        let mut argmax = backend.upload(&winners.buffer)?;
        let y = operands.run(backend, |product: Product<'_, T, B::Space>| {
            let mut view = winners.view_mut(&mut argmax)?;
            let mut aggregation = Aggregation::new(reduction, product);
            aggregation = if has_values { aggregation.with_values(&values) } else { aggregation };
            aggregation = if has_argmax { aggregation.with_argmax(&mut view) } else { aggregation };
            Ok(self.aggregator.aggregate(aggregation)?)
        })?;
        if reduction == Reduction::Sum {
            return check_exact(&y, &a, &operands);
        }

        let expected = reduced(&a, operands.x.view(&operands.x.buffer)?, reduction);
        let argmax = backend.download(&argmax)?;
        winners.check_surroundings(&argmax)?;
        for (index, &(result, winner)) in expected.iter().enumerate() {
            let (row, col) = (index / width, index % width);
            let found = *winners.view(&argmax)?.get(row, col).expect("it has Y's shape");
            ensure!(
                !has_argmax || found == winner,
                "the argmax at ({row}, {col}) is {found}, not {winner}"
            );
            if reduction == Reduction::Mean {
                let found = operands.y.view(&y)?.get(row, col).expect("it has Y's shape").to_f64();
                let mean = Y::from_f64(2.0 * T::Accumulator::from_f64(result).to_f64()).to_f64();
                ensure!(
                    same(found, mean),
                    "Y[{row}, {col}] is {found}, not {mean}, with {operands}"
                );
            }
        }
        if reduction == Reduction::Mean {
            return Ok(());
        }
        // The options apply to the results as they would to their product with the identity.
        let mut results = expected.iter().map(|&(result, _)| result);
        let x = Operand::new(Shape::new(shape.rows(), width), Arrangement::RowMajor, || {
            results.next().unwrap()
        });
        let diagonal = (0..shape.rows()).map(|row| (row, row, T::from_f64(1.0)));
        let identity = Coo::from_triplets((shape.rows(), shape.rows()), diagonal)?.to_csr()?;
        check_exact(&y, &identity, &Operands { x, ..operands })
    }
}

/// Each result and its winning column, row after row.
fn reduced<T: Element>(a: &Csr<T>, x: DenseRef<'_, T>, reduction: Reduction) -> Vec<(f64, i32)> {
    let positions =
        (0..a.shape().rows()).flat_map(|row| (0..x.layout().cols()).map(move |col| (row, col)));
    let reduce = |(row, col)| {
        let (columns, values) = a.row(row);
        let term = |(&k, value): (&u32, &T)| {
            (value.to_f64() * x.get(k as usize, col).unwrap().to_f64(), k as i32)
        };
        let terms = columns.iter().zip(values).map(term);
        if reduction == Reduction::Mean {
            return (terms.map(|(term, _)| term).sum::<f64>() / columns.len().max(1) as f64, 0);
        }
        let beats = |new: f64, old: f64| match reduction {
            _ if new.is_nan() || old.is_nan() => !old.is_nan(),
            Reduction::Max => new > old,
            _ => new < old,
        };
        terms.reduce(|old, new| if beats(new.0, old.0) { new } else { old }).unwrap_or((0.0, -1))
    };
    positions.map(reduce).collect()
}
