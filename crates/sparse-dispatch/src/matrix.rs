//! The forms in which a matrix can be handed to the planner.

use std::sync::Arc;

use sparse_format::{
    Bsr, Coo, Csc, Csr, Csr5, Element, Ell, FormatError, Hyb, Matrix, Sell, TwoFour,
};

/// A matrix in any storage type. An `Arc` lets several plans, and the caller, share one copy.
///
/// With the features `sprs`, `faer` and `nalgebra`, a reference to one of those crates' sparse
/// matrices will do too. It is copied to CSR, whose order [`set_values`](crate::Plan::set_values)
/// then takes.
pub trait IntoMatrix<T>: private::Sealed {
    /// Converts, where the type is not one of [`Matrix`]'s own.
    ///
    /// # Errors
    /// If there is not enough memory, or another crate's matrix is past the limits.
    fn into_matrix(self) -> Result<Matrix<T>, FormatError>;
}

pub(crate) mod private {
    pub trait Sealed {}
}

macro_rules! into_matrix {
    ($($storage:ty),* => |$matrix:ident| $convert:expr) => {$(
        impl<T> private::Sealed for $storage {}

        impl<T: Element> IntoMatrix<T> for $storage {
            fn into_matrix(self) -> Result<Matrix<T>, FormatError> {
                let $matrix = self;
                $convert
            }
        }
    )*};
}

into_matrix!(Matrix<T> => |matrix| Ok(matrix));
into_matrix!(Csr<T>, TwoFour<T>, Bsr<T> => |matrix| Ok(matrix.into()));
into_matrix!(Arc<Csr<T>>, Arc<TwoFour<T>>, Arc<Bsr<T>> => |matrix| Ok(matrix.into()));
into_matrix!(Coo<T>, Csc<T>, Ell<T>, Sell<T>, Hyb<T>, Csr5<T> => |matrix| matrix.to_csr().map(Matrix::from));
