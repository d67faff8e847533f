//! Vectors of sums, of any width.

use std::ops::IndexMut;

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, f32x16, f64x4, f64x8};
use num_traits::Zero;
use sparse_format::{Element, Real};

use super::{Isa, OCTET, QUAD, Stored};

/// The vector that an instruction set sums elements of type `T` in.
pub(crate) type Vector<T, S> = <<T as Element>::Accumulator as Sum>::Vector<S>;
/// Such a vector in memory.
pub(crate) type Array<T, S> = <Vector<T, S> as SimdBase<S>>::Array;
/// Eight sums, whatever the instruction set.
pub(crate) type Octet<T, S> = <<T as Element>::Accumulator as Sum>::Octet<S>;
pub(crate) type Quad<T, S> = <<T as Element>::Accumulator as Sum>::Quad<S>;

/// A type that sums are kept in.
pub(crate) trait Sum: Real + SimdFloatElement + From<f32> {
    type Vector<S: Isa>: Lanes<S, Element = Self>;
    type Octet<S: Isa>: Lanes<S, Element = Self, Array = [Self; OCTET]>;
    type Quad<S: Isa>: SimdFloat<S, Element = Self, Array = [Self; QUAD]>;

    /// The standard normal distribution function.
    fn normal_cdf<S: Isa, V: Lanes<S, Element = Self>>(simd: S, y: V) -> V;

    /// `1 / (1 + exp(-y))`.
    fn sigmoid<S: Isa, V: Lanes<S, Element = Self>>(simd: S, y: V) -> V;
}

impl Sum for f64 {
    type Vector<S: Isa> = f64x8<S>;
    type Octet<S: Isa> = f64x8<S>;
    type Quad<S: Isa> = f64x4<S>;

    #[inline(always)]
    fn normal_cdf<S: Isa, V: Lanes<S, Element = Self>>(simd: S, y: V) -> V {
        V::from_fn(simd, |lane| 0.5 * libm::erfc(-y[lane] * std::f64::consts::FRAC_1_SQRT_2))
    }

    #[inline(always)]
    fn sigmoid<S: Isa, V: Lanes<S, Element = Self>>(simd: S, y: V) -> V {
        V::from_fn(simd, |lane| 1.0 / (1.0 + libm::exp(-y[lane])))
    }
}

impl Sum for f32 {
    type Vector<S: Isa> = S::F32;
    type Octet<S: Isa> = f32x8<S>;
    type Quad<S: Isa> = f32x4<S>;

    /// Abramowitz and Stegun's formula 7.1.28, which needs no exponential. It is within 1e-6 here.
    #[inline(always)]
    fn normal_cdf<S: Isa, V: Lanes<S, Element = Self>>(simd: S, y: V) -> V {
        let z = y.abs() * std::f32::consts::FRAC_1_SQRT_2;
        let mut power = V::splat(simd, 4.30638e-5);
        for coefficient in [2.765672e-4, 1.520143e-4, 9.270527e-3, 4.228201e-2, 7.052308e-2, 1.0] {
            power = power.mul_add(z, coefficient);
        }
        (0..4).for_each(
            #[inline(always)]
            |_| power *= power,
        );
        let tail = V::splat(simd, 0.5) / power;
        y.simd_lt(0.0).select(tail, V::splat(simd, 1.0) - tail)
    }

    /// Splits `exp(-y)` into a power of two and a short Taylor series. Below -80 it gives 0.
    #[inline(always)]
    fn sigmoid<S: Isa, V: Lanes<S, Element = Self>>(simd: S, y: V) -> V {
        const LIMIT: f32 = 80.0;
        /// Adding it rounds to an integer, and leaves that in the low bits with an exponent's bias.
        const ROUNDER: f32 = 12_582_912.0 + 127.0;
        /// The first part has so few bits that its multiples are exact.
        const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
        let exponent = (-y).max(V::splat(simd, -LIMIT)).min(V::splat(simd, LIMIT));
        let rounded = exponent.mul_add(std::f32::consts::LOG2_E, ROUNDER);
        let whole = rounded - ROUNDER;
        let rest = whole.mul_add(-LN_2[1], whole.mul_add(-LN_2[0], exponent));
        let mut series = V::splat(simd, 1.0 / 720.0);
        for factorial in [120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
            series = series.mul_add(rest, 1.0 / factorial);
        }
        let share =
            V::splat(simd, 1.0) / series.mul_add(V::from_bits(rounded.to_bits() << 23), 1.0);
        y.simd_lt(-LIMIT).select(V::zeros(simd), share)
    }
}

/// A vector of `LEN` sums.
pub(crate) trait Lanes<S: Isa>: SimdFloat<S, Element: Sum, Array: bytemuck::Pod> {
    /// `[E; LEN]`, which stable Rust cannot spell.
    type Of<E: Copy>: Copy + AsRef<[E]> + AsMut<[E]> + IndexMut<usize, Output = E>;

    fn repeat<E: Copy>(element: E) -> Self::Of<E>;

    fn load<T: Stored<Accumulator = Self::Element>>(simd: S, values: &Self::Of<T>) -> Self;

    /// Rounds each lane to the nearest value, ties to even.
    fn rounded<T: Stored<Accumulator = Self::Element>>(self, simd: S) -> Self::Of<T>;

    /// Adds up the lanes that are eight apart.
    fn to_octet(self) -> <Self::Element as Sum>::Octet<S>;

    #[inline(always)]
    fn zeros(simd: S) -> Self {
        Self::splat(simd, Zero::zero())
    }

    /// Zeroes every lane from `count` on, whatever it holds.
    #[inline(always)]
    fn keep_first(self, simd: S, count: u8) -> Self {
        let lanes = Self::from_fn(simd, |lane| (lane as u8).into());
        lanes.simd_lt(Self::splat(simd, count.into())).select(self, Self::zeros(simd))
    }

    /// Zeroes every lane whose bit in `lanes` is clear, whatever it holds.
    #[inline(always)]
    fn keep_lanes(self, simd: S, lanes: u8) -> Self {
        Self::Mask::from_bitmask(simd, lanes.into()).select(self, Self::zeros(simd))
    }

    /// Exchanges the rows and columns of a square tile.
    #[inline(always)]
    fn transpose(mut tile: Self::Of<Self>) -> Self::Of<Self> {
        for _ in 0..Self::LEN.ilog2() {
            let before = tile;
            for i in 0..Self::LEN / 2 {
                (tile[2 * i], tile[2 * i + 1]) = before[i].interleave(before[i + Self::LEN / 2]);
            }
        }
        tile
    }
}

impl<S: Isa> Lanes<S> for f32x16<S> {
    type Of<E: Copy> = [E; 16];

    #[inline(always)]
    fn repeat<E: Copy>(element: E) -> [E; 16] {
        [element; 16]
    }

    #[inline(always)]
    fn load<T: Stored<Accumulator = f32>>(simd: S, values: &[T; 16]) -> Self {
        simd.load_sixteen(values)
    }

    #[inline(always)]
    fn rounded<T: Stored<Accumulator = f32>>(self, simd: S) -> [T; 16] {
        let (low, high) = self.split();
        bytemuck::cast([T::round(simd, low), T::round(simd, high)])
    }

    #[inline(always)]
    fn to_octet(self) -> f32x8<S> {
        self.split().0 + self.split().1
    }
}

/// [`Lanes::to_octet`] of each. An array's `map` would not always be inlined.
#[inline(always)]
pub(crate) fn to_octets<S: Isa, V: Lanes<S>, const N: usize>(
    simd: S,
    vectors: [V; N],
) -> [<V::Element as Sum>::Octet<S>; N] {
    let mut octets = [Lanes::zeros(simd); N];
    for place in 0..N {
        octets[place] = vectors[place].to_octet();
    }
    octets
}
