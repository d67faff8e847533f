//! AVX2, with FMA and F16C. Each operation is a few instructions that the compiler does not find.
//!
//! An `Avx2` token proves those features, which is all that the intrinsics here need.

use std::arch::x86_64::*;

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd::x86::Avx2;
use fearless_simd::{f32x8, f32x16};
use sparse_format::{Dtype, bf16, f16};

use super::words::{self, Table, spreads};
use super::{
    ByteDot, Isa, OCTET, Octet, Packed, QUAD, Stored, Sum, Vector, Words, bits, isa, vector,
};

/// These shuffles put each packed value at the top of a word, which for `bf16` also widens it.
static HALVES_TO_WORDS: Table<256, 32> = Table(spreads(2, 4));
static BYTES_TO_WORDS: Table<256, 32> = Table(spreads(1, 4));

impl Isa for Avx2 {
    type F32 = f32x8<Self>;
    const REGISTERS: usize = 16;
    const REGISTER_BYTES: usize = 32;
    const BYTE_DOT: ByteDot = ByteDot::Magnitudes;

    /// One shuffle, where the compiler would extend and then shift.
    #[inline(always)]
    fn load_bf16(self, values: &[bf16; OCTET]) -> f32x8<Self> {
        // SAFETY: `self` proves the features.
        unsafe {
            let shuffle = cast(hide(cast(const { spreads::<256, 32>(2, 4)[255] })));
            vector(self, _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(cast(*values)), shuffle))
        }
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; OCTET]) -> f32x8<Self> {
        // SAFETY: `self` proves the features, and `values` is 16 bytes long.
        vector(self, unsafe { _mm256_cvtph_ps(_mm_loadu_si128(values.as_ptr().cast())) })
    }

    #[inline(always)]
    fn round_f16(self, sums: f32x8<Self>) -> [f16; OCTET] {
        // SAFETY: `self` proves the features.
        cast(unsafe { _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(sums.to_array())) })
    }

    /// The compiler would insert 16-bit elements one at a time.
    #[inline(always)]
    fn load_quads<T: Stored>(self, low: [T; QUAD], high: [T; QUAD]) -> Octet<T, Self> {
        if const { size_of::<T>() != 2 } {
            let ([a, b, c, d], [e, f, g, h]) = (low, high);
            return T::load(self, &[a, b, c, d, e, f, g, h]);
        }
        // SAFETY: `self` proves the features.
        vector(self, unsafe {
            let [low, high] = [cast(low), cast(high)];
            if const { matches!(T::DTYPE, Dtype::Bf16) } {
                let [low, high] = [_mm256_set1_epi64x(low), _mm256_set1_epi64x(high)];
                let both =
                    _mm256_blend_epi32::<0xF0>(cast(hide(cast(low))), cast(hide(cast(high))));
                cast(_mm256_unpacklo_epi16(_mm256_setzero_si256(), both))
            } else {
                _mm256_cvtph_ps(_mm_set_epi64x(high, low))
            }
        })
    }

    #[inline(always)]
    fn pin<V: SimdBase<Self, Array: bytemuck::Pod>>(self, sum: V) -> V {
        // SAFETY: `self` proves the features.
        unsafe {
            match size_of::<V>() {
                32 => vector(self, pin(bits(sum))),
                64 if size_of::<V::Element>() == 4 => {
                    let [low, high] = bits(sum);
                    vector(self, [pin(low), pin(high)])
                }
                _ => sum,
            }
        }
    }

    #[inline(always)]
    fn splat_each<T: Stored>(self, quad: &[T; QUAD]) -> [Vector<T, Self>; QUAD] {
        if const { matches!(T::DTYPE, Dtype::F64) } {
            return isa::splat_each(self, quad);
        }
        // SAFETY: `self` proves the features.
        let registers = unsafe {
            let twice = hide(if const { matches!(T::DTYPE, Dtype::Bf16) } {
                cast(_mm256_unpacklo_epi16(_mm256_setzero_si256(), _mm256_set1_epi64x(cast(*quad))))
            } else {
                cast(T::load(self, &cast([*quad; 2])).to_array())
            });
            [
                _mm256_permute_ps::<0x00>(twice),
                _mm256_permute_ps::<0x55>(twice),
                _mm256_permute_ps::<0xAA>(twice),
                _mm256_permute_ps::<0xFF>(twice),
            ]
        };
        vectors(self, cast(registers))
    }

    #[inline(always)]
    fn across_rows<T: Stored>(self, quads: &[[T; QUAD]; OCTET]) -> [Octet<T, Self>; QUAD] {
        // SAFETY: `self` proves the features.
        vectors(self, unsafe {
            if const { matches!(T::DTYPE, Dtype::F64) } {
                let rows: [__m256d; OCTET] = cast(*quads);
                let even = transpose_doubles([rows[0], rows[2], rows[4], rows[6]]);
                let odd = transpose_doubles([rows[1], rows[3], rows[5], rows[7]]);
                cast([even[0], odd[0], even[1], odd[1], even[2], odd[2], even[3], odd[3]])
            } else if const { matches!(T::DTYPE, Dtype::Bf16) } {
                cast(transpose_bf16(cast(*quads)))
            } else if const { matches!(T::DTYPE, Dtype::I8) } {
                // A row's quad is one lane, from which shifts take each byte with its sign.
                let rows: __m256i = cast(*quads);
                let on_top = [
                    _mm256_slli_epi32::<24>(rows),
                    _mm256_slli_epi32::<16>(rows),
                    _mm256_slli_epi32::<8>(rows),
                    rows,
                ];
                let mut across = [_mm256_setzero_ps(); QUAD];
                for (floats, bytes) in across.iter_mut().zip(on_top) {
                    *floats = _mm256_cvtepi32_ps(_mm256_srai_epi32::<24>(bytes));
                }
                cast(across)
            } else {
                let mut two_rows = [_mm256_setzero_ps(); 4];
                for (register, values) in
                    two_rows.iter_mut().zip(quads.as_flattened().as_chunks().0)
                {
                    *register = cast(T::load(self, values).to_array());
                    // The compiler would widen bytes one or two at a time, to save the shuffles.
                    if const { size_of::<T>() == 1 } {
                        *register = hide(*register);
                    }
                }
                cast(transpose_halves(two_rows))
            }
        })
    }

    #[inline(always)]
    fn pick<A: Sum>(self, group: &[A; QUAD], positions: A::Octet<Self>, _: bool) -> A::Octet<Self> {
        // SAFETY: `self` proves the features.
        A::Octet::load_array(self, unsafe {
            if const { matches!(A::DTYPE, Dtype::F64) } {
                let [low, high] = cast(positions.to_array());
                cast([pick_doubles(cast(*group), low), pick_doubles(cast(*group), high)])
            } else {
                cast(_mm256_permutevar_ps(cast([*group; 2]), cast(positions.to_array())))
            }
        })
    }

    #[inline(always)]
    fn totals<A: Sum>(self, sums: [A::Octet<Self>; OCTET]) -> A::Octet<Self> {
        if const { matches!(A::DTYPE, Dtype::F64) } {
            return isa::totals::<A, Self>(sums);
        }
        let mut sums: [__m256; OCTET] = cast(sums.map(SimdBase::to_array));
        // SAFETY: `self` proves the features.
        unsafe {
            for half in [4, 2] {
                for place in 0..half {
                    let (left, right) = (sums[2 * place], sums[2 * place + 1]);
                    let even = _mm256_shuffle_ps::<0x88>(left, right);
                    sums[place] = _mm256_add_ps(even, _mm256_shuffle_ps::<0xdd>(left, right));
                }
            }
            // Only this last step crosses the register's halves, which is slow.
            let low = _mm256_permute2f128_ps::<0x20>(sums[0], sums[1]);
            vector(self, _mm256_add_ps(low, _mm256_permute2f128_ps::<0x31>(sums[0], sums[1])))
        }
    }

    #[inline(always)]
    unsafe fn expand<E: bytemuck::Pod, const N: usize>(
        self,
        values: &mut Packed<E>,
        mask: *const u8,
    ) -> [E; N] {
        // SAFETY: `self` proves the features, and our caller vouches for the mask and the values.
        unsafe {
            words::expand_by_shuffles(
                #[inline(always)]
                |bytes, picks| cast(_mm_shuffle_epi8(cast(bytes), cast(picks))),
                values,
                mask,
            )
        }
    }

    #[inline(always)]
    unsafe fn expand_floats<T: Stored<Accumulator = f32>>(
        self,
        values: &mut Packed<T>,
        mask: *const u8,
    ) -> f32x16<Self> {
        // SAFETY: `self` proves the features, and our caller vouches for the mask and the values.
        unsafe {
            if T::DTYPE == Dtype::F16 {
                return self.load_sixteen(&self.expand(values, mask));
            }
            let mut halves = [_mm256_setzero_ps(); 2];
            for (half, floats) in halves.iter_mut().enumerate() {
                let (mask, next) = (usize::from(*mask.add(half)), values.next());
                let shuffled = |table: &Table<256, 32>| {
                    _mm256_shuffle_epi8(
                        _mm256_broadcastsi128_si256(_mm_loadu_si128(next.cast())),
                        cast(table.0[mask]),
                    )
                };
                *floats = match T::DTYPE {
                    Dtype::Bf16 => cast(shuffled(&HALVES_TO_WORDS)),
                    Dtype::I8 => {
                        _mm256_cvtepi32_ps(_mm256_srai_epi32::<24>(shuffled(&BYTES_TO_WORDS)))
                    }
                    _ => {
                        // Each word's top byte is its index, or else negative.
                        let picks = _mm256_srai_epi32::<24>(cast(BYTES_TO_WORDS.0[mask]));
                        let picked = _mm256_permutevar8x32_ps(_mm256_loadu_ps(next.cast()), picks);
                        _mm256_blendv_ps(picked, _mm256_setzero_ps(), cast(picks))
                    }
                };
                values.taken += mask.count_ones() as usize;
            }
            vector(self, halves)
        }
    }

    /// The sum of a pair would saturate past -32,768, which magnitudes of at most 128 never pass.
    #[inline(always)]
    fn dot_bytes(self, left: Words<Self>, right: Words<Self>, sums: Words<Self>) -> Words<Self> {
        let (mut terms, right): ([__m256i; 2], [__m256i; 2]) = (bits(left), bits(right));
        for (terms, right) in terms.iter_mut().zip(right) {
            // SAFETY: `self` proves the features.
            *terms = unsafe {
                _mm256_madd_epi16(_mm256_maddubs_epi16(*terms, right), _mm256_set1_epi16(1))
            };
        }
        sums + vector::<_, Words<Self>>(self, terms)
    }
}

#[inline(always)]
fn vectors<V: SimdBase<Avx2>>(simd: Avx2, [a, b, c, d]: [V::Array; 4]) -> [V; 4] {
    [V::load_array(simd, a), V::load_array(simd, b), V::load_array(simd, c), V::load_array(simd, d)]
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

#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut sum: __m256) -> __m256 {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {} */", inout(ymm_reg) sum, options(nostack, preserves_flags)) };
    sum
}
