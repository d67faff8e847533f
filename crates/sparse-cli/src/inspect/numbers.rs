//! What the user of a solver asks first about a matrix.

use std::fmt;

use sparse_dispatch::{Csr, Element};

use crate::units::{count, grouped};

/// The fields of `--json`.
#[derive(Default, serde::Serialize)]
pub struct Numbers {
    symmetry: Symmetry,
    /// How far the furthest entries lie from the diagonal.
    lower_bandwidth: usize,
    upper_bandwidth: usize,
    missing_diagonal: usize,
    zero_diagonal: usize,
    /// Of the finite values, if there are any. Complex ones count by their magnitudes.
    least_value: Option<f64>,
    greatest_value: Option<f64>,
    /// Of those that are not zero.
    least_magnitude: Option<f64>,
    #[serde(skip)]
    is_complex: bool,
    explicit_zeros: usize,
    nans: usize,
    infinities: usize,
}

#[derive(Clone, Copy, Default, serde::Serialize)]
#[serde(rename_all = "snake_case")]
enum Symmetry {
    #[default]
    NotSquare,
    Symmetric,
    SkewSymmetric,
    Hermitian,
    PatternOnly,
    None,
}

impl Numbers {
    pub fn of<T: Element>(a: &Csr<T>) -> Self {
        let (rows, cols) = (a.shape().rows(), a.shape().cols());
        let mut all = Self {
            missing_diagonal: rows.min(cols),
            is_complex: T::DTYPE.is_complex(),
            ..Self::default()
        };
        let keep = |known: &mut Option<f64>, value: f64, choose: fn(f64, f64) -> f64| {
            *known = Some(known.map_or(value, |known| choose(known, value)));
        };
        for (row, col, value) in a.triplets() {
            let parts = value.to_parts();
            let value = if T::DTYPE.is_complex() { value.magnitude() } else { value.to_f64() };
            all.lower_bandwidth = all.lower_bandwidth.max(row.saturating_sub(col));
            all.upper_bandwidth = all.upper_bandwidth.max(col.saturating_sub(row));
            all.missing_diagonal -= usize::from(row == col);
            all.zero_diagonal += usize::from(row == col && value == 0.0);
            all.explicit_zeros += usize::from(value == 0.0);
            all.nans += usize::from(parts.iter().any(|part| part.is_nan()));
            all.infinities += usize::from(parts.iter().any(|part| part.is_infinite()));
            if value.is_finite() {
                keep(&mut all.least_value, value, f64::min);
                keep(&mut all.greatest_value, value, f64::max);
            }
            if value.is_finite() && value != 0.0 {
                keep(&mut all.least_magnitude, value.abs(), f64::min);
            }
        }
        Self { symmetry: if rows == cols { symmetry(a) } else { Symmetry::NotSquare }, ..all }
    }
}

/// Values must match exactly. A missing entry counts as zero, and a NaN matches a NaN.
fn symmetry<T: Element>(a: &Csr<T>) -> Symmetry {
    let mirrors = |signs: [f64; 2]| {
        a.triplets().all(|(row, col, value)| {
            let (value, mirror) =
                (value.to_parts(), a.get(col, row).unwrap_or_default().to_parts());
            (0..2).all(|at| {
                value[at] == signs[at] * mirror[at] || value[at].is_nan() && mirror[at].is_nan()
            })
        })
    };
    match () {
        () if mirrors([1.0; 2]) => Symmetry::Symmetric,
        () if T::DTYPE.is_complex() && mirrors([1.0, -1.0]) => Symmetry::Hermitian,
        () if mirrors([-1.0; 2]) => Symmetry::SkewSymmetric,
        () if a.triplets().all(|(row, col, _)| a.get(col, row).is_some()) => Symmetry::PatternOnly,
        () => Symmetry::None,
    }
}

impl fmt::Display for Numbers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let symmetry = match self.symmetry {
            Symmetry::NotSquare => "none, as it is not square",
            Symmetry::Symmetric => "symmetric",
            Symmetry::SkewSymmetric => "skew-symmetric",
            Symmetry::Hermitian => "Hermitian",
            Symmetry::PatternOnly => "in its pattern, but not in its values",
            Symmetry::None => "none",
        };
        writeln!(f, "symmetry  {symmetry}")?;
        let [lower, upper] = [self.lower_bandwidth, self.upper_bandwidth].map(grouped);
        writeln!(f, "bandwidth {lower} below the diagonal, {upper} above")?;
        let missing = count(self.missing_diagonal, "entry is", "entries are");
        writeln!(
            f,
            "diagonal  {missing} missing, and {} zero",
            count(self.zero_diagonal, "is", "are")
        )?;
        write!(f, "values    ")?;
        if let (Some(least), Some(greatest)) = (self.least_value, self.greatest_value) {
            let what = if self.is_complex { "magnitudes " } else { "" };
            write!(f, "{what}{} to {}, ", short(least), short(greatest))?;
        }
        if let Some(magnitude) = self.least_magnitude {
            write!(f, "least magnitude {}; ", short(magnitude))?;
        }
        let (zeros, nans) =
            (count(self.explicit_zeros, "zero", "zeros"), count(self.nans, "NaN", "NaNs"));
        writeln!(f, "{zeros}, {nans}, {}", count(self.infinities, "infinity", "infinities"))
    }
}

/// Four digits.
fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().expect("it was printed as a number");
    let is_plain = rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs());
    if is_plain { rounded.to_string() } else { format!("{value:.3e}") }
}
