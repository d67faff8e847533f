//! The plain `f64` product that every kernel is checked against.
//!
//! ```
//! use sparse_cpu::reference::Expected;
//! use sparse_format::{Csr, Product};
//! use tile_layout::AsDense;
//!
//! let a = Csr::new((1, 2), vec![0, 2], vec![0, 1], vec![0.1_f32, 0.2])?;
//! let expected = Expected::new(&a, &Product::new(&[1.0, 1.0], &mut [0.0]))?;
//! assert!(expected.deviation([0.3_f32].as_dense()).is_within_bound());
//! assert!(!expected.deviation([0.3001_f32].as_dense()).is_within_bound());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod complex;

use std::mem::take;

use sparse_format::backend::describe;
use sparse_format::{Activation, Csr, Dtype, Element, Kernel, Product, Shape, Takes, bf16};
use tile_layout::{DenseLayout, DenseRef};

use crate::CpuError;
use crate::runtime::memory::{with_capacity, zeroed};

const CHECKED: &str = "the operand's shape was checked";

/// What a product should give, and how far rounding may take a right result from it.
#[derive(Clone, Debug)]
pub struct Expected {
    /// The type of X.
    dtype: Dtype,
    y_dtype: Dtype,
    activation: Activation,
    has_short_sums: bool,
    layout: DenseLayout,
    elements: Vec<Exact>,
    /// For a complex product, the imaginary part of each.
    imaginary: Vec<f64>,
}

#[derive(Clone, Copy, Debug)]
struct Exact {
    value: f64,
    /// The sum of the terms' magnitudes, which rounding errors scale with.
    magnitude: f64,
    /// For `e4m3`, that of the products with each subnormal factor raised to the least normal, over that.
    raised_share: bf16,
    /// How much the multiplier enlarges what underflow lost before it.
    underflow_gain: bf16,
    terms: u32,
}

/// How a result differs from the [`Expected`] one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Deviation {
    relative: f64,
    share_of_bound: f64,
    position: (usize, usize),
}

impl Expected {
    /// Computes `product` in `f64`, one entry at a time, leaving its Y as it is.
    ///
    /// # Errors
    /// If the operands do not fit `a`, or there is not enough memory.
    pub fn new<T: Element>(a: &Csr<T>, product: &Product<'_, T>) -> Result<Self, CpuError> {
        Self::mixed(a, product)
    }

    /// The same, for an X that may be [wider](Takes) than the matrix.
    ///
    /// # Errors
    /// As for [`new`](Self::new).
    pub fn mixed<T: Takes<X>, X: Element>(
        a: &Csr<T>,
        product: &Product<'_, X>,
    ) -> Result<Self, CpuError> {
        product.check(a.shape())?;
        let transpose = product.is_transposed().then(|| a.transposed()).transpose()?;
        let a = transpose.as_ref().unwrap_or(a);
        let layout = DenseLayout::row_major(a.shape().rows(), product.width());
        let (dtype, y_dtype, activation) = (X::DTYPE, product.y().dtype(), product.activation());
        let is_empty = layout.rows() == 0 || layout.cols() == 0;
        let (elements, imaginary) = match is_empty {
            true => Default::default(),
            false if dtype.is_complex() => complex::compute(a, product)?,
            false => (Self::compute(a, product)?, Vec::new()),
        };
        let y_dtype = y_dtype.part();
        Ok(Self { dtype, y_dtype, activation, has_short_sums: false, layout, elements, imaginary })
    }

    /// The most memory that [`new`](Self::new) takes. It is not API.
    #[doc(hidden)]
    pub fn peak_bytes(a: Shape, width: usize) -> u64 {
        let doubles = (a.cols() as u64 + 2) * size_of::<f64>() as u64;
        (doubles + a.rows() as u64 * size_of::<Exact>() as u64).saturating_mul(width as u64)
    }

    fn compute<T: Element, X: Element>(
        a: &Csr<T>,
        product: &Product<'_, X>,
    ) -> Result<Vec<Exact>, CpuError> {
        let (alpha, beta) = (product.alpha().to_f64(), product.beta().to_f64());
        let activation = product.activation();
        let (given, rows, width) = (product.x(), a.shape().rows(), product.width());
        let mut x = with_capacity(a.shape().cols().saturating_mul(width))?;
        let mut elements = with_capacity(rows.saturating_mul(width))?;
        let (mut sums, mut magnitudes) = (zeroed::<f64>(width)?, zeroed::<f64>(width)?);
        let mut raised = zeroed::<f64>(if X::DTYPE == Dtype::E4m3 { width } else { 0 })?;
        x.extend(positions(given.layout()).map(|(row, col)| element(given, row, col)));
        for row in 0..rows {
            let (columns, values) = a.row(row);
            for (&k, value) in columns.iter().zip(values) {
                let (value, x) = (value.to_f64(), &x[k as usize * width..]);
                for ((sum, magnitude), x) in sums.iter_mut().zip(&mut magnitudes).zip(x) {
                    *sum += value * x;
                    *magnitude += (value * x).abs();
                }
                raised.iter_mut().zip(x).for_each(|(sum, &x)| *sum += raise(value) * raise(x));
            }
            let scale = alpha * product.row_scales().map_or(1.0, |scales| element(scales, row, 0));
            let bias = product.bias().map_or(0.0, |bias| bias.get(row, 0).expect(CHECKED)[0]);
            elements.extend((0..width).map(|col| {
                let (sum, magnitude) = (take(&mut sums[col]), take(&mut magnitudes[col]));
                let old = if beta == 0.0 {
                    0.0
                } else {
                    beta * product.y().get(row, col).expect(CHECKED)[0]
                };
                let scale =
                    scale * product.column_scales().map_or(1.0, |scales| element(scales, col, 0));
                let factor =
                    product.multiplier().map_or(1.0, |m| m.get(row, col).expect(CHECKED)[0]);
                let total = scale.abs() * magnitude + old.abs() + bias.abs();
                let raised = scale.abs() * raised.get_mut(col).map_or(0.0, take);
                Exact {
                    value: activate(activation, scale * sum + old + bias) * factor,
                    magnitude: total * factor.abs(),
                    raised_share: rounded_up(if raised > 0.0 { raised / total } else { 0.0 }),
                    underflow_gain: rounded_up(factor.abs().max(1.0)),
                    terms: columns.len() as u32,
                }
            }));
        }
        Ok(elements)
    }

    /// Widens the bound by whatever more this kernel may lose. At present only CUDA's `wgmma` and
    /// `2:4-native` kernels lose more, and only in `e4m3`.
    #[must_use]
    pub fn allowing_for(self, kernel: Kernel) -> Self {
        Self { has_short_sums: self.has_short_sums || describe(kernel).has_short_sums, ..self }
    }

    /// Y, row after row, before it is rounded to its type. A complex one gives its real parts.
    pub fn values(&self) -> impl ExactSizeIterator<Item = f64> {
        self.elements.iter().map(|exact| exact.value)
    }

    /// The same, as the real and the imaginary part of each element.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = [f64; 2]> {
        self.values()
            .enumerate()
            .map(|(at, real)| [real, self.imaginary.get(at).copied().unwrap_or(0.0)])
    }

    /// Compares a result with this one. An element that `y` lacks is infinitely wrong.
    pub fn deviation<T: Element>(&self, y: DenseRef<'_, T>) -> Deviation {
        let mut worst = Deviation { relative: 0.0, share_of_bound: 0.0, position: (0, 0) };
        let all = || positions(self.layout).zip(self.elements.iter().copied());
        let imaginary = (all().zip(&self.imaginary))
            .map(|((position, exact), &value)| ((position, Exact { value, ..exact }), 1));
        for (((row, col), exact), part) in all().map(|element| (element, 0)).chain(imaginary) {
            let exact = &exact;
            let error = match y.get(row, col).map(|found| found.to_parts()[part]) {
                Some(found) if found.is_finite() && exact.value.is_finite() => {
                    (found - saturated(self.y_dtype, exact.value)).abs()
                }
                Some(found) if found.is_nan() && exact.value.is_nan() => 0.0,
                // A value past the type's range is rightly infinite.
                Some(found) if found == T::from_f64(exact.value).to_f64() => 0.0,
                _ => f64::INFINITY,
            };
            if error == 0.0 {
                continue;
            }
            let over = |scale: f64| if error.is_finite() { error / scale } else { error };
            worst.relative = worst.relative.max(over(exact.magnitude));
            let share_of_bound = over(self.bound(exact));
            if share_of_bound > worst.share_of_bound {
                (worst.share_of_bound, worst.position) = (share_of_bound, (row, col));
            }
        }
        worst
    }

    /// Each term and each step after the sum rounds once in the kernel, and at most once here.
    fn bound(&self, exact: &Exact) -> f64 {
        /// Hopper's tensor cores cut each e4m3 term, and each sum of 16 or more, to 13 bits below the
        /// largest exponent among them. Kernels move the sum to an `f32` after this many terms.
        const TERMS_PER_PROMOTION: usize = 128;
        let (y, result) = (self.y_dtype, Rounding::of(self.y_dtype));
        let sum = Rounding::of(if matches!(y, Dtype::F64 | Dtype::I32) { y } else { Dtype::F32 });
        let terms = exact.terms as usize;
        let mut roundings = match self.dtype {
            // The sum is exact, and rounds once on its way to `f32`.
            Dtype::I8 => 2 * (1 + 4),
            _ => 2 * (terms + 4),
        } as f64;
        let cuts = terms.min(TERMS_PER_PROMOTION) + terms.min(TERMS_PER_PROMOTION / 16);
        let mut cut_off = match self.has_short_sums {
            true => cuts as f64 * exact.raised_share.to_f64() * exact.magnitude / 8192.0,
            false => 0.0,
        };
        if matches!(self.activation, Activation::Gelu | Activation::Silu) {
            // Their steepest slope, and the error of a kernel's erf or exp.
            (roundings, cut_off) = (1.13 * roundings + 24.0, 1.13 * cut_off);
        }
        roundings * (sum.relative * exact.magnitude + sum.absolute * exact.underflow_gain.to_f64())
            + cut_off
            + result.relative * saturated(y, exact.value).abs()
            + result.absolute
    }
}

impl Deviation {
    /// The largest error of any element, over the summed magnitudes of that element's terms.
    pub fn relative(self) -> f64 {
        self.relative
    }

    /// Whether every error is one that rounding can explain, whatever the order of summation.
    pub fn is_within_bound(self) -> bool {
        self.share_of_bound <= 1.0
    }

    /// The row and column of the element that is furthest toward, or past, its bound.
    pub fn position(self) -> (usize, usize) {
        self.position
    }
}

/// The relative error of one rounding, and the absolute error of one underflow.
#[derive(Clone, Copy)]
struct Rounding {
    relative: f64,
    absolute: f64,
}

impl Rounding {
    fn of(dtype: Dtype) -> Self {
        let float = |digits: i32, least_exponent: i32| Self {
            relative: 2f64.powi(-digits),
            absolute: 2f64.powi(least_exponent) * 2f64.powi(1 - digits),
        };
        match dtype {
            Dtype::F64 => float(53, -1022),
            Dtype::F16 => float(11, -14),
            Dtype::Bf16 => float(8, -126),
            Dtype::E4m3 => float(4, -6),
            Dtype::I8 => Self { relative: 0.0, absolute: 0.5 },
            Dtype::I32 => Self { relative: 0.0, absolute: 0.0 },
            _ => float(24, -126),
        }
    }
}

/// A factor of the bound needs few digits, and there is one for each element of Y.
fn rounded_up(factor: f64) -> bf16 {
    let near = bf16::from_f64(factor);
    if near.to_f64() < factor { bf16::from_bits(near.to_bits() + 1) } else { near }
}

/// A tensor core does not normalise a subnormal `e4m3`, so it has the exponent of the least normal.
fn raise(factor: f64) -> f64 {
    if factor == 0.0 { 0.0 } else { factor.abs().max(1.0 / 64.0) }
}

/// What a type without infinities makes of a value past its range.
fn saturated(dtype: Dtype, value: f64) -> f64 {
    match dtype {
        Dtype::I8 => value.clamp(i8::MIN.into(), i8::MAX.into()),
        Dtype::E4m3 => value.clamp(-448.0, 448.0),
        _ => value,
    }
}

fn activate(activation: Activation, y: f64) -> f64 {
    match activation {
        Activation::Relu if y < 0.0 => 0.0,
        Activation::Gelu | Activation::Silu if y == f64::NEG_INFINITY => 0.0,
        Activation::Silu => y / (1.0 + (-y).exp()),
        Activation::Gelu => y * (0.5 * libm::erfc(-y * std::f64::consts::FRAC_1_SQRT_2)),
        _ => y,
    }
}

fn positions(layout: DenseLayout) -> impl Iterator<Item = (usize, usize)> {
    (0..layout.rows()).flat_map(move |row| (0..layout.cols()).map(move |col| (row, col)))
}

fn element<T: Element>(view: DenseRef<'_, T>, row: usize, col: usize) -> f64 {
    view.get(row, col).expect(CHECKED).to_f64()
}
