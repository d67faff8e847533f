//! How a back end lists its kernels.

use tile_layout::DenseLayout;

#[cfg(feature = "complex")]
use crate::Complex;
use crate::{Dtype, E4m3, Element, Format, Kernel, bf16, f16};

/// What every kernel says of itself. Kernels are told apart by its address, so it is in a `static`.
#[derive(Clone, Copy)]
pub struct Description {
    /// What users call it.
    pub name: &'static str,
    /// How it keeps its matrix.
    pub format: Format,
    /// Whether it takes blocks of any size, of which `format` gives one.
    pub any_block: bool,
    /// The element types that it takes.
    pub dtypes: &'static [Dtype],
    /// The types of matrix that it multiplies by each wider X that they [take](crate::Takes).
    pub mixed_dtypes: &'static [Dtype],
    /// The types that such a wider X may have.
    pub mixed_inputs: &'static [Dtype],
    /// Which X it can address, if not every one.
    pub takes_only: Option<fn(Dtype, DenseLayout, usize) -> bool>,
    /// See [`Kernel::is_proven`].
    pub is_proven: bool,
    /// See [`Kernel::may_hang`].
    pub may_hang: bool,
    /// Whether it sums `e4m3` in tensor cores that may keep fewer bits than an `f32`.
    pub has_short_sums: bool,
    /// Why it suits a matrix, for a plan's reason. `{rows}` stands for a clause on the rows' lengths,
    /// and `{fill}` for one on how many of the format's positions hold an entry.
    pub merit: &'static str,
}

/// A line of a family's table of kernels.
pub struct Entry<V: ?Sized> {
    /// The part that needs no knowledge of the family.
    pub description: Description,
    /// What sets it apart within its family, in the family's own type.
    pub variant: V,
}

impl<V> Entry<V> {
    /// An unproven kernel for one format, every float of 16 bits or more, and any operands.
    pub const fn new(name: &'static str, format: Format, variant: V, merit: &'static str) -> Self {
        let description = Description {
            name,
            format,
            any_block: false,
            dtypes: Dtype::FLOATS,
            mixed_dtypes: &[],
            mixed_inputs: Dtype::FLOATS,
            takes_only: None,
            is_proven: false,
            may_hang: false,
            has_short_sums: false,
            merit,
        };
        Self { description, variant }
    }

    /// The same kernel, for these element types.
    pub const fn taking(mut self, dtypes: &'static [Dtype]) -> Self {
        self.description.dtypes = dtypes;
        self
    }

    /// The same kernel, which multiplies matrices of these types by a wider X.
    pub const fn mixing(mut self, dtypes: &'static [Dtype]) -> Self {
        self.description.mixed_dtypes = dtypes;
        self
    }

    /// The same kernel, whose wider X must be of one of these types.
    pub const fn against(mut self, inputs: &'static [Dtype]) -> Self {
        self.description.mixed_inputs = inputs;
        self
    }

    /// The same kernel, for a complex X and no other.
    pub const fn complex(self) -> Self {
        self.taking(Dtype::COMPLEX).mixing(&[Dtype::F64, Dtype::F32]).against(Dtype::COMPLEX)
    }

    /// The same kernel, for blocks of any size.
    pub const fn of_any_block(mut self) -> Self {
        self.description.any_block = true;
        self
    }
}

impl<V: ?Sized> Entry<V> {
    /// The handle that users hold.
    pub const fn kernel(&'static self) -> Kernel {
        Kernel(&self.description)
    }
}

/// What the kernel says of itself.
pub fn describe(kernel: Kernel) -> &'static Description {
    kernel.0
}

/// The kernel's variant, if it is in this table.
#[inline]
pub fn variant<V: ?Sized + 'static>(
    table: impl IntoIterator<Item = &'static Entry<V>>,
    kernel: Kernel,
) -> Option<&'static V> {
    table.into_iter().find(|entry| entry.kernel() == kernel).map(|entry| &entry.variant)
}

/// The type of a function that is generic over the types of a matrix and of its X.
pub trait Signature {
    /// A pointer to it, for one pair of types.
    type For<T: Element, X: Element>: Copy + Sync;
}

/// A generic function, compiled for some element types. So kernels are compiled once, in their own
/// crate, and not in each one that calls them. [`per_type!`](crate::per_type) makes one.
///
/// A field with two types in its name is for a matrix of the first and an X of the second.
#[allow(missing_docs)]
pub struct PerType<F: Signature> {
    pub f64: Option<F::For<f64, f64>>,
    pub f32: Option<F::For<f32, f32>>,
    pub f16: Option<F::For<f16, f16>>,
    pub bf16: Option<F::For<bf16, bf16>>,
    pub i8: Option<F::For<i8, i8>>,
    pub e4m3: Option<F::For<E4m3, E4m3>>,
    pub f16_f32: Option<F::For<f16, f32>>,
    pub bf16_f32: Option<F::For<bf16, f32>>,
    pub i8_f16: Option<F::For<i8, f16>>,
    pub i8_bf16: Option<F::For<i8, bf16>>,
    pub i8_f32: Option<F::For<i8, f32>>,
    #[cfg(feature = "complex")]
    pub cf64: Option<F::For<Complex<f64>, Complex<f64>>>,
    #[cfg(feature = "complex")]
    pub cf32: Option<F::For<Complex<f32>, Complex<f32>>>,
    #[cfg(feature = "complex")]
    pub f64_cf64: Option<F::For<f64, Complex<f64>>>,
    #[cfg(feature = "complex")]
    pub f32_cf32: Option<F::For<f32, Complex<f32>>>,
}

impl<F: Signature> PerType<F> {
    /// For no type.
    pub const NONE: Self = Self {
        f64: None,
        f32: None,
        f16: None,
        bf16: None,
        i8: None,
        e4m3: None,
        f16_f32: None,
        bf16_f32: None,
        i8_f16: None,
        i8_bf16: None,
        i8_f32: None,
        #[cfg(feature = "complex")]
        cf64: None,
        #[cfg(feature = "complex")]
        cf32: None,
        #[cfg(feature = "complex")]
        f64_cf64: None,
        #[cfg(feature = "complex")]
        f32_cf32: None,
    };

    /// The function for a matrix and an X of `T`, if it was compiled.
    pub fn get<T: Element>(&self) -> Option<F::For<T, T>> {
        T::select(self)
    }
}

/// Makes a [`PerType`] of a generic function or a closure, for the fields listed or else for the
/// floats. `+ mixed` adds every pair of different types.
#[doc(hidden)]
#[macro_export]
macro_rules! per_type {
    ($($field:ident),* + mixed => $function:expr) => {
        $crate::per_type!($($field,)* f16_f32, bf16_f32, i8_f16, i8_bf16, i8_f32 => $function)
    };
    ($($field:ident),+ => $function:expr) => {{
        #[allow(clippy::needless_update)]
        $crate::backend::PerType { $($field: Some($function),)+ ..$crate::backend::PerType::NONE }
    }};
    ($function:expr) => {
        $crate::per_type!(f64, f32, f16, bf16 => $function)
    };
}
