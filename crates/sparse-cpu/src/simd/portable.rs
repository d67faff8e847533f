//! Any architecture but x86-64: one kind of vector, and no hints. `x86.rs` says what each item is for.

#[cfg(not(target_arch = "aarch64"))]
use fearless_simd::Fallback as Native;
#[cfg(target_arch = "aarch64")]
use fearless_simd::aarch64::Neon as Native;

use super::InstructionSet;

/// With its place among the instruction sets.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Level(pub Native, usize);

#[cfg(target_arch = "aarch64")]
pub(crate) static INSTRUCTION_SETS: [InstructionSet; 2] = [
    InstructionSet { has_extended_bytes: true, ..InstructionSet::of::<Native>("neondot") },
    InstructionSet::of::<Native>("neon"),
];
#[cfg(not(target_arch = "aarch64"))]
pub(crate) static INSTRUCTION_SETS: [InstructionSet; 1] =
    [InstructionSet::of::<Native>("portable")];

pub(crate) const MAX_LANES: usize = 8;

macro_rules! with_isa {
    (octets $($rest:tt)*) => { $crate::simd::with_isa!($($rest)*) };
    ($level:expr, $simd:ident => $body:expr) => {{
        let $simd = $level.0;
        $body
    }};
}

pub(crate) use with_isa;

impl Level {
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "aarch64")]
        let (native, best) = (
            fearless_simd::Level::baseline().as_neon().expect("NEON is part of aarch64"),
            usize::from(!std::arch::is_aarch64_feature_detected!("dotprod")),
        );
        #[cfg(not(target_arch = "aarch64"))]
        let (native, best) = (Native::new(), 0);
        (best..INSTRUCTION_SETS.len()).map(move |place| Self(native, place))
    }

    pub fn instruction_set(self) -> &'static InstructionSet {
        &INSTRUCTION_SETS[self.1]
    }
}

#[cfg(not(target_arch = "aarch64"))]
impl super::Isa for Native {
    type F32 = fearless_simd::f32x8<Self>;
    const REGISTERS: usize = 16;
    const REGISTER_BYTES: usize = 16;
}

pub(crate) use {std::convert::identity as hide, std::ptr::write as stream};

pub(crate) fn prefetch<T>(_: *const T) {}

pub(crate) fn prefetch_far<T>(_: *const T) {}

#[inline]
pub(crate) fn end_streaming() {}
