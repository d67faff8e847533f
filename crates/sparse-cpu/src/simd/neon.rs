//! NEON, with the dot-product extension where that is present. Every aarch64 processor has the rest.

use std::arch::aarch64::*;

use bytemuck::{Pod, cast};
use fearless_simd::aarch64::Neon;
use fearless_simd::f32x8;
use sparse_format::{Dtype, f16};

use super::{Isa, OCTET, Packed, QUAD, Sum, Words, bits, vector, words};

impl Isa for Neon {
    type F32 = f32x8<Self>;
    const REGISTERS: usize = 32;
    const REGISTER_BYTES: usize = 16;

    #[inline(always)]
    fn load_f16(self, values: &[f16; OCTET]) -> f32x8<Self> {
        let (halves, low, high): (uint16x8_t, float32x4_t, float32x4_t);
        halves = cast(*values);
        // SAFETY: the instructions touch only these registers. Their intrinsics would ask for FP16.
        unsafe {
            std::arch::asm!(
                "fcvtl {low:v}.4s, {halves:v}.4h",
                "fcvtl2 {high:v}.4s, {halves:v}.8h",
                halves = in(vreg) halves, low = out(vreg) low, high = lateout(vreg) high,
                options(pure, nomem, nostack),
            );
        }
        vector(self, [low, high])
    }

    #[inline(always)]
    fn round_f16(self, sums: f32x8<Self>) -> [f16; OCTET] {
        let ([low, high], halves): ([float32x4_t; 2], uint16x8_t);
        [low, high] = bits(sums);
        // SAFETY: as above.
        unsafe {
            std::arch::asm!(
                "fcvtn {halves:v}.4h, {low:v}.4s",
                "fcvtn2 {halves:v}.8h, {high:v}.4s",
                halves = out(vreg) halves, low = in(vreg) low, high = in(vreg) high,
                options(pure, nomem, nostack),
            );
        }
        cast(halves)
    }

    /// Looks each byte up in the group, which is one register of `f32` or two of `f64`.
    #[inline(always)]
    fn pick<A: Sum>(self, group: &[A; QUAD], positions: A::Octet<Self>, _: bool) -> A::Octet<Self> {
        // SAFETY: `self` proves the features.
        let bytes = |positions: uint32x4_t, first: uint32x4_t| unsafe {
            let positions = vandq_u32(positions, vdupq_n_u32(3));
            vreinterpretq_u8_u32(vmlaq_n_u32(first, positions, size_of::<A>() as u32 * 0x0101_0101))
        };
        // SAFETY: `self` proves the features.
        unsafe {
            if const { matches!(A::DTYPE, Dtype::F64) } {
                let [low, high] = cast(*group);
                let (group, first) =
                    (uint8x16x2_t(low, high), cast([0x0706_0504_0302_0100_u64; 2]));
                let positions: [uint32x4_t; 4] = bits(positions);
                vector(self, positions.map(|positions| vqtbl2q_u8(group, bytes(positions, first))))
            } else {
                let (positions, first): ([uint32x4_t; 2], _) =
                    (bits(positions), vdupq_n_u32(0x0302_0100));
                vector(
                    self,
                    positions.map(|positions| vqtbl1q_u8(cast(*group), bytes(positions, first))),
                )
            }
        }
    }

    #[inline(always)]
    unsafe fn expand<E: Pod, const N: usize>(
        self,
        values: &mut Packed<E>,
        mask: *const u8,
    ) -> [E; N] {
        // SAFETY: `self` proves the features, and our caller vouches for the mask and the values.
        unsafe {
            words::expand_by_shuffles(
                |bytes, picks| cast(vqtbl1q_u8(cast(bytes), cast(picks))),
                values,
                mask,
            )
        }
    }

    #[inline(always)]
    fn dot_bytes(self, left: Words<Self>, right: Words<Self>, sums: Words<Self>) -> Words<Self> {
        // SAFETY: `self` proves the features.
        by_quarters(self, [left, right, sums], |left, right, sums| unsafe {
            let low = vpaddlq_s16(vmull_s8(vget_low_s8(left), vget_low_s8(right)));
            vaddq_s32(sums, vpaddq_s32(low, vpaddlq_s16(vmull_high_s8(left, right))))
        })
    }

    #[inline(always)]
    unsafe fn dot_bytes_extended(
        self,
        left: Words<Self>,
        right: Words<Self>,
        sums: Words<Self>,
    ) -> Words<Self> {
        by_quarters(self, [left, right, sums], |left, right, mut sums| {
            // SAFETY: our caller vouches for the instruction, which touches only these registers.
            unsafe {
                std::arch::asm!(
                    ".arch_extension dotprod",
                    "sdot {:v}.4s, {:v}.16b, {:v}.16b",
                    inout(vreg) sums, in(vreg) left, in(vreg) right,
                    options(pure, nomem, nostack, preserves_flags),
                );
            }
            sums
        })
    }
}

#[inline(always)]
fn by_quarters(
    simd: Neon,
    [left, right, sums]: [Words<Neon>; 3],
    dot: impl Fn(int8x16_t, int8x16_t, int32x4_t) -> int32x4_t,
) -> Words<Neon> {
    let (left, right, sums): ([_; 4], [_; 4], [_; 4]) = (bits(left), bits(right), bits(sums));
    vector(simd, [0, 1, 2, 3].map(|at| dot(left[at], right[at], sums[at])))
}
