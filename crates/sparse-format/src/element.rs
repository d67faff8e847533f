//! The element types, and the types their sums are kept in.

use std::fmt::{self, Debug, Display};
use std::str::FromStr;

use half::{bf16, f16};

#[cfg(feature = "complex")]
use crate::Complex;
use crate::any_dense::Erase;
use crate::backend::{PerType, Signature};
use crate::{E4m3, Field, FormatError};

/// An element type, as a value. Each but `i32` parses from its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Dtype {
    /// IEEE double precision.
    F64,
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    Bf16,
    /// A signed byte, for pruned layers.
    I8,
    /// An 8-bit float, for 2:4: see [`E4m3`].
    E4m3,
    /// The exact sums of an `i8` product. No kernel takes a matrix of them.
    I32,
    /// A complex number whose parts are `f64`.
    Cf64,
    /// A complex number whose parts are `f32`.
    Cf32,
}

impl Dtype {
    /// Every real type that a matrix can be multiplied in.
    pub const ALL: &[Self] = &[Self::F64, Self::F32, Self::F16, Self::Bf16, Self::I8, Self::E4m3];

    /// The types that every format takes.
    pub const FLOATS: &[Self] = &[Self::F64, Self::F32, Self::F16, Self::Bf16];

    /// The complex types, which need the `complex` feature.
    pub const COMPLEX: &[Self] = &[Self::Cf64, Self::Cf32];

    /// Whether it is one of [`COMPLEX`](Self::COMPLEX).
    #[inline]
    pub const fn is_complex(self) -> bool {
        matches!(self, Self::Cf64 | Self::Cf32)
    }

    /// The type of each part of a complex number. A real type gives itself.
    pub fn part(self) -> Self {
        match self {
            Self::Cf64 => Self::F64,
            Self::Cf32 => Self::F32,
            real => real,
        }
    }

    /// The size of one element in bytes.
    #[inline]
    pub fn size(self) -> usize {
        match self {
            Self::Cf64 => 16,
            Self::F64 | Self::Cf32 => 8,
            Self::F32 | Self::I32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::I8 | Self::E4m3 => 1,
        }
    }

    /// The name, as on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::F64 => "f64",
            Self::F32 => "f32",
            Self::F16 => "f16",
            Self::Bf16 => "bf16",
            Self::I8 => "i8",
            Self::E4m3 => "e4m3",
            Self::I32 => "i32",
            Self::Cf64 => "cf64",
            Self::Cf32 => "cf32",
        }
    }
}

/// Evaluates `$body` with `$T` naming the element type of a [`Dtype`], which is one of `Dtype::ALL`, or
/// after `floats` one of `Dtype::FLOATS`.
#[doc(hidden)]
#[macro_export]
macro_rules! with_dtype {
    ([$($variant:ident: $type:ty),*] $dtype:expr, $T:ident => $body:expr, $other:pat => $otherwise:expr) => {
        match $dtype {
            $($crate::Dtype::$variant => {
                type $T = $type;
                $body
            })*
            $other => $otherwise,
        }
    };
    (floats $($rest:tt)*) => {
        $crate::with_dtype!([F64: f64, F32: f32, F16: $crate::f16, Bf16: $crate::bf16] $($rest)*)
    };
    ($($rest:tt)*) => {
        $crate::with_dtype!(
            [F64: f64, F32: f32, F16: $crate::f16, Bf16: $crate::bf16, I8: i8, E4m3: $crate::E4m3] $($rest)*
        )
    };
}

impl Display for Dtype {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Dtype {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        let all = [Self::ALL, Self::COMPLEX].concat();
        let found = all.iter().find(|dtype| dtype.name().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| FormatError::unknown("element type", name, &all))
    }
}

pub(crate) mod private {
    use crate::backend::{PerType, Signature};

    pub trait Gives<Y> {}

    pub trait Takes<X: super::Element>: super::Element {
        /// The table's function for this pair of types.
        fn select_pair<F: Signature>(table: &PerType<F>) -> Option<F::For<Self, X>>;
    }

    impl<T: super::Element> Takes<T> for T {
        fn select_pair<F: Signature>(table: &PerType<F>) -> Option<F::For<T, T>> {
            table.get::<T>()
        }
    }

    pub trait Select: Sized {
        fn select<F: Signature>(table: &PerType<F>) -> Option<F::For<Self, Self>>
        where
            Self: super::Element;
    }

    pub trait Sealed: super::Erase + Select + bytemuck::Pod {
        type MagnitudeKey: Copy + Ord + Default;

        /// An integer that sorts like the value's magnitude. Both zeros give 0, and every NaN gives
        /// one key, above that of infinity.
        fn magnitude_key(self) -> Self::MagnitudeKey;
    }
}

macro_rules! select {
    ($($type:ty => |$table:pat_param| $field:expr),*) => {$(
        impl private::Select for $type {
            fn select<F: Signature>($table: &PerType<F>) -> Option<F::For<Self, Self>> {
                $field
            }
        }
    )*};
}

select!(f64 => |it| it.f64, f32 => |it| it.f32, f16 => |it| it.f16, bf16 => |it| it.bf16);
select!(i8 => |it| it.i8, E4m3 => |it| it.e4m3, i32 => |_| None);
#[cfg(feature = "complex")]
select!(Complex<f64> => |it| it.cf64, Complex<f32> => |it| it.cf32);

macro_rules! mixed {
    ($($(#[$condition:meta])? $field:ident: $type:ty => $input:ty),*) => {
        $($(#[$condition])? impl private::Takes<$input> for $type {
            fn select_pair<F: Signature>(table: &PerType<F>) -> Option<F::For<Self, $input>> {
                table.$field
            }
        })*

        impl Dtype {
            /// Whether a matrix of this type can multiply an X of `input`, as [`Takes`] says of types.
            pub fn takes(self, input: Self) -> bool {
                let pairs = [$($(#[$condition])? (<$type>::DTYPE, <$input>::DTYPE)),*];
                self == input || pairs.contains(&(self, input))
            }
        }
    };
}

mixed!(
    f16_f32: f16 => f32,
    bf16_f32: bf16 => f32,
    i8_f16: i8 => f16,
    i8_bf16: i8 => bf16,
    i8_f32: i8 => f32,
    #[cfg(feature = "complex")] f64_cf64: f64 => Complex<f64>,
    #[cfg(feature = "complex")] f32_cf32: f32 => Complex<f32>
);

macro_rules! float_magnitude {
    ($($type:ty => $key:ty),*) => {$(
        impl private::Sealed for $type {
            type MagnitudeKey = $key;

            #[inline(always)]
            fn magnitude_key(self) -> $key {
                const NAN: $key = <$type>::INFINITY.to_bits() as $key + 1;
                (self.to_bits() as $key & <$key>::MAX).min(NAN)
            }
        }
    )*};
}

float_magnitude!(f64 => i64, f32 => i32, f16 => i16, bf16 => i16);

/// A type that matrices hold: `f64`, `f32`, [`f16`](struct@f16) or [`bf16`], and in some formats
/// `i8`, [`E4m3`] or, with the `complex` feature, a `Complex`. An `i32` serves only as Y. The trait is sealed.
pub trait Element:
    private::Sealed + Copy + Default + PartialEq + Debug + Display + Send + Sync + 'static
{
    /// The type of `alpha`, `beta` and scales, and what floating-point sums are kept in: `f32` for
    /// the narrower types.
    type Accumulator: Field;

    /// This type as a value.
    const DTYPE: Dtype;

    /// Converts exactly.
    fn widen(self) -> Self::Accumulator;

    /// Rounds to the nearest value, ties to even. Types without infinities saturate.
    fn narrow(sum: Self::Accumulator) -> Self;

    /// Converts exactly. A complex number gives its real part.
    fn to_f64(self) -> f64;

    /// Rounds to the nearest value, ties to even. Types without infinities saturate.
    fn from_f64(value: f64) -> Self;

    /// The real and the imaginary part, exactly.
    #[inline(always)]
    fn to_parts(self) -> [f64; 2] {
        [self.to_f64(), 0.0]
    }

    /// Rounds each part as [`from_f64`](Self::from_f64) does. A real type takes only the first.
    #[inline(always)]
    fn from_parts([real, _]: [f64; 2]) -> Self {
        Self::from_f64(real)
    }

    /// The distance from zero.
    #[inline(always)]
    fn magnitude(self) -> f64 {
        self.to_f64().abs()
    }
}

/// Says that a matrix which stores this type can multiply an X of type `X`.
///
/// Every type takes itself. `f16` and `bf16` also take `f32`, and `i8` takes all three. `f64` and
/// `f32` take the `Complex` that is made of them. X is never rounded to the matrix's type.
pub trait Takes<X: Element>: private::Takes<X> {}

impl<T: private::Takes<X>, X: Element> Takes<X> for T {}

/// Says that a product whose X is of this type can have a Y of type `Y`.
///
/// Every type gives itself, and the 16-bit types also give `f32`. The 8-bit types give all three of
/// those, and `i8` gives `i32`.
pub trait Gives<Y>: Element + private::Gives<Y> {}

impl<T: Element + private::Gives<Y>, Y> Gives<Y> for T {}

impl<T: Element> private::Gives<T> for T {}

macro_rules! outputs {
    ($input:ty => $($output:ty),*) => {$(impl private::Gives<$output> for $input {})*};
}

outputs!(f16 => f32);
outputs!(bf16 => f32);
outputs!(i8 => i32, f32, f16, bf16);
outputs!(E4m3 => f32, f16, bf16);

macro_rules! real {
    ($type:ty, $dtype:ident) => {
        impl Element for $type {
            type Accumulator = Self;
            const DTYPE: Dtype = Dtype::$dtype;

            #[inline(always)]
            fn widen(self) -> Self {
                self
            }

            #[inline(always)]
            fn narrow(sum: Self) -> Self {
                sum
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value as Self
            }
        }
    };
}

macro_rules! sixteen_bit {
    ($type:ty, $dtype:ident) => {
        impl Element for $type {
            type Accumulator = f32;
            const DTYPE: Dtype = Dtype::$dtype;

            #[inline(always)]
            fn widen(self) -> f32 {
                self.to_f32()
            }

            #[inline(always)]
            fn narrow(sum: f32) -> Self {
                Self::from_f32(sum)
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.to_f32().into()
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                Self::from_f32(round_to_odd(value))
            }
        }
    };
}

macro_rules! integer {
    ($type:ty, $dtype:ident, $accumulator:ty, $key:ty) => {
        impl private::Sealed for $type {
            type MagnitudeKey = $key;

            #[inline(always)]
            fn magnitude_key(self) -> $key {
                <$key>::from(self).abs()
            }
        }

        impl Element for $type {
            type Accumulator = $accumulator;
            const DTYPE: Dtype = Dtype::$dtype;

            #[inline(always)]
            fn widen(self) -> $accumulator {
                self.into()
            }

            #[inline(always)]
            fn narrow(sum: $accumulator) -> Self {
                sum.round_ties_even() as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn from_f64(value: f64) -> Self {
                value.round_ties_even() as Self
            }
        }
    };
}

integer!(i8, I8, f32, i16);
integer!(i32, I32, f64, i64);
real!(f64, F64);
real!(f32, F32);
sixteen_bit!(f16, F16);
sixteen_bit!(bf16, Bf16);

/// Narrows so that a second rounding, to 16 bits, gives what a single one would. The conversions
/// from `f64` in `half` round twice or drop low bits, and so miss values just past a tie.
#[inline]
fn round_to_odd(value: f64) -> f32 {
    let nearest = value as f32;
    if f64::from(nearest) == value || !nearest.is_finite() {
        return nearest;
    }
    let toward_zero = nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}
