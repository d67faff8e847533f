//! What training needs beyond products: the sampled product, and gradients that are right.

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use sparse_dispatch::{
    Backend, DenseLayout, DenseMut, DenseRef, Element, Format, Matrix, Plan, PlanOptions, Sample,
    Sampler, Shape, bf16, f16,
};

use crate::Scale;
use crate::operands::{Arrangement, Operand, elements};
use crate::patterns;
use crate::properties::small_integer;
use crate::subject::same;

/// Checks the sampled product for matrices given in `format`, and the gradients made with it.
///
/// # Errors
/// Names the check and the first wrong result.
pub fn check_training<B: Backend>(backend: &B, format: Format, scale: Scale) -> Result<()> {
    let check = || {
        samples::<f64, B>(backend, format, scale)?;
        samples::<f32, B>(backend, format, scale)?;
        samples::<f16, B>(backend, format, scale)?;
        samples::<bf16, B>(backend, format, scale)?;
        gradients::<f64, B>(backend, format)?;
        gradients::<f32, B>(backend, format)
    };
    check().with_context(|| format!("training with {format} on {backend:?}"))
}

fn samples<T: Element, B: Backend>(backend: &B, format: Format, scale: Scale) -> Result<()> {
    let random = &mut Rng::with_seed(T::DTYPE as u64);
    for pattern in patterns::all(format, scale, random).into_iter().filter(|p| p.is_small()) {
        let a = pattern.with_values::<T>(|| 1.0);
        let sampler = Sampler::new(backend, a.clone())?;
        for (width, beta) in [(0, 0.0), (3, -2.0), (41, 0.0)] {
            let [left, right] = [a.shape().rows(), a.shape().cols()].map(|rows| {
                let arrangement = Arrangement::random(random);
                Operand::<T>::new(Shape::new(rows, width), arrangement, || small_integer(random))
            });
            let old = if beta == 0.0 { f64::NAN } else { 3.0 };
            let buffers = [backend.upload(&left.buffer)?, backend.upload(&right.buffer)?];
            let mut values = backend.upload(&vec![T::from_f64(old); a.values().len()])?;
            let views = (left.view(&buffers[0])?, right.view(&buffers[1])?);
            let [alpha, beta_scale] = [0.5, beta].map(Element::from_f64);
            sampler.sample(
                Sample::new(&views.0, &views.1, &mut values)
                    .with_alpha(alpha)
                    .with_beta(beta_scale),
            )?;

            let (left, right) = (left.view(&left.buffer)?, right.view(&right.buffer)?);
            let at = |view: DenseRef<'_, T>, row, k| view.get(row, k).unwrap().to_f64();
            let found = a.with_values(backend.download(&values)?)?;
            let context = format!("{} on {:?}, width {width}", T::DTYPE, pattern.name);
            for (row, col, value) in found.to_csr()?.triplets() {
                let sum: f64 = (0..width).map(|k| at(left, row, k) * at(right, col, k)).sum();
                let expected = T::from_f64(0.5 * sum + 3.0 * beta).to_f64();
                ensure!(
                    same(value.to_f64(), expected),
                    "{context}: ({row}, {col}) is {value}, not {expected}"
                );
            }
            let mut outside =
                a.values().iter().zip(found.values()).filter(|(one, _)| one.to_f64() == 0.0);
            ensure!(
                outside.all(|(_, value)| value.to_f64() == 0.0),
                "{context}: a value outside the matrix is not 0"
            );
        }
    }
    Ok(())
}

/// The loss `|A X|² / 2` is quadratic, so a central difference of it on small integers is exact.
fn gradients<T: Element, B: Backend>(backend: &B, format: Format) -> Result<()> {
    const WIDTH: usize = 3;
    let random = &mut Rng::with_seed(3);
    let pattern = patterns::all(format, Scale::Short, random).swap_remove(4);
    let a: Matrix<T> = pattern.with_values(|| small_integer(random));
    let [x_layout, y_layout] =
        [a.shape().cols(), a.shape().rows()].map(|n| DenseLayout::row_major(n, WIDTH));
    let mut integers = |len| (0..len).map(|_| small_integer(random)).collect::<Vec<_>>();
    let x = integers(x_layout.rows() * WIDTH);
    let values: Vec<_> = a.values().iter().map(|value| value.to_f64()).collect();

    let mut forward = Plan::new(backend, a.clone(), PlanOptions::new())?;
    let mut output = |values: &[f64], x: &[f64]| -> Result<B::Buffer<T>> {
        forward.set_values(&backend.upload(&elements(values))?)?;
        let (x, mut y) = (backend.upload(&elements(x))?, backend.zeros(y_layout.rows() * WIDTH)?);
        forward.spmm(&DenseRef::new(&x, x_layout)?, &mut DenseMut::new(&mut y, y_layout)?)?;
        Ok(y)
    };
    let (y, x_buffer) = (output(&values, &x)?, backend.upload(&elements(&x))?);
    let (y, x_view) = (DenseRef::new(&y, y_layout)?, DenseRef::new(&x_buffer, x_layout)?);
    let (mut by_values, mut by_x) = (backend.zeros(values.len())?, backend.zeros(x.len())?);
    Sampler::new(backend, a.clone())?.sample(Sample::new(&y, &x_view, &mut by_values))?;
    let backward = Plan::new(backend, a, PlanOptions::new().transpose(true))?;
    backward.spmm(&y, &mut DenseMut::new(&mut by_x, x_layout)?)?;
    let gradients = [backend.download(&by_values)?, backend.download(&by_x)?];

    for (which, name) in ["A's values", "X"].into_iter().enumerate().cycle().take(8) {
        let direction = integers(gradients[which].len());
        let mut loss = |step: f64| -> Result<f64> {
            let mut point = [values.clone(), x.clone()];
            point[which].iter_mut().zip(&direction).for_each(|(p, d)| *p += step * d);
            let y = backend.download(&output(&point[0], &point[1])?)?;
            Ok(y.iter().map(|y| y.to_f64().powi(2) / 2.0).sum())
        };
        let difference = (loss(1.0)? - loss(-1.0)?) / 2.0;
        let slope: f64 = gradients[which].iter().zip(&direction).map(|(g, d)| g.to_f64() * d).sum();
        ensure!(
            slope == difference,
            "the gradient by {name} gives {slope}, but differences {difference}"
        );
    }
    Ok(())
}
