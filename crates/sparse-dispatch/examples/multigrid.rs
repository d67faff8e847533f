//! Builds one level of algebraic multigrid for a Poisson problem, and solves with it.
//!
//! The coarse matrix is `Pᵀ A P`. When the material changes, planned products rebuild it.

use std::time::Instant;

use sparse_dispatch::{Coo, Cpu, Csr, Product, Result, SparsePlan, add, multiply, multiply_sparse};

/// Each 3 x 3 patch of the grid becomes one coarse node.
const PATCH: usize = 3;
const SOLVED_SIDE: usize = 24;

fn poisson(side: usize) -> Result<Csr<f64>> {
    let mut list = Coo::empty((side * side, side * side))?;
    for node in 0..side * side {
        list.push(node, node, 4.0)?;
        for (step, has_next) in [(1, node % side + 1 < side), (side, node / side + 1 < side)] {
            if has_next {
                list.push(node, node + step, -1.0)?;
                list.push(node + step, node, -1.0)?;
            }
        }
    }
    Ok(list.to_csr()?)
}

/// `y += alpha A x`.
fn accumulate(
    cpu: &Cpu,
    y: &mut [f64],
    alpha: f64,
    a: &impl sparse_dispatch::AsSparse<f64>,
    x: &[f64],
) -> Result<()> {
    multiply(cpu, a, Product::new(x, y).with_alpha(alpha).with_beta(1.0))
}

/// Damped Jacobi steps, for a matrix whose diagonal is about constant. It gives the last residual.
fn relax(cpu: &Cpu, a: &Csr<f64>, b: &[f64], x: &mut [f64], steps: usize) -> Result<Vec<f64>> {
    let step = 0.7 / a.diagonal()?.into_iter().fold(0.0, f64::max);
    let mut residual = vec![0.0; b.len()];
    for _ in 0..=steps {
        x.iter_mut().zip(&residual).for_each(|(x, residual)| *x += step * residual);
        residual.copy_from_slice(b);
        accumulate(cpu, &mut residual, -1.0, a, x)?;
    }
    Ok(residual)
}

fn main() -> Result<()> {
    let side = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(SOLVED_SIDE);
    let (cpu, a, coarse_side) = (Cpu::new(), poisson(side)?, side.div_ceil(PATCH));
    let patch = |node: usize| (node, node / side / PATCH * coarse_side + node % side / PATCH, 1.0);
    let patches =
        Coo::from_triplets((side * side, coarse_side.pow(2)), (0..side * side).map(patch))?
            .to_csr()?;

    // One Jacobi step smooths the patches into the prolongation P.
    let start = Instant::now();
    let p = add(&cpu, 1.0, &patches, -1.0 / 6.0, &multiply_sparse(&cpu, &a, &patches)?)?;
    let coarse = multiply_sparse(&cpu, &p.view().transposed(), &multiply_sparse(&cpu, &a, &p)?)?;
    println!(
        "{} became {}, with {} entries, in {:.2?}",
        a.shape(),
        coarse.shape(),
        coarse.nnz(),
        start.elapsed()
    );

    let right = SparsePlan::new(&cpu, &a, &p)?;
    let mut half = right.zeros()?;
    let left = SparsePlan::new(&cpu, p.view().transposed(), &half)?;
    let (stiffer, mut again) =
        (Vec::from_iter(a.values().iter().map(|value| 2.0 * value)), left.zeros()?);
    let start = Instant::now();
    right.multiply(&stiffer, p.values(), half.values_mut())?;
    left.multiply(p.values(), half.values(), again.values_mut())?;
    println!("New values took {:.2?}: {}", start.elapsed(), left.decision());
    assert!(again.values().iter().zip(coarse.values()).all(|(new, old)| *new == 2.0 * old));

    // Two levels solve only a small problem.
    if side > SOLVED_SIDE {
        return Ok(());
    }
    let (b, mut x) = (vec![1.0; side * side], vec![0.0; side * side]);
    let norm = |vector: &[f64]| vector.iter().map(|value| value * value).sum::<f64>().sqrt();
    for _ in 0..12 {
        // A real solver would go down further levels. Here many cheap steps stand in for them.
        let (mut coarse_b, mut error) =
            (vec![0.0; coarse.shape().rows()], vec![0.0; coarse.shape().rows()]);
        accumulate(
            &cpu,
            &mut coarse_b,
            1.0,
            &p.view().transposed(),
            &relax(&cpu, &a, &b, &mut x, 3)?,
        )?;
        relax(&cpu, &coarse, &coarse_b, &mut error, 60)?;
        accumulate(&cpu, &mut x, 1.0, &p, &error)?;
    }
    let left_over = norm(&relax(&cpu, &a, &b, &mut x, 3)?) / norm(&b);
    println!("Twelve cycles left {left_over:.1e} of the residual");
    assert!(left_over < 1e-2);
    Ok(())
}
