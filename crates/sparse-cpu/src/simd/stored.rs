//! The types that values are stored in, and how eight of each are widened and rounded.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, f64x4, f64x8};
use sparse_format::{E4m3, Element, bf16, f16};

use super::{Isa, OCTET, Octet, QUAD, Quad, Sum};

pub(crate) trait Stored: Element<Accumulator: Sum> {
    /// Has no size, and the alignment at which eight elements never straddle a cache line.
    type Alignment: Copy + Send + Sync;

    fn load<S: Isa>(simd: S, values: &[Self; OCTET]) -> Octet<Self, S>;

    #[inline(always)]
    fn load_quad<S: Isa>(simd: S, &[a, b, c, d]: &[Self; QUAD]) -> Quad<Self, S> {
        let zero = Self::default();
        let [a, b, c, d, ..] = Self::load(simd, &[a, b, c, d, zero, zero, zero, zero]).to_array();
        Quad::<Self, S>::load_array(simd, [a, b, c, d])
    }

    /// Rounds each lane to the nearest value, ties to even.
    #[inline(always)]
    fn round<S: Isa>(_simd: S, sums: Octet<Self, S>) -> [Self; OCTET] {
        sums.to_array().map(Self::narrow)
    }
}

#[derive(Clone, Copy)]
#[repr(align(64))]
pub(crate) struct Align64;

#[derive(Clone, Copy)]
#[repr(align(32))]
pub(crate) struct Align32;

#[derive(Clone, Copy)]
#[repr(align(16))]
pub(crate) struct Align16;

impl Stored for f64 {
    type Alignment = Align64;

    #[inline(always)]
    fn load<S: Isa>(simd: S, values: &[Self; OCTET]) -> f64x8<S> {
        f64x8::load_array_ref(simd, values)
    }

    #[inline(always)]
    fn load_quad<S: Isa>(simd: S, values: &[Self; QUAD]) -> f64x4<S> {
        f64x4::load_array_ref(simd, values)
    }
}

impl Stored for f32 {
    type Alignment = Align32;

    #[inline(always)]
    fn load<S: Isa>(simd: S, values: &[Self; OCTET]) -> f32x8<S> {
        f32x8::load_array_ref(simd, values)
    }

    #[inline(always)]
    fn load_quad<S: Isa>(simd: S, values: &[Self; QUAD]) -> f32x4<S> {
        f32x4::load_array_ref(simd, values)
    }
}

impl Stored for bf16 {
    type Alignment = Align16;

    #[inline(always)]
    fn load<S: Isa>(simd: S, values: &[Self; OCTET]) -> f32x8<S> {
        simd.load_bf16(values)
    }

    #[inline(always)]
    fn round<S: Isa>(_: S, sums: f32x8<S>) -> [Self; OCTET] {
        let mut rounded = [Self::ZERO; OCTET];
        for (rounded, sum) in rounded.iter_mut().zip(sums.to_array()) {
            let bits = sum.to_bits();
            let nearest = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
            *rounded =
                Self::from_bits((if sum.is_nan() { bits | 1 << 22 } else { nearest } >> 16) as u16);
        }
        rounded
    }
}

impl Stored for f16 {
    type Alignment = Align16;

    #[inline(always)]
    fn load<S: Isa>(simd: S, values: &[Self; OCTET]) -> f32x8<S> {
        simd.load_f16(values)
    }

    #[inline(always)]
    fn round<S: Isa>(simd: S, sums: f32x8<S>) -> [Self; OCTET] {
        simd.round_f16(sums)
    }
}

macro_rules! stored {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Alignment = [u64; 0];

            #[inline(always)]
            fn load<S: Isa>(simd: S, values: &[Self; OCTET]) -> f32x8<S> {
                f32x8::from_fn(simd, |lane| values[lane].widen())
            }
        }
    )*};
}

stored!(i8, E4m3);
