//! Any architecture but x86-64: one level, and no hints. `x86.rs` says what each item is for.

#[cfg(not(target_arch = "aarch64"))]
use fearless_simd::Fallback as Native;
#[cfg(target_arch = "aarch64")]
use fearless_simd::aarch64::Neon as Native;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Level(pub Native);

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
        let native = fearless_simd::Level::baseline().as_neon();
        #[cfg(not(target_arch = "aarch64"))]
        let native = Some(Native::new());
        native.map(Self).into_iter()
    }
}

impl super::Isa for Native {
    type F32 = fearless_simd::f32x8<Self>;
    const NAME: &str = if cfg!(target_arch = "aarch64") { "neon" } else { "portable" };
    const REGISTERS: usize = if cfg!(target_arch = "aarch64") { 32 } else { 16 };
    const REGISTER_BYTES: usize = 16;
}

pub(crate) use {std::convert::identity as hide, std::ptr::write as stream};

pub(crate) fn prefetch<T>(_: *const T) {}

pub(crate) fn prefetch_far<T>(_: *const T) {}

#[inline]
pub(crate) fn end_streaming() {}
