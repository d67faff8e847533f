//! Eight-lane vectors of each accumulator type, and how each element type loads into them.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8};
use sparse_format::{Element, Real, bf16, f16};

/// Eight lanes keep two AVX2 chains of `f64` in flight, and pad less than sixteen would.
pub(crate) const LANES: usize = 8;

/// A type that sums are kept in.
pub(crate) trait Sum: Real + SimdFloatElement {
    type Vector<S: Simd>: SimdFloat<S, Element = Self, Array = [Self; LANES]>;
}

impl Sum for f64 {
    type Vector<S: Simd> = f64x8<S>;
}

impl Sum for f32 {
    type Vector<S: Simd> = f32x8<S>;
}

/// The vector that elements of type `T` are summed in.
pub(crate) type Vector<T, S> = <<T as Element>::Accumulator as Sum>::Vector<S>;

/// A type that values are stored in.
pub(crate) trait Stored: Element<Accumulator: Sum> {
    /// Has no size, and the alignment at which eight elements never straddle a cache line.
    type Alignment: Copy + Send + Sync;

    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> Vector<Self, S>;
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
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f64x8<S> {
        f64x8::load_array_ref(simd, values)
    }
}

impl Stored for f32 {
    type Alignment = Align32;

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f32x8<S> {
        f32x8::load_array_ref(simd, values)
    }
}

impl Stored for bf16 {
    type Alignment = Align16;

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f32x8<S> {
        f32x8::from_fn(simd, |lane| f32::from_bits(u32::from(values[lane].to_bits()) << 16))
    }
}

impl Stored for f16 {
    type Alignment = Align16;

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f32x8<S> {
        #[cfg(target_arch = "x86_64")]
        if simd.level().as_avx2().is_some() {
            use std::arch::x86_64::{_mm_loadu_si128, _mm256_cvtph_ps};
            // SAFETY: the AVX2 level includes F16C, and `values` is 16 bytes long.
            let wide = unsafe { _mm256_cvtph_ps(_mm_loadu_si128(values.as_ptr().cast())) };
            return f32x8::load_array(simd, bytemuck::cast(wide));
        }
        f32x8::from_fn(simd, |lane| values[lane].to_f32())
    }
}

/// Loads `x[indices[lane]]` by scalar loads, which beat the gather instructions of most CPUs.
///
/// # Safety
/// Each of those elements must be readable.
#[inline(always)]
pub(crate) unsafe fn gather<A: Sum, S: Simd, I: Copy + Into<u32>>(
    simd: S,
    x: *const A,
    indices: &[I; LANES],
) -> A::Vector<S> {
    // SAFETY: the caller vouches for each index.
    A::Vector::from_fn(
        simd,
        #[inline(always)]
        |lane| unsafe { *x.add(indices[lane].into() as usize) },
    )
}

/// Zeroes every lane from `count` on, whatever it holds.
#[inline(always)]
pub(crate) fn keep_first<A: Sum, S: Simd>(simd: S, count: u8, x: A::Vector<S>) -> A::Vector<S> {
    let lanes = A::Vector::from_fn(simd, |lane| A::from(lane as u8));
    lanes.simd_lt(A::Vector::splat(simd, A::from(count))).select(x, zeros::<A, S>(simd))
}

#[inline(always)]
pub(crate) fn zeros<A: Sum, S: Simd>(simd: S) -> A::Vector<S> {
    A::Vector::splat(simd, A::zero())
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
