//! What an instruction set says of itself, and the operations that it may do better than portably.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, i32x8, u8x32};
use sparse_format::{Dtype, f16};

use super::{Lanes, OCTET, Octet, QUAD, Stored, Sum, Vector};

/// Proof that the processor has an instruction set. Each method's body here defines what it does.
pub(crate) trait Isa: Simd {
    /// Its vector of `f32`. That of `f64` has eight lanes everywhere: one register of AVX-512.
    type F32: Lanes<Self, Element = f32>;
    const NAME: &str;
    const REGISTERS: usize;
    const REGISTER_BYTES: usize;
    /// Whether enough processors have nothing better to repay compiling every shape of a kernel.
    const IS_COMMON: bool = true;
    /// Whether `decode_bytes` and `dot_bytes` are a few instructions each.
    const HAS_BYTE_DOT: bool = false;

    fn name(self) -> &'static str {
        Self::NAME
    }

    #[inline(always)]
    fn lanes<T: Stored>(self) -> usize {
        Vector::<T, Self>::LEN
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; OCTET]) -> f32x8<Self> {
        f32x8::from_fn(self, |lane| values[lane].to_f32())
    }

    #[inline(always)]
    fn round_f16(self, sums: f32x8<Self>) -> [f16; OCTET] {
        sums.to_array().map(f16::from_f32)
    }

    /// Makes the compiler finish this sum here. Otherwise it starts on the next loads early, runs
    /// out of registers, and keeps a sum in memory, which costs a third of the speed.
    #[inline(always)]
    fn pin<V: SimdBase<Self, Array: bytemuck::Pod>>(self, sum: V) -> V {
        sum
    }

    /// Each of four values in every lane. Shuffles would leave the load ports to X.
    #[inline(always)]
    fn splat_each<T: Stored>(self, quad: &[T; QUAD]) -> [Vector<T, Self>; QUAD] {
        splat_each(self, quad)
    }

    /// Turns a quad for each row into an octet for each value, with the rows at [`lane_of`] them.
    #[inline(always)]
    fn across_rows<T: Stored>(self, quads: &[[T; QUAD]; OCTET]) -> [Octet<T, Self>; QUAD] {
        let mut across = [Lanes::zeros(self); QUAD];
        for (slot, vector) in across.iter_mut().enumerate() {
            let mut values = [T::default(); OCTET];
            for (row, quad) in quads.iter().enumerate() {
                values[lane_of::<T>(row)] = quad[slot];
            }
            *vector = T::load(self, &values);
        }
        across
    }

    /// The element of `group` that each lane's lowest two bits name, which an `f64` lane has in both
    /// of its words. They are never 0 for the `upper` of a 2:4 pair, nor 3 for the lower.
    #[inline(always)]
    fn pick<A: Sum>(
        self,
        group: &[A; QUAD],
        positions: A::Octet<Self>,
        upper: bool,
    ) -> A::Octet<Self> {
        let x = |position: usize| A::Octet::splat(self, group[position]);
        let (bits, sign) = (positions.to_bits(), 8 * size_of::<A>() as u32 - 1);
        let is_odd = A::Octet::<Self>::from_bits(bits << sign).is_sign_negative();
        let is_high = A::Octet::<Self>::from_bits(bits << (sign - 1)).is_sign_negative();
        if upper {
            is_high.select(is_odd.select(x(3), x(2)), x(1))
        } else {
            is_high.select(x(2), is_odd.select(x(1), x(0)))
        }
    }

    /// The sum of each octet's lanes, in a lane of its own.
    #[inline(always)]
    fn totals<A: Sum>(self, sums: [A::Octet<Self>; OCTET]) -> A::Octet<Self> {
        totals::<A, Self>(sums)
    }

    /// Follows each eight bytes with their complements.
    #[inline(always)]
    fn with_complements(self, bytes: [i8; 32]) -> [i8; 64] {
        std::array::from_fn(|at| bytes[at / 16 * 8 + at % 8] ^ -((at / 8 % 2) as i8))
    }

    /// For a quad of 2:4 weights in each row: their magnitudes, and which of sixteen bytes each
    /// multiplies, a complement if it is negative. Its position is two bits of its byte, from `shift`.
    #[inline(always)]
    fn decode_bytes(
        self,
        weights: [i8; 32],
        positions: [u8; 32],
        shift: usize,
    ) -> [u8x32<Self>; 2] {
        let group = |at: usize| (at as u8 & 2) * 2 + 8 * u8::from(weights[at] < 0);
        let picks = u8x32::from_fn(self, |at| group(at) | positions[at] >> shift & 3);
        [u8x32::from_fn(self, |at| weights[at].unsigned_abs()), picks]
    }

    /// Adds to each row's sum its four magnitudes times their picks of `x`.
    #[inline(always)]
    fn dot_bytes(
        self,
        [magnitudes, picks]: [u8x32<Self>; 2],
        x: [i8; 16],
        sums: i32x8<Self>,
    ) -> i32x8<Self> {
        let term = |at: usize| i32::from(magnitudes[at]) * i32::from(x[usize::from(picks[at])]);
        sums + i32x8::from_fn(self, |row| (4 * row..4 * row + 4).map(term).sum())
    }
}

/// Where a row ends up when eight rows' quads are transposed without crossing 128-bit halves.
#[inline(always)]
pub(crate) const fn lane_of<T: Stored>(row: usize) -> usize {
    match T::DTYPE {
        Dtype::I8 | Dtype::E4m3 => row,
        Dtype::Bf16 => row % 2 + row / 4 * 2 + row / 2 % 2 * 4,
        _ => row / 2 + row % 2 * 4,
    }
}

#[inline(always)]
pub(super) fn splat_each<T: Stored, S: Isa>(simd: S, quad: &[T; QUAD]) -> [Vector<T, S>; QUAD] {
    let mut splats = [Lanes::zeros(simd); QUAD];
    for (splat, value) in splats.iter_mut().zip(quad) {
        *splat = Vector::<T, S>::splat(simd, value.widen());
    }
    splats
}

#[inline(always)]
pub(super) fn totals<A: Sum, S: Isa>(mut sums: [A::Octet<S>; OCTET]) -> A::Octet<S> {
    for half in [4, 2, 1] {
        for place in 0..half {
            let (low, high) = sums[place].interleave(sums[place + half]);
            sums[place] = low + high;
        }
    }
    sums[0]
}
