//! What an instruction set says of itself, and the operations that it may do better than portably.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f32x16};
use sparse_format::{Dtype, bf16, f16};

use super::{
    ByteDot, Lanes, OCTET, Octet, Packed, QUAD, Stored, Sum, Vector, WORDS, Words, bits, vector,
    words,
};

/// Proof that the processor has an instruction set. Each method's body here defines what it does.
pub(crate) trait Isa: Simd {
    /// Its vector of `f32`. That of `f64` has eight lanes everywhere: one register of AVX-512.
    type F32: Lanes<Self, Element = f32>;
    const REGISTERS: usize;
    const REGISTER_BYTES: usize;
    /// Whether enough processors have nothing better to repay compiling every shape of a kernel.
    const IS_COMMON: bool = true;
    const BYTE_DOT: ByteDot = ByteDot::Signed;
    /// Whether some of its processors have an instruction for `dot_pairs`.
    const MAY_DOT_PAIRS: bool = false;

    #[inline(always)]
    fn lanes<T: Stored>(self) -> usize {
        Vector::<T, Self>::LEN
    }

    #[inline(always)]
    fn load_bf16(self, values: &[bf16; OCTET]) -> f32x8<Self> {
        f32x8::from_fn(self, |lane| f32::from_bits(u32::from(values[lane].to_bits()) << 16))
    }

    #[inline(always)]
    fn load_f16(self, values: &[f16; OCTET]) -> f32x8<Self> {
        f32x8::from_fn(self, |lane| values[lane].to_f32())
    }

    #[inline(always)]
    fn round_f16(self, sums: f32x8<Self>) -> [f16; OCTET] {
        sums.to_array().map(f16::from_f32)
    }

    #[inline(always)]
    fn load_sixteen<T: Stored<Accumulator = f32>>(self, values: &[T; WORDS]) -> f32x16<Self> {
        load_sixteen(self, values)
    }

    /// Two quads, side by side.
    #[inline(always)]
    fn load_quads<T: Stored>(
        self,
        [a, b, c, d]: [T; QUAD],
        [e, f, g, h]: [T; QUAD],
    ) -> Octet<T, Self> {
        T::load(self, &[a, b, c, d, e, f, g, h])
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

    /// Spreads packed values over the set bits of a mask of `N` bits, with zeros between, and moves
    /// `values` past them. The result is 16 elements, or 64 bytes.
    ///
    /// # Safety
    /// The mask can be read, and so can 64 bytes from each of the values and from their end.
    #[inline(always)]
    unsafe fn expand<E: bytemuck::Pod, const N: usize>(
        self,
        values: &mut Packed<E>,
        mask: *const u8,
    ) -> [E; N] {
        // SAFETY: our caller vouches for both.
        unsafe { words::expand_by_lanes(values, mask) }
    }

    /// Expands sixteen values, and widens them. Its caller promises the same.
    #[inline(always)]
    unsafe fn expand_floats<T: Stored<Accumulator = f32>>(
        self,
        values: &mut Packed<T>,
        mask: *const u8,
    ) -> f32x16<Self> {
        // SAFETY: our caller vouches for both.
        self.load_sixteen(&unsafe { self.expand(values, mask) })
    }

    /// Adds the four products of each word's bytes to its `i32` sum, which wraps. `right` is signed,
    /// and `left` as `BYTE_DOT` says.
    #[inline(always)]
    fn dot_bytes(self, left: Words<Self>, right: Words<Self>, sums: Words<Self>) -> Words<Self> {
        let (left, right): ([u8; 64], [i8; 64]) = (bits(left), bits(right));
        let term = |at: usize| match Self::BYTE_DOT {
            ByteDot::Signed => i32::from(left[at] as i8) * i32::from(right[at]),
            _ => i32::from(left[at]) * i32::from(right[at]),
        };
        sums + Words::from_fn(self, |word| (4 * word..4 * word + 4).map(term).sum::<i32>() as u32)
    }

    /// The same, by an instruction that only some of its processors have.
    ///
    /// # Safety
    /// The level [says](super::InstructionSet) that this one does. `dot_pairs` asks the same.
    #[inline(always)]
    unsafe fn dot_bytes_extended(
        self,
        left: Words<Self>,
        right: Words<Self>,
        sums: Words<Self>,
    ) -> Words<Self> {
        self.dot_bytes(left, right, sums)
    }

    /// Adds the two products of each word's `bf16`s to its `f32` sum, the upper first. Every
    /// subnormal operand or result counts as zero.
    #[inline(always)]
    unsafe fn dot_pairs(
        self,
        left: Words<Self>,
        right: Words<Self>,
        sums: Words<Self>,
    ) -> Words<Self> {
        let flushed = |value: f32| if value.is_subnormal() { 0_f32.copysign(value) } else { value };
        let half = |word: u32, shift: u32| flushed(f32::from_bits(word >> shift << 16));
        let mut sums: [f32; WORDS] = bits(sums);
        for (word, sum) in sums.iter_mut().enumerate() {
            for shift in [16, 0] {
                *sum = flushed(
                    half(left[word], shift).mul_add(half(right[word], shift), flushed(*sum)),
                );
            }
        }
        vector(self, sums)
    }
}

#[inline(always)]
pub(super) fn load_sixteen<T: Stored<Accumulator = f32>, S: Isa>(
    simd: S,
    values: &[T; WORDS],
) -> f32x16<S> {
    let halves = values.as_chunks().0;
    T::load(simd, &halves[0]).combine(T::load(simd, &halves[1]))
}

/// Where a row ends up when eight rows' quads are transposed without crossing 128-bit halves.
#[inline(always)]
pub(crate) const fn lane_of<T: Stored>(row: usize) -> usize {
    match T::DTYPE {
        Dtype::Bf16 => row % 2 + row / 4 * 2 + row / 2 % 2 * 4,
        Dtype::I8 => row,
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
