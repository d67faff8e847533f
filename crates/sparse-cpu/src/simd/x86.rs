//! The instruction sets of x86-64, and its baseline, SSE2.

use std::arch::x86_64::*;

use fearless_simd::f32x8;
use fearless_simd::x86::{Avx2, Sse2};

use super::Isa;

/// An instruction set that the kernels are compiled for. Each multiplies the time it takes to build
/// the crate, and SSE4 would add little to SSE2.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    Avx2(Avx2),
    Sse2(Sse2),
    #[cfg(test)]
    Model(super::model::Model),
}

/// The most lanes that any level's vectors have, which sizes the buffers on the stack.
pub(crate) const MAX_LANES: usize = if cfg!(test) { 16 } else { 8 };

/// Evaluates `$body` with the level's token, for its constants or to enable it further in.
macro_rules! with_isa {
    (octets $level:expr, $simd:ident => $body:expr) => {
        match $level.for_octets() {
            $crate::simd::Level::Avx2($simd) => $body,
            $crate::simd::Level::Sse2($simd) => $body,
            #[cfg(test)]
            wider => unreachable!("{wider:?} gives way to eight lanes"),
        }
    };
    ($level:expr, $simd:ident => $body:expr) => {
        match $level {
            $crate::simd::Level::Avx2($simd) => $body,
            $crate::simd::Level::Sse2($simd) => $body,
            #[cfg(test)]
            $crate::simd::Level::Model($simd) => $body,
        }
    };
}

pub(crate) use with_isa;

/// The level, if the processor has these features. fearless_simd's own detection is behind a
/// `LazyLock`, for which the child of a fork could wait for ever.
macro_rules! detect {
    ($level:ident: $($feature:tt),*) => {{
        // This compiles only if the features are all that the token needs.
        $(#[target_feature(enable = $feature)])*
        fn level() -> Level {
            Level::$level($level::assume_supported())
        }
        // SAFETY: each feature was detected.
        ($(std::arch::is_x86_feature_detected!($feature))&&*).then(|| unsafe { level() })
    }};
}

impl Level {
    /// Those that this processor has, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        let levels = [
            detect!(Avx2: "avx2", "bmi1", "bmi2", "cmpxchg16b", "f16c", "fma", "fxsr", "lzcnt", "movbe", "popcnt", "xsave"),
            detect!(Sse2: "fxsr", "sse2"),
        ];
        levels.into_iter().flatten()
    }

    /// The level that runs this one's kernels of eight lanes.
    #[inline(always)]
    pub fn for_octets(self) -> Self {
        match self {
            #[cfg(test)]
            Self::Model(_) => Self::best(),
            own => own,
        }
    }
}

impl Isa for Sse2 {
    type F32 = f32x8<Self>;
    const NAME: &str = "sse2";
    const REGISTERS: usize = 16;
    const REGISTER_BYTES: usize = 16;
    const IS_COMMON: bool = false;
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
}

/// Like `prefetch`, but keeps the line out of L1.
#[inline(always)]
pub(crate) fn prefetch_far<T>(address: *const T) {
    // SAFETY: as in `prefetch`.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(address.cast()) }
}

/// Stores past the cache.
///
/// # Safety
/// `to` is writable and aligned to 16 bytes, and this thread calls `end_streaming` before it is used.
#[inline(always)]
pub(crate) unsafe fn stream(to: *mut [f32; 4], values: [f32; 4]) {
    // SAFETY: SSE is part of x86-64, and our caller vouches for the place.
    unsafe { _mm_stream_ps(to.cast(), bytemuck::cast(values)) }
}

/// Orders this thread's streamed stores before whatever it does next.
pub(crate) fn end_streaming() {
    // SAFETY: SSE is part of x86-64.
    unsafe { _mm_sfence() }
}

/// Stops the compiler from rearranging the arithmetic before and after, into more instructions.
#[inline(always)]
pub(crate) fn hide(mut word: u32) -> u32 {
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {:e} */", inout(reg) word, options(pure, nomem, nostack, preserves_flags));
    }
    word
}
