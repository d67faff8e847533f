//! The element types that keep their own sums, and can be divided.

use std::ops::Neg;

use crate::{Element, Takes};

/// A type that is its own accumulator: `f64`, `f32` or, with the `complex` feature, a `Complex` of either.
pub trait Field:
    Element<Accumulator = Self> + num_traits::Num + num_traits::NumAssignOps + Neg<Output = Self>
{
    /// The type of its real part.
    type Part: Real + Takes<Self>;

    /// The complex conjugate. A real number is its own.
    fn conjugate(self) -> Self;

    /// The quotient. Unlike `/` on a `Complex`, it does not square the divisor, which could overflow.
    fn over(self, divisor: Self) -> Self;
}

/// A [`Field`] that has an order: `f64` or `f32`.
pub trait Real: Field<Part = Self> + PartialOrd {}

macro_rules! real {
    ($($type:ty),*) => {$(
        impl Real for $type {}

        impl Field for $type {
            type Part = Self;

            #[inline(always)]
            fn conjugate(self) -> Self {
                self
            }

            #[inline(always)]
            fn over(self, divisor: Self) -> Self {
                self / divisor
            }
        }
    )*};
}

real!(f64, f32);
