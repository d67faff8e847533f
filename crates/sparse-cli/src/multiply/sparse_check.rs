//! Judges a sparse product against the factors as they were read.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use sparse_dispatch::{Csr, Dtype, Field};

use super::check::{Check, judge_rounding};

/// Refuses a product of integers that `f64` might round.
pub fn check_exact<W: Field>(a: &Csr<W>, b: &Csr<W>) -> Result<()> {
    let largest = |values: &[W]| values.iter().fold(0.0, |most, value| value.magnitude().max(most));
    let limit = 2_f64.powi(53);
    let in_all = largest(b.values());
    let may_pass = |&row: &usize| {
        let (inners, values) = a.row(row);
        let terms = (inners.iter().zip(values))
            .map(|(&inner, value)| value.magnitude() * largest(b.row(inner as usize).1));
        values.iter().map(|value| value.magnitude()).sum::<f64>() * in_all >= limit
            && terms.sum::<f64>() >= limit
    };
    match (0..a.shape().rows()).find(may_pass) {
        Some(row) => bail!(
            "a sum in row {row} may be too large for f64 to keep exact; give --dtype f64 to round it"
        ),
        None => Ok(()),
    }
}

/// One entry of the reference.
#[derive(Default)]
struct Entry<W> {
    sum: W,
    /// The sum once the factors have been rounded to the product's type.
    of_rounded: W,
    magnitudes: f64,
    terms: f64,
}

/// The largest difference between their parts. Two NaNs do not differ.
fn distance(left: [f64; 2], right: [f64; 2]) -> f64 {
    let differences = left.into_iter().zip(right).map(|(left, right)| match left - right {
        _ if left == right || left.is_nan() && right.is_nan() => 0.0,
        difference if difference.is_nan() => f64::INFINITY,
        difference => difference.abs(),
    });
    differences.fold(0.0, f64::max)
}

/// Compares with a plain `f64` product.
pub fn check<T: Field, W: Field>(a: &Csr<W>, b: &Csr<W>, product: &Csr<T>) -> Result<Check> {
    let (mut roundoff, tiniest) = match T::DTYPE.part() {
        Dtype::F32 => (f64::from(f32::EPSILON) / 2.0, f64::from(f32::from_bits(1))),
        _ => (f64::EPSILON / 2.0, f64::from_bits(1)),
    };
    // Each part of a complex sum has twice the terms.
    roundoff *= if T::DTYPE.is_complex() { 2.0 } else { 1.0 };
    let rounded = |value: W| W::from_parts(T::from_parts(value.to_parts()).to_parts());
    let (mut relative_error, mut dtype_error, mut failure) = (0_f64, 0_f64, None);
    for row in 0..a.shape().rows() {
        let mut entries = BTreeMap::<u32, Entry<W>>::new();
        for (&inner, &factor) in a.row(row).0.iter().zip(a.row(row).1) {
            let (columns, values) = b.row(inner as usize);
            for (&col, &value) in columns.iter().zip(values) {
                let entry = entries.entry(col).or_default();
                entry.sum += factor * value;
                entry.of_rounded += rounded(factor) * rounded(value);
                entry.magnitudes += (factor * value).magnitude();
                entry.terms += 1.0;
            }
        }
        let (columns, values) = product.row(row);
        ensure!(entries.keys().eq(columns), "row {row} has other columns than the f64 reference");
        for ((col, Entry { sum, of_rounded, magnitudes, terms }), found) in
            entries.into_iter().zip(values)
        {
            let [sum, of_rounded, found] =
                [sum.to_parts(), of_rounded.to_parts(), found.to_parts()];
            relative_error = relative_error.max(distance(found, sum) / magnitudes);
            dtype_error = dtype_error.max(distance(of_rounded, sum) / magnitudes);
            let bound = 2.0 * (terms + 4.0) * roundoff * magnitudes + 2.0 * terms * tiniest;
            let error = distance(found, of_rounded);
            // The bound is NaN beside a NaN term, and then allows no error.
            let is_within = error == 0.0 || error <= bound && error.is_finite();
            if !is_within {
                let cause = match error.is_infinite() {
                    true => format!("overflowed in {}; use a wider --dtype", T::DTYPE),
                    false => "differs from the f64 reference by more than rounding explains".into(),
                };
                failure.get_or_insert(format!("C({row}, {col}) {cause}"));
            }
        }
    }
    let failure = failure.or_else(|| judge_rounding(T::DTYPE, dtype_error));
    Ok(Check { passed: failure.is_none(), relative_error, dtype_error: Some(dtype_error), failure })
}
