//! Dense views whose element type is known only at run time.

use std::ops::Range;

use half::{bf16, f16};
use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host, Space};

use crate::{Dtype, E4m3, Element};

/// A [`Product`](crate::Product)'s Y, bias or multiplier, whose type can differ from X's.
#[derive(Clone, Copy, Debug)]
pub struct AnyDense<'a, S: Space = Host>(Ref<'a, S>);

impl<'a, S: Space> AnyDense<'a, S> {
    /// The view, without its type.
    #[inline]
    pub fn new<Y: Element>(view: DenseRef<'a, Y, S>) -> Self {
        Self(Y::erase(view))
    }

    /// The view, if its elements are of type `Y`.
    pub fn typed<Y: Element>(self) -> Option<DenseRef<'a, Y, S>> {
        Y::recover(self.0)
    }
}

const HAS_ROWS: &str = "the operands were checked against the whole matrix";

/// Some of a view's rows, which it has.
pub(crate) fn rows_of<T, S: Space>(
    view: DenseRef<'_, T, S>,
    rows: Range<usize>,
) -> DenseRef<'_, T, S> {
    view.block(rows, 0..view.layout().cols()).expect(HAS_ROWS)
}

/// Puts a view into its variant and takes it out again. It cannot be named outside the crate.
pub trait Erase: Sized {
    fn erase<S: Space>(view: DenseRef<'_, Self, S>) -> Ref<'_, S>;
    fn erase_mut<S: Space>(view: DenseMut<'_, Self, S>) -> Mut<'_, S>;
    fn recover<S: Space>(any: Ref<'_, S>) -> Option<DenseRef<'_, Self, S>>;
    fn recover_mut<'a, S: Space>(any: &'a mut Mut<'_, S>) -> Option<DenseMut<'a, Self, S>>;
}

macro_rules! variants {
    ($($(#[$condition:meta])? $dtype:ident: $type:ty),*) => {
        #[derive(Clone, Copy, Debug)]
        pub enum Ref<'a, S: Space> {
            $($(#[$condition])? $dtype(DenseRef<'a, $type, S>)),*
        }

        #[derive(Debug)]
        pub enum Mut<'a, S> {
            $($(#[$condition])? $dtype(DenseMut<'a, $type, S>)),*
        }

        impl<S: Space> AnyDense<'_, S> {
            /// The type of its elements.
            pub fn dtype(self) -> Dtype {
                match self.0 { $($(#[$condition])? Ref::$dtype(_) => Dtype::$dtype),* }
            }

            /// Its shape and strides.
            pub fn layout(self) -> DenseLayout {
                match self.0 { $($(#[$condition])? Ref::$dtype(view) => view.layout()),* }
            }

            /// Exchanges its rows and columns.
            pub fn transposed(self) -> Self {
                Self(match self.0 { $($(#[$condition])? Ref::$dtype(view) => Ref::$dtype(view.transposed())),* })
            }

            /// Some of its rows, which it has.
            pub(crate) fn rows(self, rows: Range<usize>) -> Self {
                Self(match self.0 { $($(#[$condition])? Ref::$dtype(view) => Ref::$dtype(rows_of(view, rows))),* })
            }

            /// Where it lives.
            pub fn space(self) -> S {
                match self.0 { $($(#[$condition])? Ref::$dtype(view) => view.space()),* }
            }

            /// The address of its first element.
            pub fn as_ptr(self) -> *const u8 {
                match self.0 { $($(#[$condition])? Ref::$dtype(view) => view.as_ptr().cast()),* }
            }
        }

        impl AnyDense<'_> {
            /// The two parts of the element at this position, if there is one.
            pub fn get(self, row: usize, col: usize) -> Option<[f64; 2]> {
                match self.0 { $($(#[$condition])? Ref::$dtype(view) => view.get(row, col).map(|&y| y.to_parts())),* }
            }
        }

        impl<S: Space> Mut<'_, S> {
            pub(crate) fn as_any(&self) -> AnyDense<'_, S> {
                match self { $($(#[$condition])? Self::$dtype(view) => AnyDense::new::<$type>(view.as_dense())),* }
            }

            pub(crate) fn rows(&mut self, rows: Range<usize>) -> Mut<'_, S> {
                let cols = 0..self.as_any().layout().cols();
                match self {
                    $($(#[$condition])? Self::$dtype(view) => Mut::$dtype(view.as_dense_mut().block(rows, cols).expect(HAS_ROWS))),*
                }
            }

            pub(crate) fn transposed(self) -> Self {
                match self { $($(#[$condition])? Self::$dtype(view) => Self::$dtype(view.transposed())),* }
            }
        }

        $($(#[$condition])? impl Erase for $type {
            fn erase<S: Space>(view: DenseRef<'_, Self, S>) -> Ref<'_, S> {
                Ref::$dtype(view)
            }

            fn erase_mut<S: Space>(view: DenseMut<'_, Self, S>) -> Mut<'_, S> {
                Mut::$dtype(view)
            }

            fn recover<S: Space>(any: Ref<'_, S>) -> Option<DenseRef<'_, Self, S>> {
                if let Ref::$dtype(view) = any { Some(view) } else { None }
            }

            fn recover_mut<'a, S: Space>(any: &'a mut Mut<'_, S>) -> Option<DenseMut<'a, Self, S>> {
                if let Mut::$dtype(view) = any { Some(view.as_dense_mut()) } else { None }
            }
        })*
    };
}

variants!(
    F64: f64, F32: f32, F16: f16, Bf16: bf16, I8: i8, E4m3: E4m3, I32: i32,
    #[cfg(feature = "complex")] Cf64: crate::Complex<f64>,
    #[cfg(feature = "complex")] Cf32: crate::Complex<f32>
);
