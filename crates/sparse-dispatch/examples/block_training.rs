//! A training step of a block-sparse layer: the output, both gradients, and new weights.

use sparse_dispatch::{
    Bsr, Cpu, DenseLayout, DenseMut, DenseRef, Plan, PlanOptions, Product, Result, Sample, Sampler,
};

const INPUTS: usize = 64;
const OUTPUTS: usize = 96;
const BATCH: usize = 32;
const RATE: f32 = 0.002;

fn noise(len: usize, seed: f32) -> Vec<f32> {
    (0..len).map(|index| (seed * (index * index % 1009) as f32).sin()).collect()
}

fn dot(left: &[f32], right: &[f32]) -> f64 {
    left.iter().zip(right).map(|(&left, &right)| f64::from(left * right)).sum()
}

fn main() -> Result<()> {
    let dense = noise(OUTPUTS * INPUTS, 1.0);
    let dense = DenseRef::new(&dense, DenseLayout::row_major(OUTPUTS, INPUTS))?;
    let layer = Bsr::prune(&dense, 16, 0.25)?;
    let mut weights = layer.values().to_vec();

    let (cpu, options) = (Cpu::new(), PlanOptions::new().expected_width(BATCH));
    let mut forward = Plan::new(&cpu, layer.clone(), options.clone())?;
    let mut backward = Plan::new(&cpu, layer.clone(), options.transpose(true))?;
    let sampler = Sampler::new(&cpu, layer)?;

    // Each column is one example. The loss is half the squared error, so its gradient is the error.
    let [x_layout, y_layout] = [INPUTS, OUTPUTS].map(|rows| DenseLayout::row_major(rows, BATCH));
    let (inputs, targets) = (noise(INPUTS * BATCH, 2.0), noise(OUTPUTS * BATCH, 3.0));
    let x = DenseRef::new(&inputs, x_layout)?;
    let errors_of = |plan: &Plan<f32>| -> Result<Vec<f32>> {
        let mut errors = targets.clone();
        let mut y = DenseMut::new(&mut errors, y_layout)?;
        plan.multiply(Product::new(&x, &mut y).with_beta(-1.0))?;
        Ok(errors)
    };
    let errors = errors_of(&forward)?;
    let y_gradient = DenseRef::new(&errors, y_layout)?;

    let (mut x_gradient, mut gradient) = (vec![0.0; inputs.len()], vec![0.0; weights.len()]);
    backward.spmm(&y_gradient, &mut DenseMut::new(&mut x_gradient, x_layout)?)?;
    sampler.sample(Sample::new(&y_gradient, &x, &mut gradient))?;

    // Y is linear in X and in the weights, so each of them times its gradient is Y times Y's.
    let expected = dot(&errors, &errors) + dot(&errors, &targets);
    for found in [dot(&inputs, &x_gradient), dot(&weights, &gradient)] {
        assert!((found / expected - 1.0).abs() < 1e-5, "{found} is not {expected}");
    }

    weights.iter_mut().zip(&gradient).for_each(|(weight, slope)| *weight -= RATE * slope);
    forward.set_values(&weights)?;
    backward.set_values(&weights)?;

    let [before, after] = [errors, errors_of(&forward)?].map(|errors| dot(&errors, &errors) / 2.0);
    println!("the loss falls from {before:.0} to {after:.0}");
    assert!(after < before);
    Ok(())
}
