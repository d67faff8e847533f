//! Random numbers that no dependency's update can change.

use sparse_format::{Dtype, Element};

/// A [`Random::value`] as an element. Integers spread over the range of `i8`, and are never zero.
pub(super) fn element<T: Element>(value: f64) -> T {
    T::from_f64(match T::DTYPE {
        Dtype::I8 | Dtype::I32 => (127.0 * value.abs()).ceil().copysign(value),
        _ => value,
    })
}

/// A SplitMix64 stream.
pub(super) struct Random(u64);

impl Random {
    /// A row has its own stream, so that rows can be made in any order.
    pub(super) fn for_row(row: usize) -> Self {
        Self(Self(row as u64).bits())
    }

    fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform strictly between 0 and 1.
    pub(super) fn fraction(&mut self) -> f64 {
        ((self.bits() >> 12) as f64 + 0.5) / (1_u64 << 52) as f64
    }

    /// Uniform between -1 and 1, and never zero.
    pub(super) fn value(&mut self) -> f64 {
        2.0 * self.fraction() - 1.0
    }
}
