//! Instruction sets, and the vectors and operations that kernels are written in.
//!
//! A kernel that works at any width sums in a [`Vector`], which is as wide as its instruction set
//! says, and runs under [`on_simd`]. One whose layout is eight lanes wide sums in an [`Octet`], and
//! runs under [`on_octets`], so that a wider instruction set does not compile it again. One that
//! gives sixteen rows a lane each works in [`Words`], under `on_simd`.

#[cfg_attr(target_arch = "x86_64", path = "x86.rs")]
#[cfg_attr(not(target_arch = "x86_64"), path = "portable.rs")]
mod arch;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod isa;
#[cfg(all(test, target_arch = "x86_64"))]
pub(crate) mod model;
#[cfg(target_arch = "aarch64")]
mod neon;
mod octet;
mod stored;
#[cfg(test)]
mod tests;
mod vector;
mod words;

pub(crate) use self::arch::*;
pub(crate) use self::isa::*;
pub(crate) use self::octet::*;
pub(crate) use self::stored::*;
pub(crate) use self::vector::*;
pub(crate) use self::words::*;

/// What is known of an instruction set without the processor at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct InstructionSet {
    pub name: &'static str,
    pub register_bytes: usize,
    pub byte_dot: ByteDot,
    /// Whether it has [`Isa::dot_pairs`].
    pub dots_pairs: bool,
    /// Whether it has [`Isa::dot_bytes_extended`].
    pub has_extended_bytes: bool,
}

impl InstructionSet {
    const fn of<S: Isa>(name: &'static str) -> Self {
        let (register_bytes, byte_dot) = (S::REGISTER_BYTES, S::BYTE_DOT);
        Self { name, register_bytes, byte_dot, dots_pairs: false, has_extended_bytes: false }
    }
}

impl Level {
    pub fn best() -> Self {
        Self::available().next().expect("each architecture has a baseline")
    }

    /// The lanes of its [`Vector`] for `T`.
    #[inline]
    pub fn lanes<T: Stored>(self) -> usize {
        self.lanes_of::<T::Accumulator>()
    }

    #[inline]
    pub fn lanes_of<A: Sum>(self) -> usize {
        fn lanes<A: Sum, S: Isa>(_: S) -> usize {
            <A::Vector<S> as fearless_simd::SimdBase<S>>::LEN
        }
        with_isa!(self, simd => lanes::<A, _>(simd))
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

/// A loop over `0..$count`, at most 16, that an optimised build unrolls if that `$repays` the time
/// to compile it. Each round's shifts and offsets are then constants.
macro_rules! unrolled {
    ([$($value:literal)*] $index:ident < $count:expr, $body:block) => {
        $(if const { $value < $count } {
            let $index: usize = std::convert::identity($value);
            $body
        })*
    };
    ($repays:expr, $index:ident < $count:expr, $body:block) => {
        if const { $repays && !cfg!(debug_assertions) } {
            const { assert!($count <= 16) };
            unrolled!([0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] $index < $count, $body);
        } else {
            #[allow(clippy::needless_range_loop)]
            for $index in 0..$count $body
        }
    };
}

pub(crate) use {on_octets, on_simd, unrolled};
