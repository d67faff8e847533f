//! The 8-bit float of sparse tensor cores.

use std::cmp::Ordering;
use std::fmt;

use crate::element::private::Sealed;
use crate::{Dtype, Element};

const SIGN: u8 = 0x80;
const NAN: u8 = 0x7F;
const MANTISSA_BITS: u32 = 3;
const LEAST_NORMAL_EXPONENT: i32 = -6;
const LARGEST: f64 = 448.0;

/// A float with 4 exponent and 3 mantissa bits: PyTorch's `float8_e4m3fn`.
///
/// It reaches ±448 and has a NaN but no infinity. Larger values, infinities too, convert to ±448.
#[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(transparent)]
pub struct E4m3(u8);

impl E4m3 {
    /// The value with this encoding.
    pub const fn from_bits(bits: u8) -> Self {
        Self(bits)
    }

    /// The encoding.
    pub const fn to_bits(self) -> u8 {
        self.0
    }
}

impl Sealed for E4m3 {
    type MagnitudeKey = u8;

    #[inline(always)]
    fn magnitude_key(self) -> u8 {
        self.0 & !SIGN
    }
}

impl Element for E4m3 {
    type Accumulator = f32;
    const DTYPE: Dtype = Dtype::E4m3;

    #[inline(always)]
    fn widen(self) -> f32 {
        let bits = u32::from(self.0 & !SIGN);
        let magnitude = match self.0 & !SIGN {
            NAN => f32::NAN,
            ..8 => bits as f32 / 512.0,
            _ => f32::from_bits((bits << (23 - MANTISSA_BITS)) + ((127 - 7) << 23)),
        };
        if self.0 >= SIGN { -magnitude } else { magnitude }
    }

    fn narrow(sum: f32) -> Self {
        Self::from_f64(sum.into())
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self.widen().into()
    }

    fn from_f64(value: f64) -> Self {
        if value.is_nan() {
            return Self(NAN);
        }
        let magnitude = value.abs().min(LARGEST);
        let exponent = ((magnitude.to_bits() >> 52) as i32 - 1023).max(LEAST_NORMAL_EXPONENT);
        // Counts the implicit bit, so a mantissa that rounds up carries into the exponent.
        let steps = (magnitude * 2f64.powi(MANTISSA_BITS as i32 - exponent)).round_ties_even();
        let bits = (((exponent - LEAST_NORMAL_EXPONENT) as u8) << MANTISSA_BITS) + steps as u8;
        Self(if value.is_sign_negative() { bits | SIGN } else { bits })
    }
}

impl PartialEq for E4m3 {
    fn eq(&self, other: &Self) -> bool {
        self.widen() == other.widen()
    }
}

impl PartialOrd for E4m3 {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        self.widen().partial_cmp(&other.widen())
    }
}

impl fmt::Debug for E4m3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.widen(), f)
    }
}

impl fmt::Display for E4m3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(&self.widen(), f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn landmarks_have_their_published_encodings() {
        let landmarks = [(0x01, 1.0 / 512.0), (0x08, 1.0 / 64.0), (0x38, 1.0), (0xFE, -448.0)];
        for (bits, value) in landmarks {
            assert_eq!(E4m3(bits).to_f64(), value);
        }
        assert!(E4m3(0x7F).widen().is_nan() && E4m3(0xFF).widen().is_nan());
        assert_eq!([1e9, f64::NEG_INFINITY, -0.0].map(|v| E4m3::from_f64(v).0), [0x7E, 0xFE, 0x80]);
    }

    #[test]
    fn rounding_is_to_nearest_and_ties_to_even() {
        for low in 0..NAN - 1 {
            let tie = (E4m3(low).to_f64() + E4m3(low + 1).to_f64()) / 2.0;
            let values = [E4m3(low).to_f64(), tie.next_down(), tie, tie.next_up()];
            assert_eq!(values.map(|v| E4m3::from_f64(v).0), [low, low, low + low % 2, low + 1]);
        }
    }
}
