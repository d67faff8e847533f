//! num-complex's types as elements.

use num_complex::Complex;

use crate::element::private::Sealed;
use crate::{Dtype, Element, Field};

macro_rules! complex {
    ($($part:ty: $dtype:ident),*) => {$(
        impl Sealed for Complex<$part> {
            type MagnitudeKey = i64;

            fn magnitude_key(self) -> i64 {
                self.magnitude().magnitude_key()
            }
        }

        impl Element for Complex<$part> {
            type Accumulator = Self;
            const DTYPE: Dtype = Dtype::$dtype;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(sum: Self) -> Self {
                sum
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.re.into()
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Self::from_parts([value, 0.0])
            }

            #[inline(always)]
            fn to_parts(self) -> [f64; 2] {
                [self.re.into(), self.im.into()]
            }

            #[inline(always)]
            fn from_parts([real, imaginary]: [f64; 2]) -> Self {
                Self::new(real as $part, imaginary as $part)
            }

            #[inline]
            fn magnitude(self) -> f64 {
                f64::hypot(self.re.into(), self.im.into())
            }
        }

        impl Field for Complex<$part> {
            type Part = $part;

            #[inline(always)]
            fn conjugate(self) -> Self {
                self.conj()
            }

            /// Smith's method. Dividing both by the imaginary unit first saves its second branch.
            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                let turned = |number: Self| Self::new(number.im, -number.re);
                let (top, bottom) = std::hint::select_unpredictable(
                    divisor.re.abs() >= divisor.im.abs(),
                    (self, divisor),
                    (turned(self), turned(divisor)),
                );
                let ratio = bottom.im / bottom.re;
                // Halving keeps the sums in range.
                let is_large = (bottom.re.abs() > 16.0) | (top.re.abs() > 16.0) | (top.im.abs() > 16.0);
                let scale = if is_large { 0.5 } else { 1.0 };
                let (top, bottom) = (top * scale, bottom * scale);
                (top + turned(top) * ratio) / (bottom.re + bottom.im * ratio)
            }
        }
    )*};
}

complex!(f64: Cf64, f32: Cf32);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quotient_is_right_at_the_end_of_the_range() {
        let large = 2_f32.powi(127);
        assert_eq!(Complex::new(large, large).over(Complex::new(2.0, 2.0)), (large / 2.0).into());
        assert_eq!(
            Complex::new(large, 0.0).over(Complex::new(large, large)),
            Complex::new(0.5, -0.5)
        );
    }

    #[test]
    fn a_quotient_is_right_where_the_divisors_square_is_out_of_range() {
        for scale in [1.0, 2_f32.powi(100), 2_f32.powi(-100)] {
            for divisor in
                [Complex::new(2.0, -1.0), Complex::new(1.0, 4.0), Complex::new(0.0, -2.0)]
            {
                let quotient = Complex::new(3.0, -5.0);
                assert_eq!((quotient * divisor * scale).over(divisor * scale), quotient);
            }
        }
    }
}
