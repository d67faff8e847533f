//! Judges a result against the inputs as they were read.

use std::fmt;

use anyhow::{Result, anyhow, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{
    Backend, Cpu, Csr, DenseLayout, DenseMut, DenseRef, Dtype, Element, Gives, Kernel, Matrix,
    Product,
};

use super::operand::element_count;

/// The outcome of `--check`. Each error is the largest of any element, over its terms' magnitudes.
#[derive(serde::Serialize)]
pub struct Check {
    pub passed: bool,
    pub relative_error: f64,
    /// What rounding the inputs to `--dtype` alone costs, if that option was given.
    pub dtype_error: Option<f64>,
    /// Why it did not pass.
    #[serde(skip)]
    pub failure: Option<String>,
}

impl Check {
    pub fn into_result(self) -> Result<()> {
        self.failure.map_or(Ok(()), |failure| Err(anyhow!(failure)))
    }

    pub fn write(&self, f: &mut fmt::Formatter<'_>, dtype: Dtype) -> fmt::Result {
        let verdict = if self.passed { "within" } else { "PAST" };
        writeln!(f, "error    {:.1e}, {verdict} the bound for {dtype}", self.relative_error)?;
        match self.dtype_error {
            Some(0.0) => writeln!(f, "dtype    rounding the inputs costs nothing"),
            Some(error) => writeln!(f, "dtype    rounding the inputs alone costs {error:.1e}"),
            None => Ok(()),
        }
    }
}

/// A, X and the scales of A's rows.
pub struct Inputs<'a, T: Element> {
    pub a: &'a Matrix<T>,
    pub transpose: bool,
    pub x: DenseRef<'a, T>,
    pub row_scales: Option<&'a [T::Accumulator]>,
}

impl<T: Element> Inputs<'_, T> {
    fn expected<Y: Element>(&self, y: DenseLayout) -> Result<Expected>
    where
        T: Gives<Y>,
    {
        let a = if self.transpose { self.a.transposed()?.to_csr()? } else { self.a.to_csr()? };
        let mut unread = Cpu::new().zeros::<Y>(element_count(y)?)?;
        let mut unread = DenseMut::new(&mut unread, y)?;
        let product = Product::new(&self.x, &mut unread);
        let product = self.row_scales.into_iter().fold(product, Product::with_row_scales);
        Ok(Expected::new(&a, &product)?)
    }
}

/// `used` is what the kernel was given, and `original` what was read, if the two may differ.
pub fn check<T: Gives<Y>, Y: Element, W: Element>(
    used: Inputs<'_, T>,
    original: Option<Inputs<'_, W>>,
    kernel: Kernel,
    y: DenseRef<'_, Y>,
) -> Result<Check> {
    let expected = used.expected::<Y>(y.layout())?.allowing_for(kernel);
    let deviation = expected.deviation(y);
    let (mut relative_error, mut dtype_error) = (deviation.relative(), 0.0);
    let mut failure = (!deviation.is_within_bound()).then(|| {
        let position = deviation.position();
        let hint = if relative_error.is_finite() { "" } else { "; its sum may have overflowed" };
        format!("Y{position:?} differs from the f64 reference by more than rounding explains{hint}")
    });
    // The bound lets a value past the type's range be infinite, but that is no answer to a user.
    let width = y.layout().cols();
    let is_lost = |(at, parts): (usize, [f64; 2])| {
        let mut both = parts.into_iter().zip(y.get(at / width, at % width)?.to_parts());
        both.find(|(value, found)| value.is_finite() && found.is_infinite()).map(|own| (at, own.0))
    };
    if let Some((at, value)) = expected.parts().enumerate().find_map(is_lost) {
        let (position, dtype) = ((at / width, at % width), Y::DTYPE);
        failure = Some(format!(
            "Y{position:?} is {value:e}, but overflowed in {dtype}; use a wider --dtype"
        ));
    }
    let has_overflowed = failure.is_some() && deviation.is_within_bound();
    if let Some(original) = original {
        let mut rounded = Cpu::new().zeros::<W>(expected.values().len())?;
        rounded.iter_mut().zip(expected.parts()).for_each(|(to, parts)| *to = W::from_parts(parts));
        drop(expected);
        let exact = original.expected::<W>(y.layout())?;
        let layout = DenseLayout::row_major(y.layout().rows(), y.layout().cols());
        dtype_error = exact.deviation(DenseRef::new(&rounded, layout)?).relative();
        relative_error = exact.deviation(y).relative();
        failure = failure.or_else(|| judge_rounding(T::DTYPE, dtype_error));
    }
    let relative_error = if has_overflowed { f64::INFINITY } else { relative_error };
    Ok(Check { passed: failure.is_none(), relative_error, dtype_error: Some(dtype_error), failure })
}

/// Why rounding the inputs may not cost this much, if it may not.
pub fn judge_rounding(dtype: Dtype, error: f64) -> Option<String> {
    let digits = match dtype {
        Dtype::E4m3 => 4,
        Dtype::Bf16 => 8,
        Dtype::F16 => 11,
        _ => 24,
    };
    // The most that a term changes when both of its factors round, unless one underflows.
    let allowance = (1.0 + 0.5_f64.powi(digits)).powi(2) - 1.0;
    (error > allowance).then(|| {
        format!(
            "rounding the inputs to {dtype} costs more than its precision explains, as when values \
             are too small for it; use a wider --dtype"
        )
    })
}

/// Refuses a product of integers that `f64` might round. X's elements are multiples of `step`.
pub fn check_exact<T: Element>(
    a: &Csr<T>,
    transpose: bool,
    x: DenseRef<'_, T>,
    step: f64,
) -> Result<()> {
    let limit = step * (1_u64 << 53) as f64;
    let (rows, width) = (x.layout().rows(), x.layout().cols());
    let magnitude = |row, col| x.get(row, col).map_or(0.0, |value| value.to_f64().abs());
    let in_row = |row| (0..width).map(move |col| magnitude(row, col));
    let largest = (0..rows).flat_map(in_row).fold(0.0, f64::max);
    if largest * a.values().iter().map(|value| value.to_f64().abs()).sum::<f64>() < limit {
        return Ok(());
    }
    let mut sums =
        Cpu::new().zeros::<f64>(if transpose { a.shape().cols() } else { a.shape().rows() })?;
    for col in 0..width {
        sums.fill(0.0);
        for (row, inner, value) in a.triplets() {
            let (row, inner) = if transpose { (inner, row) } else { (row, inner) };
            sums[row] += value.to_f64().abs() * magnitude(inner, col);
        }
        let past = sums.iter().position(|&sum| sum >= limit);
        ensure!(
            past.is_none(),
            "the sum for Y({}, {col}) is too large for f64 to keep exact; give --dtype f64 to round it",
            past.unwrap_or(0)
        );
    }
    Ok(())
}
