//! The AVX2 forms of the shuffles, each a few instructions that the compiler does not find itself.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::prelude::*;
use sparse_format::Dtype;

use super::packed::{Quad, STRIP_ROWS};
use crate::simd::{LANES, Stored, Sum, Vector};

/// Proof that the processor has AVX2.
#[derive(Clone, Copy)]
pub(super) struct Avx2<S>(S);

impl<S: Simd> Avx2<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Option<Self> {
        if simd.level().as_avx2().is_some() { Some(Self(simd)) } else { None }
    }

    /// For sums in `f32`.
    #[inline(always)]
    pub fn splat_each<T: Stored>(self, quad: &Quad<T>) -> [Vector<T, S>; 4] {
        // SAFETY: `new` made `self` only for a token that proves AVX2.
        let registers = unsafe {
            let twice = hide(if const { matches!(T::DTYPE, Dtype::Bf16) } {
                cast(_mm256_unpacklo_epi16(_mm256_setzero_si256(), _mm256_set1_epi64x(cast(*quad))))
            } else {
                cast(T::load(self.0, &cast([*quad; 2])).to_array())
            });
            [
                _mm256_permute_ps::<0x00>(twice),
                _mm256_permute_ps::<0x55>(twice),
                _mm256_permute_ps::<0xAA>(twice),
                _mm256_permute_ps::<0xFF>(twice),
            ]
        };
        self.vectors::<T::Accumulator>(cast(registers))
    }

    #[inline(always)]
    pub fn across_rows<T: Stored>(self, quads: &[Quad<T>; STRIP_ROWS]) -> [Vector<T, S>; 4] {
        // SAFETY: `new` made `self` only for a token that proves AVX2.
        self.vectors::<T::Accumulator>(unsafe {
            if const { matches!(T::DTYPE, Dtype::F64) } {
                let rows: [__m256d; STRIP_ROWS] = cast(*quads);
                let even = transpose_doubles([rows[0], rows[2], rows[4], rows[6]]);
                let odd = transpose_doubles([rows[1], rows[3], rows[5], rows[7]]);
                cast([even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]])
            } else if const { matches!(T::DTYPE, Dtype::Bf16) } {
                cast(transpose_bf16(cast(*quads)))
            } else {
                let mut two_rows = [_mm256_setzero_ps(); 4];
                for (register, values) in
                    two_rows.iter_mut().zip(quads.as_flattened().as_chunks().0)
                {
                    *register = cast(T::load(self.0, values).to_array());
                }
                cast(transpose_halves(two_rows))
            }
        })
    }

    /// The element of `group` that each lane's lowest two bits name. An `f64` lane has them in both
    /// of its words.
    #[inline(always)]
    pub fn pick<A: Sum>(self, group: &[A; 4], positions: A::Vector<S>) -> A::Vector<S> {
        // SAFETY: `new` made `self` only for a token that proves AVX2.
        A::Vector::load_array(self.0, unsafe {
            if const { matches!(A::DTYPE, Dtype::F64) } {
                let [low, high] = cast(positions.to_array());
                cast([pick_doubles(cast(*group), low), pick_doubles(cast(*group), high)])
            } else {
                cast(_mm256_permutevar_ps(cast([*group; 2]), cast(positions.to_array())))
            }
        })
    }

    #[inline(always)]
    fn vectors<A: Sum>(self, [a, b, c, d]: [[A; LANES]; 4]) -> [A::Vector<S>; 4] {
        [
            A::Vector::load_array(self.0, a),
            A::Vector::load_array(self.0, b),
            A::Vector::load_array(self.0, c),
            A::Vector::load_array(self.0, d),
        ]
    }
}

/// Transposes the lower halves of four registers, and their upper halves.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_halves([a, b, c, d]: [__m256; 4]) -> [__m256; 4] {
    let (ab_low, cd_low) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
    let (ab_high, cd_high) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
    [
        _mm256_shuffle_ps::<0x44>(ab_low, cd_low),
        _mm256_shuffle_ps::<0xEE>(ab_low, cd_low),
        _mm256_shuffle_ps::<0x44>(ab_high, cd_high),
        _mm256_shuffle_ps::<0xEE>(ab_high, cd_high),
    ]
}

/// Moves values in pairs, and then widens each half of a pair.
#[inline]
#[target_feature(enable = "avx2")]
fn transpose_bf16([top, bottom]: [__m256; 2]) -> [__m256i; 4] {
    let first = _mm256_castps_si256(_mm256_shuffle_ps::<0x88>(top, bottom));
    let second = _mm256_castps_si256(_mm256_shuffle_ps::<0xDD>(top, bottom));
    let upper = _mm256_set1_epi32(!0xFFFF);
    [
        _mm256_slli_epi32::<16>(first),
        _mm256_and_si256(first, upper),
        _mm256_slli_epi32::<16>(second),
        _mm256_and_si256(second, upper),
    ]
}

#[inline]
#[target_feature(enable = "avx2")]
fn transpose_doubles([a, b, c, d]: [__m256d; 4]) -> [__m256d; 4] {
    let ac_low = _mm256_permute2f128_pd::<0x20>(a, c);
    let bd_low = _mm256_permute2f128_pd::<0x20>(b, d);
    let ac_high = _mm256_permute2f128_pd::<0x31>(a, c);
    let bd_high = _mm256_permute2f128_pd::<0x31>(b, d);
    [
        _mm256_unpacklo_pd(ac_low, bd_low),
        _mm256_unpackhi_pd(ac_low, bd_low),
        _mm256_unpacklo_pd(ac_high, bd_high),
        _mm256_unpackhi_pd(ac_high, bd_high),
    ]
}

/// Picks double `p` as words `2p` and `2p + 1`.
#[inline]
#[target_feature(enable = "avx2")]
fn pick_doubles(group: __m256, positions: __m256i) -> __m256 {
    let doubled = _mm256_add_epi32(positions, positions);
    _mm256_permutevar8x32_ps(group, _mm256_or_si256(doubled, _mm256_set1_epi64x(1 << 32)))
}

/// Stops the compiler from turning shuffles of this register back into loads.
#[inline]
#[target_feature(enable = "avx2")]
fn hide(mut register: __m256) -> __m256 {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(ymm_reg) register, options(pure, nomem, nostack, preserves_flags));
    }
    register
}
