//! The plain product of complex numbers.

use sparse_format::backend::AnyDense;
use sparse_format::{Csr, Element, Product, bf16};

use super::{CHECKED, Exact, positions, rounded_up};
use crate::CpuError;
use crate::runtime::memory::with_capacity;

/// Two parts, and the summed magnitudes of all that was added into either.
#[derive(Clone, Copy, Default)]
struct Number([f64; 2], f64);

impl Number {
    fn of(parts @ [real, imaginary]: [f64; 2]) -> Self {
        Self(parts, real.abs() + imaginary.abs())
    }

    fn plus(self, Self([c, d], magnitude): Self) -> Self {
        Self([self.0[0] + c, self.0[1] + d], self.1 + magnitude)
    }

    /// A factor that `is_real` has no imaginary zero for an infinity to meet.
    fn times(self, Self([c, d], magnitude): Self, is_real: bool) -> Self {
        let [a, b] = self.0;
        Self(
            if is_real { [a * c, b * c] } else { [a * c - b * d, a * d + b * c] },
            self.1 * magnitude,
        )
    }

    fn scaled(self, factor: Self) -> Self {
        self.times(factor, factor.0 == [1.0, 0.0])
    }
}

/// Each element's real part with its bound, and its imaginary part. `a` is the matrix as it multiplies.
pub(super) fn compute<T: Element, X: Element>(
    a: &Csr<T>,
    product: &Product<'_, X>,
) -> Result<(Vec<Exact>, Vec<f64>), CpuError> {
    let layout = tile_layout::DenseLayout::row_major(a.shape().rows(), product.width());
    let len = layout.rows().saturating_mul(layout.cols());
    let (mut elements, mut imaginary) = (with_capacity(len)?, with_capacity(len)?);
    let at = |array: AnyDense<'_>, row, col| Number::of(array.get(row, col).expect(CHECKED));
    let [alpha, beta] = [product.alpha(), product.beta()].map(|own| Number::of(own.to_parts()));
    let sign = if product.is_conjugated() { -1.0 } else { 1.0 };
    for (row, col) in positions(layout) {
        let (columns, values) = a.row(row);
        let terms = columns.iter().zip(values).map(|(&inner, value)| {
            let ([real, imaginary], x) = (value.to_parts(), AnyDense::new(product.x()));
            at(x, inner as usize, col)
                .times(Number::of([real, sign * imaginary]), !T::DTYPE.is_complex())
        });
        let scales = [(product.row_scales(), row), (product.column_scales(), col)];
        let scales =
            scales.into_iter().filter_map(|(all, place)| Some(at(AnyDense::new(all?), place, 0)));
        let mut y =
            scales.fold(terms.fold(Number::default(), Number::plus).scaled(alpha), Number::scaled);
        if beta.1 != 0.0 {
            y = y.plus(at(product.y(), row, col).scaled(beta));
        }
        y = product.bias().map_or(y, |bias| y.plus(at(bias, row, 0)));
        let factor = product.multiplier().map_or(Number::of([1.0, 0.0]), |own| at(own, row, col));
        let Number([value, other], magnitude) = y.scaled(factor);
        // Each part has two terms for an entry, and each factor rounds twice.
        let (terms, underflow_gain) = (2 * columns.len() as u32 + 4, rounded_up(factor.1.max(1.0)));
        elements.push(Exact { value, magnitude, raised_share: bf16::ZERO, underflow_gain, terms });
        imaginary.push(other);
    }
    Ok((elements, imaginary))
}
