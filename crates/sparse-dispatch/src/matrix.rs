//! The forms in which a matrix can be handed to the planner.

use std::sync::Arc;

use sparse_format::{Bsr, Coo, Csr, Element, FormatError, Matrix, Sell, TwoFour};

/// A matrix in any storage type. An `Arc` lets several plans, and the caller, share one copy.
pub trait IntoMatrix<T>: private::Sealed {
    /// Converts, where the type is not one of [`Matrix`]'s own.
    ///
    /// # Errors
    /// If there is not enough memory.
    fn into_matrix(self) -> Result<Matrix<T>, FormatError>;
}

mod private {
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
into_matrix!(Coo<T>, Sell<T> => |matrix| matrix.to_csr().map(Matrix::from));
