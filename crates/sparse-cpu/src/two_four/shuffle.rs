//! The moves between lanes that spare the kernels their loads. Sums in `f32` have an AVX2 form.

use fearless_simd::prelude::*;

use super::packed::{Quad, STRIP_ROWS, lane_of};
use crate::simd::{LANES, Stored, Sum, Vector, zeros};

/// Each of a quad's values in every lane.
#[inline(always)]
pub(super) fn splat_each<T: Stored, S: Simd>(simd: S, quad: &Quad<T>) -> [Vector<T, S>; 4] {
    let [a, b, c, d] = *quad;
    let twice = T::load(simd, &[a, b, c, d, a, b, c, d]);
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = avx2::for_sums::<T::Accumulator, S>(simd) {
        return avx2.splat_each(twice);
    }
    let splat = Vector::<T, S>::splat;
    [splat(simd, twice[0]), splat(simd, twice[1]), splat(simd, twice[2]), splat(simd, twice[3])]
}

/// Turns a quad for each row into a vector for each value, with the rows at [`lane_of`] them.
#[inline(always)]
pub(super) fn across_rows<T: Stored, S: Simd>(
    simd: S,
    quads: &[Quad<T>; STRIP_ROWS],
) -> [Vector<T, S>; 4] {
    let mut two_rows = [zeros::<T::Accumulator, S>(simd); 4];
    for (vector, values) in two_rows.iter_mut().zip(quads.as_flattened().as_chunks().0) {
        *vector = T::load(simd, values);
    }
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = avx2::for_sums::<T::Accumulator, S>(simd) {
        return avx2.transpose_halves(two_rows);
    }
    let mut across = two_rows;
    for (slot, vector) in across.iter_mut().enumerate() {
        for row in 0..STRIP_ROWS {
            vector[lane_of(row)] = two_rows[row / 2][row % 2 * 4 + slot];
        }
    }
    across
}

/// The positions that a tile's rows have yet to use, with the next in each lane's lowest two bits.
#[derive(Clone, Copy)]
pub(super) struct Positions<A: Sum, S: Simd>(A::Vector<S>);

impl<A: Sum, S: Simd> Positions<A, S> {
    #[inline(always)]
    pub fn new(simd: S, words: &[u32; LANES]) -> Self {
        let mut lanes = [A::zero(); LANES];
        for (lane, &word) in lanes.iter_mut().zip(words) {
            bytemuck::cast_slice_mut(std::slice::from_mut(lane)).fill(word);
        }
        Self(A::Vector::load_array(simd, lanes))
    }

    #[inline(always)]
    pub fn rest(self) -> Self {
        Self(A::Vector::from_bits(self.0.to_bits() >> 2))
    }

    /// The element of `group` at each lane's position, which is the `upper` or lower of a pair.
    #[inline(always)]
    pub fn pick(self, simd: S, group: &[A; 4], upper: bool) -> A::Vector<S> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx2) = avx2::for_sums::<A, S>(simd) {
            return avx2.permute(group, self.0);
        }
        let x = |position: usize| A::Vector::splat(simd, group[position]);
        let (is_odd, is_high) = (self.has_bit(0), self.has_bit(1));
        // The upper position is never 0, nor the lower 3.
        if upper {
            is_high.select(is_odd.select(x(3), x(2)), x(1))
        } else {
            is_high.select(x(2), is_odd.select(x(1), x(0)))
        }
    }

    #[inline(always)]
    fn has_bit(self, bit: u32) -> <A::Vector<S> as SimdBase<S>>::Mask {
        let sign = 8 * size_of::<A>() as u32 - 1;
        A::Vector::<S>::from_bits(self.0.to_bits() << (sign - bit)).is_sign_negative()
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;
    use std::marker::PhantomData;

    use super::*;

    /// Proof that the processor has AVX2, and that a vector of `A` is one register.
    #[derive(Clone, Copy)]
    pub struct Avx2<A, S>(S, PhantomData<A>);

    #[inline(always)]
    pub fn for_sums<A: Sum, S: Simd>(simd: S) -> Option<Avx2<A, S>> {
        let applies = size_of::<A>() == size_of::<f32>() && simd.level().as_avx2().is_some();
        if applies { Some(Avx2(simd, PhantomData)) } else { None }
    }

    impl<A: Sum, S: Simd> Avx2<A, S> {
        #[inline(always)]
        fn vector(self, register: __m256) -> A::Vector<S> {
            A::Vector::load_array(self.0, bytemuck::cast(register))
        }

        #[inline(always)]
        fn register(vector: A::Vector<S>) -> __m256 {
            bytemuck::cast(vector.to_array())
        }

        #[inline(always)]
        pub fn splat_each(self, twice: A::Vector<S>) -> [A::Vector<S>; 4] {
            // SAFETY: `self` proves AVX2.
            unsafe {
                let twice = hide(Self::register(twice));
                [
                    self.vector(_mm256_permute_ps::<0x00>(twice)),
                    self.vector(_mm256_permute_ps::<0x55>(twice)),
                    self.vector(_mm256_permute_ps::<0xAA>(twice)),
                    self.vector(_mm256_permute_ps::<0xFF>(twice)),
                ]
            }
        }

        #[inline(always)]
        pub fn transpose_halves(self, [a, b, c, d]: [A::Vector<S>; 4]) -> [A::Vector<S>; 4] {
            let (a, b) = (Self::register(a), Self::register(b));
            let (c, d) = (Self::register(c), Self::register(d));
            // SAFETY: `self` proves AVX2.
            unsafe {
                let (ab_low, cd_low) = (_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d));
                let (ab_high, cd_high) = (_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d));
                [
                    self.vector(_mm256_shuffle_ps::<0x44>(ab_low, cd_low)),
                    self.vector(_mm256_shuffle_ps::<0xEE>(ab_low, cd_low)),
                    self.vector(_mm256_shuffle_ps::<0x44>(ab_high, cd_high)),
                    self.vector(_mm256_shuffle_ps::<0xEE>(ab_high, cd_high)),
                ]
            }
        }

        #[inline(always)]
        pub fn permute(self, group: &[A; 4], positions: A::Vector<S>) -> A::Vector<S> {
            let (twice, positions) = (bytemuck::cast([*group; 2]), Self::register(positions));
            // SAFETY: `self` proves AVX2.
            self.vector(unsafe { _mm256_permutevar_ps(twice, _mm256_castps_si256(positions)) })
        }
    }

    /// Stops the compiler from turning shuffles of this register back into loads.
    #[inline]
    #[target_feature(enable = "avx")]
    fn hide(mut register: __m256) -> __m256 {
        // SAFETY: there is no instruction.
        unsafe {
            std::arch::asm!("/* {} */", inout(ymm_reg) register, options(pure, nomem, nostack, preserves_flags));
        }
        register
    }
}
