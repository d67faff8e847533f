//! The forms in which a matrix can be handed to the planner.

use std::sync::Arc;

use sparse_format::assembly::{Given, Order, ValueMap};
use sparse_format::backend::Compressed;
use sparse_format::{
    Bsr, Coo, Csc, CscRef, Csr, Csr5, CsrRef, Element, Ell, Format, FormatError, Hyb, LargeCsr,
    Matrix, Sell, TwoFour,
};

use crate::compressed::copy;

/// A matrix in any storage type. A reference or a view is copied, and an `Arc` lets several plans, and the caller, share one copy.
///
/// With the features `sprs`, `faer` and `nalgebra`, a reference to one of those crates' sparse
/// matrices will do too.
pub trait IntoMatrix<T>: private::Sealed {
    /// Converts, where the type is not one of [`Matrix`]'s own.
    ///
    /// The result forgets the order that its values came in. A plan or sampler of it uses that of
    /// [`Matrix::values`], which for CSR is by row and then by column.
    ///
    /// # Errors
    /// If there is not enough memory, a view's arrays are at fault, or the matrix is past the limits.
    fn into_matrix(self) -> Result<Matrix<T>, FormatError>;

    /// Converts, and tells what order the values came in. It is not API.
    #[doc(hidden)]
    fn into_given(self, wants_map: bool) -> Result<Given<T>, FormatError>;

    /// Its arrays, if it may have more entries than a [`Matrix`] can. It is not API.
    #[doc(hidden)]
    fn borrowed(&self) -> Option<Compressed<'_, T>> {
        None
    }
}

/// The way from the caller's values to the sorted ones, unless they are those, or else the format
/// that leaves their order in doubt.
pub(crate) type ValueOrder = std::result::Result<Option<ValueMap>, Format>;

/// For an operation that works on CSR, and a matrix that came in this format.
pub(crate) fn value_order(format: Format, order: Order) -> ValueOrder {
    match (format, order) {
        (format @ Format::Bsr(2..), _) | (_, Order::Packed { format, .. }) => Err(format),
        (_, Order::Mapped(map)) => Ok(Some(map)),
        _ => Ok(None),
    }
}

pub(crate) mod private {
    pub trait Sealed {}
}

/// The methods of [`IntoMatrix`], from an expression for the [`Given`] matrix.
macro_rules! conversions {
    (|$matrix:ident, $wants_map:pat_param| $given:expr) => {
        fn into_matrix(self) -> Result<sparse_format::Matrix<T>, sparse_format::FormatError> {
            self.into_given(false)?.into_sorted()
        }

        fn into_given(
            self,
            $wants_map: bool,
        ) -> Result<sparse_format::assembly::Given<T>, sparse_format::FormatError> {
            let $matrix = self;
            $given
        }
    };
}
#[cfg(any(feature = "faer", feature = "nalgebra", feature = "sprs"))]
pub(crate) use conversions;

macro_rules! into_matrix {
    ($($storage:ty),* => |$matrix:ident, $wants_map:pat_param| $given:expr) => {$(
        impl<T> private::Sealed for $storage {}

        impl<T: Element> IntoMatrix<T> for $storage {
            conversions!(|$matrix, $wants_map| $given);
        }
    )*};
}

into_matrix!(Matrix<T> => |matrix, wants_map| Given::of_matrix(matrix, wants_map));
into_matrix!(
    Csr<T>, TwoFour<T>, Bsr<T>, Arc<Csr<T>>, Arc<TwoFour<T>>, Arc<Bsr<T>>
        => |matrix, wants_map| Given::of_matrix(matrix.into(), wants_map)
);
into_matrix!(&Csr<T> => |csr, wants_map| Given::of_matrix(csr.try_clone()?.into(), wants_map));
into_matrix!(&Bsr<T> => |bsr, wants_map| Given::of_matrix(bsr.try_clone()?.into(), wants_map));
into_matrix!(&TwoFour<T> => |matrix, wants_map| Given::of_matrix(matrix.try_clone()?.into(), wants_map));
into_matrix!(
    &Matrix<T>, &Arc<Csr<T>>, &Arc<TwoFour<T>>, &Arc<Bsr<T>>
        => |shared, wants_map| shared.clone().into_given(wants_map)
);

macro_rules! viewed {
    ($($storage:ty),* => |$matrix:ident| $view:expr) => {$(
        impl<T> private::Sealed for $storage {}

        impl<T: Element> IntoMatrix<T> for $storage {
            conversions!(|matrix, wants_map| copy(matrix.borrowed().expect("it is a view"), wants_map));

            fn borrowed(&self) -> Option<Compressed<'_, T>> {
                let $matrix = self;
                Some($view.into())
            }
        }
    )*};
}

viewed!(CsrRef<'_, T>, CscRef<'_, T> => |view| *view);
viewed!(&CsrRef<'_, T>, &CscRef<'_, T> => |view| **view);
viewed!(LargeCsr<T>, &LargeCsr<T> => |matrix| matrix.view());
into_matrix!(&Coo<T> => |coo, wants_map| Given::of_coo(coo, wants_map));
into_matrix!(&Csc<T> => |csc, wants_map| Given::of_csc(csc, wants_map));
into_matrix!(Coo<T> => |coo, wants_map| Given::of_coo(&coo, wants_map));
into_matrix!(Csc<T> => |csc, wants_map| Given::of_csc(&csc, wants_map));
into_matrix!(Ell<T> => |ell, _| Ok(packed(ell.to_csr()?, Format::Ell, ell.values().len())));
into_matrix!(Sell<T> => |sell, _| Ok(packed(sell.to_csr()?, Format::Sell, sell.values().len())));
into_matrix!(Csr5<T> => |csr5, _| Ok(packed(csr5.to_csr()?, Format::Csr5, csr5.values().len())));
into_matrix!(Hyb<T> => |hyb, _| {
    Ok(packed(hyb.to_csr()?, Format::Hyb, hyb.ell().values().len() + hyb.overflow().nnz()))
});

fn packed<T>(csr: Csr<T>, format: Format, count: usize) -> Given<T> {
    Given { matrix: csr.into(), order: Order::Packed { format, count } }
}
