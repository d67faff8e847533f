//! Four complex sums in a vector.

use fearless_simd::prelude::*;
use sparse_format::{Complex, Field};

use crate::simd::{Isa, Lanes, QUAD, Sum};

/// A type that the matrix holds.
pub(super) trait Value: Field<Part: Sum> {
    /// That of X and Y.
    type Complex: Field<Part = Self::Part>;

    fn real(self) -> Self::Part;

    /// It is read only for a complex type.
    fn imaginary(self) -> Self::Part;
}

macro_rules! value {
    ($part:ty) => {
        value!($part, $part, |value| [value, 0.0]);
        value!(Complex<$part>, $part, |value| [value.re, value.im]);
    };
    ($type:ty, $part:ty, |$value:ident| $parts:expr) => {
        impl Value for $type {
            type Complex = Complex<$part>;

            #[inline(always)]
            fn real(self) -> $part {
                let $value = self;
                $parts[0]
            }

            #[inline(always)]
            fn imaginary(self) -> $part {
                let $value = self;
                $parts[1]
            }
        }
    };
}

value!(f64);
value!(f32);

pub(super) type Quad<V> = [<V as Value>::Complex; QUAD];
type Octet<V, S> = <<V as Field>::Part as Sum>::Octet<S>;

/// The sums of X times A's real parts, and of X times its imaginary parts.
#[derive(Clone, Copy)]
pub(super) struct Sums<V: Value, S: Isa>([Octet<V, S>; 2]);

impl<V: Value, S: Isa> Sums<V, S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self([Lanes::zeros(simd); 2])
    }

    /// Adds each value times its own element of X.
    #[inline(always)]
    pub fn add(&mut self, simd: S, values: [V; QUAD], x: Quad<V>) {
        let vector = |lanes| Octet::<V, S>::load_array(simd, lanes);
        if !V::DTYPE.is_complex() {
            let [a, b, c, d] = bytemuck::cast(values);
            return self.add_parts(simd, [vector([a, a, b, b, c, c, d, d]); 2], x);
        }
        // Unless it is pinned, the compiler loads each part by itself, and the loads then bound the loop.
        let [a, b, c, d, e, f, g, h] = if size_of::<V::Part>() == 8 {
            let [low, high] = bytemuck::cast(values);
            let low = simd.pin(<V::Part as Sum>::Quad::load_array(simd, low));
            let high = simd.pin(<V::Part as Sum>::Quad::load_array(simd, high));
            bytemuck::cast([low.to_array(), high.to_array()])
        } else {
            simd.pin(vector(bytemuck::cast(values))).to_array()
        };
        self.add_parts(
            simd,
            [vector([a, a, c, c, e, e, g, g]), vector([b, b, d, d, f, f, h, h])],
            x,
        );
    }

    /// Adds one value times each element.
    #[inline(always)]
    pub fn add_scaled(&mut self, simd: S, value: V, x: Quad<V>) {
        let splat = |part| Octet::<V, S>::splat(simd, part);
        self.add_parts(simd, [splat(value.real()), splat(value.imaginary())], x);
    }

    #[inline(always)]
    fn add_parts(&mut self, simd: S, [real, imaginary]: [Octet<V, S>; 2], x: Quad<V>) {
        let x = Octet::<V, S>::load_array(simd, bytemuck::cast(x));
        self.0[0] = real.mul_add(x, self.0[0]);
        if V::DTYPE.is_complex() {
            self.0[1] = imaginary.mul_add(x, self.0[1]);
        }
    }

    /// Joins the parts. `sign` is that of A's imaginary ones: -1 for its conjugate.
    #[inline(always)]
    pub fn finish(self, simd: S, sign: V::Part) -> Quad<V> {
        if !V::DTYPE.is_complex() {
            return bytemuck::cast(self.0[0].to_array());
        }
        let [a, b, c, d, e, f, g, h] = self.0[1].to_array();
        let swapped = Octet::<V, S>::load_array(simd, [b, a, d, c, f, e, h, g]);
        let signs = Octet::<V, S>::load_array(simd, bytemuck::cast([[-sign, sign]; QUAD]));
        bytemuck::cast(swapped.mul_add(signs, self.0[0]).to_array())
    }
}

/// One term, with `sign` as for [`Sums::finish`].
#[inline(always)]
pub(super) fn term<V: Value>(value: V, sign: V::Part, x: V::Complex) -> V::Complex {
    let [re, im]: [V::Part; 2] = bytemuck::cast(x);
    let (real, imaginary) = (value.real(), value.imaginary() * sign);
    bytemuck::cast(match V::DTYPE.is_complex() {
        true => [real * re - imaginary * im, real * im + imaginary * re],
        false => [real * re, real * im],
    })
}
