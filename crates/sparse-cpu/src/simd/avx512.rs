//! AVX-512 as Ice Lake and Zen 4 have it, with VNNI and VBMI2, and BF16 where that is present.
//!
//! An `Avx512` token proves all of those features but BF16.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};
use fearless_simd::prelude::*;
use fearless_simd::x86::Avx512;
use fearless_simd::{f32x8, f32x16};
use sparse_format::{Dtype, f16};

use super::{ByteDot, Isa, OCTET, Packed, QUAD, Stored, Vector, WORDS, Words, bits, isa, vector};

impl Isa for Avx512 {
    type F32 = f32x16<Self>;
    const REGISTERS: usize = 32;
    const REGISTER_BYTES: usize = 64;
    const BYTE_DOT: ByteDot = ByteDot::Unsigned;
    const MAY_DOT_PAIRS: bool = true;

    #[inline(always)]
    fn load_f16(self, values: &[f16; OCTET]) -> f32x8<Self> {
        // SAFETY: `self` proves the features, which imply F16C.
        vector(self, unsafe { _mm256_cvtph_ps(cast(*values)) })
    }

    #[inline(always)]
    fn round_f16(self, sums: f32x8<Self>) -> [f16; OCTET] {
        // SAFETY: as above.
        cast(unsafe { _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bits(sums)) })
    }

    #[inline(always)]
    fn load_sixteen<T: Stored<Accumulator = f32>>(self, values: &[T; WORDS]) -> f32x16<Self> {
        // SAFETY: `self` proves the features.
        unsafe {
            match T::DTYPE {
                Dtype::F32 => vector(self, *values),
                Dtype::F16 => vector(self, _mm512_cvtph_ps(cast(*values))),
                Dtype::Bf16 => {
                    vector(self, _mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(cast(*values))))
                }
                Dtype::I8 => vector(self, _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(cast(*values)))),
                _ => isa::load_sixteen(self, values),
            }
        }
    }

    #[inline(always)]
    fn pin<V: SimdBase<Self, Array: Pod>>(self, sum: V) -> V {
        // SAFETY: `self` proves the features.
        if size_of::<V>() == 64 { vector(self, unsafe { pin(bits(sum)) }) } else { sum }
    }

    #[inline(always)]
    fn splat_each<T: Stored>(self, quad: &[T; QUAD]) -> [Vector<T, Self>; QUAD] {
        if const { size_of::<T>() >= 4 } {
            return isa::splat_each(self, quad);
        }
        // SAFETY: `self` proves the features.
        unsafe {
            let quads = _mm512_broadcast_f32x4(cast(T::load_quad(self, quad).to_array()));
            [
                vector(self, _mm512_permute_ps::<0x00>(quads)),
                vector(self, _mm512_permute_ps::<0x55>(quads)),
                vector(self, _mm512_permute_ps::<0xAA>(quads)),
                vector(self, _mm512_permute_ps::<0xFF>(quads)),
            ]
        }
    }

    /// It merges into zeros, as the zeroing form is reported to wait for its destination on Zen 4 and 5.
    #[inline(always)]
    unsafe fn expand<E: Pod, const N: usize>(
        self,
        values: &mut Packed<E>,
        mask: *const u8,
    ) -> [E; N] {
        // SAFETY: `self` proves the features, and our caller vouches for the mask and the values.
        unsafe {
            let mask = match N {
                16 => mask.cast::<u16>().read_unaligned().into(),
                32 => mask.cast::<u32>().read_unaligned().into(),
                _ => mask.cast::<u64>().read_unaligned(),
            };
            let (packed, zeros) = (*values.next().cast::<[E; N]>(), unseen_zeros());
            let (half, quarter) = (_mm512_castsi512_si256(zeros), _mm512_castsi512_si128(zeros));
            values.taken += mask.count_ones() as usize;
            match (size_of::<E>(), N) {
                (1, 16) => cast(_mm_mask_expand_epi8(quarter, mask as u16, cast(packed))),
                (1, 64) => cast(_mm512_mask_expand_epi8(zeros, mask, cast(packed))),
                (2, 16) => cast(_mm256_mask_expand_epi16(half, mask as u16, cast(packed))),
                (2, 32) => cast(_mm512_mask_expand_epi16(zeros, mask as u32, cast(packed))),
                (4, 16) => cast(_mm512_mask_expand_epi32(zeros, mask as u16, cast(packed))),
                (size, _) => unreachable!("no step has {N} elements of {size} bytes"),
            }
        }
    }

    #[inline(always)]
    fn dot_bytes(self, left: Words<Self>, right: Words<Self>, sums: Words<Self>) -> Words<Self> {
        // SAFETY: `self` proves the features.
        vector(self, unsafe { _mm512_dpbusd_epi32(bits(sums), bits(left), bits(right)) })
    }

    #[inline(always)]
    unsafe fn dot_pairs(
        self,
        left: Words<Self>,
        right: Words<Self>,
        sums: Words<Self>,
    ) -> Words<Self> {
        // SAFETY: our caller vouches for BF16, and `self` for the rest.
        vector(self, unsafe { dot_pairs(bits(left), bits(right), bits(sums)) })
    }
}

/// The intrinsic would be inlined only where BF16 is enabled, and so into a second copy of each kernel.
///
/// # Safety
/// The processor has BF16.
#[inline]
#[target_feature(enable = "avx512f")]
unsafe fn dot_pairs(left: __m512, right: __m512, mut sums: __m512) -> __m512 {
    // SAFETY: our caller vouches for the instruction, which touches only these registers.
    unsafe {
        std::arch::asm!(
            "vdpbf16ps {}, {}, {}",
            inout(zmm_reg) sums, in(zmm_reg) left, in(zmm_reg) right,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

/// Zeros that the compiler does not know to be zeros.
#[inline]
#[target_feature(enable = "avx512f")]
fn unseen_zeros() -> __m512i {
    let mut zeros = _mm512_setzero_si512();
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(zmm_reg) zeros, options(pure, nomem, nostack, preserves_flags));
    }
    zeros
}

#[inline]
#[target_feature(enable = "avx512f")]
fn pin(mut sum: __m512) -> __m512 {
    // SAFETY: there is no instruction.
    unsafe { std::arch::asm!("/* {} */", inout(zmm_reg) sum, options(nostack, preserves_flags)) };
    sum
}
