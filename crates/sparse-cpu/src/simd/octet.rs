//! Vectors of eight lanes, and the slots and indices of the layouts that are built on them.

use fearless_simd::prelude::*;
use fearless_simd::{f32x8, f64x8};

use super::{Isa, Lanes, Stored, Sum};

pub(crate) const OCTET: usize = 8;
pub(crate) const QUAD: usize = 4;

macro_rules! octet {
    ($($vector:ident),*) => {$(
        impl<S: Isa> Lanes<S> for $vector<S> {
            type Of<E: Copy> = [E; OCTET];

            #[inline(always)]
            fn repeat<E: Copy>(element: E) -> [E; OCTET] {
                [element; OCTET]
            }

            #[inline(always)]
            fn load<T: Stored<Accumulator = Self::Element>>(simd: S, values: &[T; OCTET]) -> Self {
                T::load(simd, values)
            }

            #[inline(always)]
            fn rounded<T: Stored<Accumulator = Self::Element>>(self, simd: S) -> [T; OCTET] {
                T::round(simd, self)
            }

            #[inline(always)]
            fn to_octet(self) -> Self {
                self
            }
        }
    )*};
}

octet!(f32x8, f64x8);

/// Eight values that never straddle a cache line.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Slot<T: Stored>(pub [T; OCTET], pub [T::Alignment; 0]);

impl<T: Stored> Slot<T> {
    pub fn zeros() -> Self {
        Self([T::default(); OCTET], [])
    }

    pub fn flatten(slots: &mut [Self]) -> &mut [T] {
        const { assert!(size_of::<Self>() == size_of::<[T; OCTET]>()) };
        // SAFETY: a slot is its values and nothing else.
        unsafe { std::slice::from_raw_parts_mut(slots.as_mut_ptr().cast(), slots.len() * OCTET) }
    }
}

impl<T: Stored> AsMut<[T]> for Slot<T> {
    #[inline(always)]
    fn as_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

/// A stored index.
pub(crate) trait Index: bytemuck::Pod + Into<u64> {
    /// Splits wider loads, because a gather is bound by how many loads it makes.
    fn unpack(indices: &[Self; OCTET]) -> [usize; OCTET];
}

macro_rules! index {
    ($index:ty, $pair:ty) => {
        impl Index for $index {
            #[inline(always)]
            fn unpack(indices: &[Self; OCTET]) -> [usize; OCTET] {
                let mut unpacked = [0; OCTET];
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

impl Index for u64 {
    #[inline(always)]
    fn unpack(&[a, b, c, d, e, f, g, h]: &[Self; OCTET]) -> [usize; OCTET] {
        [
            a as usize, b as usize, c as usize, d as usize, e as usize, f as usize, g as usize,
            h as usize,
        ]
    }
}

/// Loads `x[indices[lane]]` by scalar loads, which beat the gather instructions of most CPUs.
///
/// # Safety
/// Each of those elements must be readable.
#[inline(always)]
pub(crate) unsafe fn gather<A: Sum, S: Isa, I: Index>(
    simd: S,
    x: *const A,
    indices: &[I; OCTET],
) -> A::Octet<S> {
    let [a, b, c, d, e, f, g, h] = I::unpack(indices);
    // SAFETY: the caller vouches for each index.
    A::Octet::load_array(simd, unsafe {
        [*x.add(a), *x.add(b), *x.add(c), *x.add(d), *x.add(e), *x.add(f), *x.add(g), *x.add(h)]
    })
}
