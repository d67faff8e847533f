//! Conjugate gradients, for any way of multiplying by a symmetric positive definite matrix.

/// Sums kept apart, so that additions do not wait for each other and can be vectorised.
const LANES: usize = 8;

/// Solves `A x = b` from zero, until the residual is `tolerance` times as long as `b`.
///
/// Returns x and the number of steps, or `None` if A is not positive definite or `limit` is too few.
pub fn solve<E>(
    mut multiply: impl FnMut(&[f64], &mut [f64]) -> Result<(), E>,
    b: &[f64],
    tolerance: f64,
    limit: usize,
) -> Result<Option<(Vec<f64>, usize)>, E> {
    let (mut x, mut product) = (vec![0.0; b.len()], vec![0.0; b.len()]);
    let (mut residual, mut direction) = (b.to_vec(), b.to_vec());
    let mut squared = dot(b, b);
    let goal = squared * tolerance * tolerance;
    for steps in 0..=limit {
        if squared <= goal {
            return Ok(Some((x, steps)));
        }
        multiply(&direction, &mut product)?;
        let stride = squared / dot(&direction, &product);
        if !(stride > 0.0 && stride.is_finite()) {
            break;
        }
        let next = subtract_and_square(&mut residual, stride, &product);
        let turn = next / squared;
        for ((x, direction), residual) in x.iter_mut().zip(&mut direction).zip(&residual) {
            *x += stride * *direction;
            *direction = residual + turn * *direction;
        }
        squared = next;
    }
    Ok(None)
}

fn dot(left: &[f64], right: &[f64]) -> f64 {
    let (left, left_rest) = left.as_chunks::<LANES>();
    let (right, right_rest) = right.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (left, right) in left.iter().zip(right) {
        (0..LANES).for_each(|lane| sums[lane] += left[lane] * right[lane]);
    }
    left_rest.iter().zip(right_rest).map(|(left, right)| left * right).chain(sums).sum()
}

/// `y -= factor * x`, and the new `y · y` from the same pass.
fn subtract_and_square(y: &mut [f64], factor: f64, x: &[f64]) -> f64 {
    let update = |y: &mut f64, x: &f64| {
        *y -= factor * x;
        *y * *y
    };
    let ((y, y_rest), (x, x_rest)) = (y.as_chunks_mut::<LANES>(), x.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    for (y, x) in y.iter_mut().zip(x) {
        (0..LANES).for_each(|lane| sums[lane] += update(&mut y[lane], &x[lane]));
    }
    y_rest.iter_mut().zip(x_rest).map(|(y, x)| update(y, x)).chain(sums).sum()
}
