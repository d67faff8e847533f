//! Instruction sets, eight-lane vectors of each accumulator type, and loads and stores of them.

use fearless_simd::prelude::*;
use fearless_simd::{f32x4, f32x8, f64x4, f64x8};
use sparse_format::{Element, Real, bf16, f16};

/// An instruction set that the kernels are compiled for. AVX-512 would add little to eight lanes,
/// nor SSE4 to SSE2, and each set multiplies the time it takes to build the crate.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    #[cfg(target_arch = "x86_64")]
    Avx2(fearless_simd::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Sse2(fearless_simd::x86::Sse2),
    #[cfg(not(target_arch = "x86_64"))]
    Native(fearless_simd::Level),
}

/// The level, if the processor has these features. fearless_simd's own detection is behind a
/// `LazyLock`, for which the child of a fork could wait for ever.
#[cfg(target_arch = "x86_64")]
macro_rules! detect {
    ($level:ident: $($feature:tt),*) => {{
        // This compiles only if the features are all that the token needs.
        $(#[target_feature(enable = $feature)])*
        fn level() -> Level {
            Level::$level(fearless_simd::x86::$level::assume_supported())
        }
        // SAFETY: each feature was detected.
        ($(std::arch::is_x86_feature_detected!($feature))&&*).then(|| unsafe { level() })
    }};
}

impl Level {
    /// Those that this processor has, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let levels = [
            detect!(Avx2: "avx2", "bmi1", "bmi2", "cmpxchg16b", "f16c", "fma", "fxsr", "lzcnt", "movbe", "popcnt", "xsave"),
            detect!(Sse2: "fxsr", "sse2"),
        ];
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [Some(Self::Native(fearless_simd::Level::new()))];
        levels.into_iter().flatten()
    }

    pub fn best() -> Self {
        Self::available().next().expect("every x86-64 processor has SSE2")
    }

    pub fn name(self) -> &'static str {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(_) => "avx2",
            #[cfg(target_arch = "x86_64")]
            Self::Sse2(_) => "sse2",
            #[cfg(not(target_arch = "x86_64"))]
            Self::Native(_) => {
                if cfg!(target_arch = "aarch64") {
                    "neon"
                } else {
                    "portable"
                }
            }
        }
    }
}

/// Evaluates `$body` with the instructions of a [`Level`] enabled. What it calls must be inlined.
macro_rules! on_simd {
    ($level:expr, $simd:ident => $body:expr) => {
        match $level {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Avx2($simd) => {
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
            }
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Level::Sse2($simd) => {
                fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
            }
            #[cfg(not(target_arch = "x86_64"))]
            $crate::simd::Level::Native(level) => fearless_simd::dispatch!(level, $simd => $body),
        }
    };
}

pub(crate) use on_simd;

/// Eight lanes keep two AVX2 chains of `f64` in flight, and pad less than sixteen would.
pub(crate) const LANES: usize = 8;

/// The lanes of the vector that suits small blocks.
pub(crate) const QUAD: usize = 4;

/// A type that sums are kept in.
pub(crate) trait Sum: Real + SimdFloatElement + From<f32> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self, Array = [Self; LANES]>;
    type Quad<S: Simd>: SimdFloat<S, Element = Self, Array = [Self; QUAD]>;

    /// The standard normal distribution function.
    fn normal_cdf<S: Simd>(simd: S, y: Self::Vector<S>) -> Self::Vector<S>;
}

impl Sum for f64 {
    type Vector<S: Simd> = f64x8<S>;
    type Quad<S: Simd> = f64x4<S>;

    #[inline(always)]
    fn normal_cdf<S: Simd>(simd: S, y: f64x8<S>) -> f64x8<S> {
        f64x8::from_fn(simd, |lane| 0.5 * libm::erfc(-y[lane] * std::f64::consts::FRAC_1_SQRT_2))
    }
}

impl Sum for f32 {
    type Vector<S: Simd> = f32x8<S>;
    type Quad<S: Simd> = f32x4<S>;

    /// Abramowitz and Stegun's formula 7.1.28, which needs no exponential. It is within 1e-6 here.
    #[inline(always)]
    fn normal_cdf<S: Simd>(simd: S, y: f32x8<S>) -> f32x8<S> {
        let z = y.abs() * std::f32::consts::FRAC_1_SQRT_2;
        let mut power = f32x8::splat(simd, 4.30638e-5);
        for coefficient in [2.765672e-4, 1.520143e-4, 9.270527e-3, 4.228201e-2, 7.052308e-2, 1.0] {
            power = power.mul_add(z, coefficient);
        }
        (0..4).for_each(
            #[inline(always)]
            |_| power *= power,
        );
        let tail = f32x8::splat(simd, 0.5) / power;
        y.simd_lt(0.0).select(tail, f32x8::splat(simd, 1.0) - tail)
    }
}

/// The vector that elements of type `T` are summed in.
pub(crate) type Vector<T, S> = <<T as Element>::Accumulator as Sum>::Vector<S>;

pub(crate) type Quad<T, S> = <<T as Element>::Accumulator as Sum>::Quad<S>;

/// Eight values that never straddle a cache line.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Slot<T: Stored>(pub [T; LANES], pub [T::Alignment; 0]);

impl<T: Stored> Slot<T> {
    pub fn zeros() -> Self {
        Self([T::default(); LANES], [])
    }
}

impl<T: Stored> AsMut<[T]> for Slot<T> {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// A type that values are stored in.
pub(crate) trait Stored: Element<Accumulator: Sum> {
    /// Has no size, and the alignment at which eight elements never straddle a cache line.
    type Alignment: Copy + Send + Sync;

    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> Vector<Self, S>;

    #[inline(always)]
    fn load_quad<S: Simd>(simd: S, &[a, b, c, d]: &[Self; QUAD]) -> Quad<Self, S> {
        let zero = Self::default();
        let [a, b, c, d, ..] = Self::load(simd, &[a, b, c, d, zero, zero, zero, zero]).to_array();
        Quad::<Self, S>::load_array(simd, [a, b, c, d])
    }

    /// Rounds each lane to the nearest value, ties to even.
    #[inline(always)]
    fn round<S: Simd>(_simd: S, sums: Vector<Self, S>) -> [Self; LANES] {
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
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f64x8<S> {
        f64x8::load_array_ref(simd, values)
    }

    #[inline(always)]
    fn load_quad<S: Simd>(simd: S, values: &[Self; QUAD]) -> f64x4<S> {
        f64x4::load_array_ref(simd, values)
    }
}

impl Stored for f32 {
    type Alignment = Align32;

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f32x8<S> {
        f32x8::load_array_ref(simd, values)
    }

    #[inline(always)]
    fn load_quad<S: Simd>(simd: S, values: &[Self; QUAD]) -> f32x4<S> {
        f32x4::load_array_ref(simd, values)
    }
}

impl Stored for bf16 {
    type Alignment = Align16;

    #[inline(always)]
    fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f32x8<S> {
        f32x8::from_fn(simd, |lane| f32::from_bits(u32::from(values[lane].to_bits()) << 16))
    }

    #[inline(always)]
    fn round<S: Simd>(_: S, sums: f32x8<S>) -> [Self; LANES] {
        let mut rounded = [Self::ZERO; LANES];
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

    #[inline(always)]
    fn round<S: Simd>(simd: S, sums: f32x8<S>) -> [Self; LANES] {
        #[cfg(target_arch = "x86_64")]
        if simd.level().as_avx2().is_some() {
            use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtps_ph};
            let wide = bytemuck::cast(sums.to_array());
            // SAFETY: the AVX2 level includes F16C.
            return bytemuck::cast(unsafe { _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(wide) });
        }
        let _ = simd;
        sums.to_array().map(Self::from_f32)
    }
}

/// A stored index.
pub(crate) trait Index: bytemuck::Pod {
    /// Splits wider loads, because a gather is bound by how many loads it makes.
    fn unpack(indices: &[Self; LANES]) -> [usize; LANES];
}

macro_rules! index {
    ($index:ty, $pair:ty) => {
        impl Index for $index {
            #[inline(always)]
            fn unpack(indices: &[Self; LANES]) -> [usize; LANES] {
                let mut unpacked = [0; LANES];
                for (two, pair) in unpacked.chunks_exact_mut(2).zip(indices.as_chunks::<2>().0) {
                    let pair: $pair = bytemuck::pod_read_unaligned(bytemuck::bytes_of(pair));
                    let halves = [pair as Self as usize, (pair >> Self::BITS) as usize];
                    let first = usize::from(cfg!(target_endian = "big"));
                    (two[0], two[1]) = (halves[first], halves[1 - first]);
                }
                unpacked
            }
        }
    };
}

index!(u16, u32);
index!(u32, u64);

/// Loads `x[indices[lane]]` by scalar loads, which beat the gather instructions of most CPUs.
///
/// # Safety
/// Each of those elements must be readable.
#[inline(always)]
pub(crate) unsafe fn gather<A: Sum, S: Simd, I: Index>(
    simd: S,
    x: *const A,
    indices: &[I; LANES],
) -> A::Vector<S> {
    let [a, b, c, d, e, f, g, h] = I::unpack(indices);
    // SAFETY: the caller vouches for each index.
    A::Vector::load_array(simd, unsafe {
        [*x.add(a), *x.add(b), *x.add(c), *x.add(d), *x.add(e), *x.add(f), *x.add(g), *x.add(h)]
    })
}

/// Exchanges the rows and columns of an 8 x 8 tile.
#[inline(always)]
pub(crate) fn transpose<A: Sum, S: Simd>(mut tile: [A::Vector<S>; LANES]) -> [A::Vector<S>; LANES] {
    for _ in 0..LANES.ilog2() {
        let before = tile;
        for i in 0..LANES / 2 {
            (tile[2 * i], tile[2 * i + 1]) = before[i].interleave(before[i + LANES / 2]);
        }
    }
    tile
}

/// Zeroes every lane from `count` on, whatever it holds.
#[inline(always)]
pub(crate) fn keep_first<A: Sum, S: Simd>(simd: S, count: u8, x: A::Vector<S>) -> A::Vector<S> {
    let lanes = A::Vector::from_fn(simd, |lane| A::from(lane as u8));
    lanes.simd_lt(A::Vector::splat(simd, A::from(count))).select(x, zeros::<A, S>(simd))
}

/// Zeroes every lane whose bit in `lanes` is clear, whatever it holds.
#[inline(always)]
pub(crate) fn keep_lanes<A: Sum, S: Simd>(simd: S, lanes: u8, x: A::Vector<S>) -> A::Vector<S> {
    let mask = <A::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, lanes.into());
    mask.select(x, zeros::<A, S>(simd))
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
