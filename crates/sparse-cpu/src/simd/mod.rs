//! Instruction sets, and the vectors and operations that kernels are written in.
//!
//! A kernel that works at any width sums in a [`Vector`], which is as wide as its instruction set
//! says, and runs under [`on_simd`]. One whose layout is eight lanes wide sums in an [`Octet`], and
//! runs under [`on_octets`], so that a wider instruction set does not compile it again.

#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "portable.rs")]
mod arch;
#[cfg(target_arch = "x86_64")]
mod avx2;
mod isa;
#[cfg(all(test, target_arch = "x86_64"))]
mod model;
mod octet;
mod stored;
mod vector;

pub(crate) use self::arch::*;
pub(crate) use self::isa::*;
pub(crate) use self::octet::*;
pub(crate) use self::stored::*;
pub(crate) use self::vector::*;

impl Level {
    pub fn best() -> Self {
        Self::available().next().expect("each architecture has a baseline")
    }

    /// The lanes of its [`Vector`] for `T`.
    #[inline]
    pub fn lanes<T: Stored>(self) -> usize {
        with_isa!(self, simd => simd.lanes::<T>())
    }
}

/// Evaluates `$body` with the instructions of a [`Level`] enabled. What it calls must be inlined.
macro_rules! on_simd {
    ($level:expr, $simd:ident => $body:expr) => {
        $crate::simd::with_isa!($level, $simd => {
            fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
        })
    };
}

/// As [`on_simd`], but a level with wider vectors gives way to one with eight lanes.
macro_rules! on_octets {
    ($level:expr, $simd:ident => $body:expr) => {
        $crate::simd::with_isa!(octets $level, $simd => {
            fearless_simd::Simd::vectorize($simd, #[inline(always)] || $body)
        })
    };
}

pub(crate) use {on_octets, on_simd};
