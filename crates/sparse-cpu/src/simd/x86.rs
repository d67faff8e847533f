//! The instruction sets of x86-64, and its baseline, SSE2.

use std::arch::x86_64::*;

use fearless_simd::f32x8;
use fearless_simd::x86::{Avx2, Avx512, Sse2};

use super::{InstructionSet, Isa, Words, bits, vector};

/// An instruction set that the kernels are compiled for. Each multiplies the time it takes to build
/// the crate, and SSE4 would add little to SSE2.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Level {
    /// With the token that runs its kernels of eight lanes, and whether it has BF16.
    Avx512(Avx512, Avx2, bool),
    Avx2(Avx2),
    Sse2(Sse2),
    #[cfg(test)]
    Model(super::model::Model),
}

/// The most lanes that any level's vectors have, which sizes the buffers on the stack.
pub(crate) const MAX_LANES: usize = 16;

/// Each has all that those after it have.
pub(crate) static INSTRUCTION_SETS: [InstructionSet; 4] = [
    InstructionSet { dots_pairs: true, ..InstructionSet::of::<Avx512>("avx512bf16") },
    InstructionSet::of::<Avx512>("avx512"),
    InstructionSet::of::<Avx2>("avx2"),
    InstructionSet::of::<Sse2>("sse2"),
];

/// Evaluates `$body` with the level's token, for its constants or to enable it further in.
macro_rules! with_isa {
    (octets $level:expr, $simd:ident => $body:expr) => {
        match $level.for_octets() {
            $crate::simd::Level::Avx2($simd) => $body,
            $crate::simd::Level::Sse2($simd) => $body,
            wider => unreachable!("{wider:?} gives way to eight lanes"),
        }
    };
    ($level:expr, $simd:ident => $body:expr) => {
        match $level {
            $crate::simd::Level::Avx512($simd, ..) => $body,
            $crate::simd::Level::Avx2($simd) => $body,
            $crate::simd::Level::Sse2($simd) => $body,
            #[cfg(test)]
            $crate::simd::Level::Model($simd) => $body,
        }
    };
}

pub(crate) use with_isa;

/// The token, if the processor has these features. fearless_simd's own detection is behind a
/// `LazyLock`, for which the child of a fork could wait for ever.
macro_rules! detect {
    ($level:ident: $($feature:tt),*) => {{
        // This compiles only if the features are all that the token needs.
        $(#[target_feature(enable = $feature)])*
        fn token() -> $level {
            $level::assume_supported()
        }
        // SAFETY: each feature was detected.
        ($(std::arch::is_x86_feature_detected!($feature))&&*).then(|| unsafe { token() })
    }};
}

impl Level {
    /// Those that this processor has, best first.
    pub fn available() -> impl Iterator<Item = Self> {
        let sse2 = detect!(Sse2: "fxsr", "sse2");
        let avx2 = detect!(Avx2: "avx2", "bmi1", "bmi2", "cmpxchg16b", "f16c", "fma", "fxsr", "lzcnt", "movbe", "popcnt", "xsave");
        let avx512 = detect!(Avx512:
            "adx", "aes", "avx512bitalg", "avx512bw", "avx512cd", "avx512dq", "avx512f", "avx512ifma",
            "avx512vbmi", "avx512vbmi2", "avx512vl", "avx512vnni", "avx512vpopcntdq", "bmi1", "bmi2",
            "cmpxchg16b", "fma", "fxsr", "gfni", "lzcnt", "movbe", "pclmulqdq", "popcnt", "rdrand",
            "rdseed", "sha", "vaes", "vpclmulqdq", "xsave", "xsavec", "xsaveopt", "xsaves"
        );
        let wide = |has_bf16| Some(Self::Avx512(avx512?, avx2?, has_bf16));
        let with_bf16 = wide(true).filter(|_| is_x86_feature_detected!("avx512bf16"));
        [with_bf16, wide(false), avx2.map(Self::Avx2), sse2.map(Self::Sse2)].into_iter().flatten()
    }

    #[inline]
    pub fn instruction_set(self) -> &'static InstructionSet {
        &INSTRUCTION_SETS[match self {
            Self::Avx512(.., true) => 0,
            Self::Avx512(.., false) => 1,
            Self::Avx2(_) => 2,
            Self::Sse2(_) => 3,
            #[cfg(test)]
            Self::Model(_) => 0,
        }]
    }

    /// The level that runs this one's kernels of eight lanes.
    #[inline(always)]
    pub fn for_octets(self) -> Self {
        match self {
            Self::Avx512(_, avx2, _) => Self::Avx2(avx2),
            #[cfg(test)]
            Self::Model(_) => Self::best().for_octets(),
            own => own,
        }
    }
}

impl Isa for Sse2 {
    type F32 = f32x8<Self>;
    const REGISTERS: usize = 16;
    const REGISTER_BYTES: usize = 16;
    const IS_COMMON: bool = false;

    #[inline(always)]
    fn dot_bytes(self, left: Words<Self>, right: Words<Self>, sums: Words<Self>) -> Words<Self> {
        let (mut terms, right): ([__m128i; 4], [__m128i; 4]) = (bits(left), bits(right));
        for (terms, right) in terms.iter_mut().zip(right) {
            // SAFETY: SSE2 is part of x86-64.
            unsafe {
                let odd = |left, right| {
                    _mm_madd_epi16(_mm_srai_epi16::<8>(left), _mm_srai_epi16::<8>(right))
                };
                let even = odd(_mm_slli_epi16::<8>(*terms), _mm_slli_epi16::<8>(right));
                *terms = _mm_add_epi32(even, odd(*terms, right));
            }
        }
        sums + vector::<_, Words<Self>>(self, terms)
    }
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
