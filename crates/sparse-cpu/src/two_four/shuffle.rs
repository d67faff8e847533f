//! The moves between lanes that spare the kernels their loads.

use fearless_simd::prelude::*;

#[cfg(target_arch = "x86_64")]
use super::avx2::Avx2;
use super::packed::{Quad, STRIP_ROWS, lane_of};
use crate::simd::{LANES, Stored, Sum, Vector, zeros};

/// Each of a quad's values in every lane. Shuffles leave the load ports to X.
#[inline(always)]
pub(super) fn splat_each<T: Stored, S: Simd>(simd: S, quad: &Quad<T>) -> [Vector<T, S>; 4] {
    #[cfg(target_arch = "x86_64")]
    if const { !super::is_double::<T>() }
        && let Some(avx2) = Avx2::new(simd)
    {
        return avx2.splat_each(quad);
    }
    let mut splats = [zeros::<T::Accumulator, S>(simd); 4];
    for (splat, value) in splats.iter_mut().zip(quad) {
        *splat = Vector::<T, S>::splat(simd, value.widen());
    }
    splats
}

/// Turns a quad for each row into a vector for each value, with the rows at [`lane_of`] them.
#[inline(always)]
pub(super) fn across_rows<T: Stored, S: Simd>(
    simd: S,
    quads: &[Quad<T>; STRIP_ROWS],
) -> [Vector<T, S>; 4] {
    #[cfg(target_arch = "x86_64")]
    if let Some(avx2) = Avx2::new(simd) {
        return avx2.across_rows(quads);
    }
    let mut across = [zeros::<T::Accumulator, S>(simd); 4];
    for (slot, vector) in across.iter_mut().enumerate() {
        let mut values = [T::default(); LANES];
        for (row, quad) in quads.iter().enumerate() {
            values[lane_of::<T>(row)] = quad[slot];
        }
        *vector = T::load(simd, &values);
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
        if let Some(avx2) = Avx2::new(simd) {
            return avx2.pick(group, self.0);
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

/// Stops the compiler from rearranging the arithmetic before and after, into more instructions.
#[inline(always)]
pub(super) fn hide(#[allow(unused_mut)] mut word: u32) -> u32 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {:e} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags));
    }
    word
}
