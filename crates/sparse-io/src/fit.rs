//! Which values may be read into an element type.

use sparse_format::{Csr, Dtype, Element};

use crate::Fault;
use crate::limits::zeroed;

/// From here up, `f64` does not hold every integer.
pub(crate) const GAPS_FROM: f64 = (1_u64 << 53) as f64;

/// What a reader may do to a value.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fit {
    /// Round to a float, short of overflow or saturation. An integer type must hold it exactly.
    Type(Dtype),
    /// Read as `f64`, and refuse an integer that this would change.
    Exact,
    /// Likewise, as complex numbers whose parts are `f64`.
    ExactParts,
}

impl Fit {
    pub(crate) fn of<T: Element>() -> Self {
        Self::Type(T::DTYPE)
    }

    pub(crate) fn dtype(self) -> Dtype {
        match self {
            Self::Type(dtype) => dtype,
            Self::Exact => Dtype::F64,
            Self::ExactParts => Dtype::Cf64,
        }
    }

    pub(crate) fn is_exact(self) -> bool {
        !matches!(self, Self::Type(_))
    }

    #[inline(always)]
    pub(crate) fn admits(self, value: f64) -> bool {
        // Each bound lies midway between the type's largest value and the step after it.
        let below = |bound: f64| value.abs() < bound || !value.is_finite();
        match self.dtype().part() {
            Dtype::F32 => below(f64::from(f32::MAX) + (1_u128 << 103) as f64),
            Dtype::Bf16 => below((511_u128 << 119) as f64),
            Dtype::F16 => below(65520.0),
            Dtype::E4m3 => value.abs() <= 464.0 || value.is_nan(),
            Dtype::I8 => f64::from(value as i8) == value,
            Dtype::I32 => f64::from(value as i32) == value,
            _ => true,
        }
    }

    /// The fault for a value that is not admitted.
    #[cold]
    pub(crate) fn refuse(self, value: String) -> Fault {
        match self {
            Self::Type(Dtype::I8 | Dtype::I32) | Self::Exact | Self::ExactParts => {
                Fault::Inexact { value, dtype: self.dtype() }
            }
            Self::Type(dtype) => Fault::Overflow { value, dtype },
        }
    }

    /// Refuses duplicates whose sum in `matrix` overflowed or saturated. `listed` gives every
    /// entry that it was built from, and messages count rows and columns from `origin`.
    pub(crate) fn check_sums<T: Element>(
        self,
        matrix: &Csr<T>,
        listed: &mut dyn Iterator<Item = (usize, usize, T)>,
        origin: usize,
    ) -> Result<(), Fault> {
        let is_float = Dtype::FLOATS.contains(&T::DTYPE.part()) && !self.is_exact();
        let parts = if T::DTYPE.is_complex() { 2 } else { 1 };
        let is_infinite = |value: &T| value.to_parts().iter().any(|part| part.is_infinite());
        if is_float && !matrix.values().iter().any(is_infinite) {
            return Ok(());
        }
        let sum_at =
            |row, col| format!("the sum of the entries at ({}, {})", row + origin, col + origin);
        let pattern = matrix.pattern();
        let mut sums = zeroed::<f64>(parts * matrix.nnz())?;
        for (row, col, value) in listed {
            let place = matrix.row(row).0.partition_point(|&other| (other as usize) < col);
            let own = &mut sums[parts * (pattern.row_range(row).start + place)..][..parts];
            for (sum, value) in own.iter_mut().zip(value.to_parts()) {
                // Taking away the larger term is exact, so a rounded sum fails one of these.
                let total = *sum + value;
                if self.is_exact() && (total - *sum != value || total - value != *sum) {
                    return Err(self.refuse(sum_at(row, col)));
                }
                // A NaN excuses a position whose infinity was listed.
                *sum += if value.is_finite() { value } else { f64::NAN };
            }
        }
        let is_lost = |&((_, _, value), sums): &((_, _, T), &[f64])| {
            (sums.iter().zip(value.to_parts()))
                .any(|(&sum, part)| !sum.is_nan() && (part.is_infinite() || !self.admits(sum)))
        };
        match matrix.triplets().zip(sums.chunks(parts)).find(is_lost) {
            Some(((row, col, _), _)) => Err(self.refuse(sum_at(row, col))),
            None => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::{bf16, f16};

    use super::*;

    #[test]
    fn a_float_is_admitted_exactly_until_it_rounds_to_infinity() {
        fn check<T: Element>(largest: T, next_step: f64) {
            let bound = (largest.to_f64() + next_step) / 2.0;
            for value in [bound.next_down(), bound, -bound.next_down(), -bound] {
                let is_finite = T::from_f64(value).to_f64().is_finite();
                assert_eq!(Fit::of::<T>().admits(value), is_finite, "{value}");
            }
        }
        check(f32::MAX, 2_f64.powi(128));
        check(bf16::MAX, 2_f64.powi(128));
        check(f16::MAX, 65536.0);
    }
}
