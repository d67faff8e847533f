//! What can stand as a dense operand.

use super::{DenseLayout, DenseMut, DenseRef, Host, Space};

/// Anything that can be read as a dense matrix. A slice, array or `Vec` is one column.
///
/// With the features of their names, so are nalgebra's matrices and views, and faer's `Mat` and
/// `Col`. ndarray's arrays and faer's views can run backwards, so they go through
/// `DenseRef::try_from` and `DenseMut::try_from`.
pub trait AsDense<T, S = Host> {
    /// Borrows the elements.
    fn as_dense(&self) -> DenseRef<'_, T, S>;
}

/// Anything that can be written as a dense matrix.
pub trait AsDenseMut<T, S = Host>: AsDense<T, S> {
    /// Borrows the elements exclusively.
    fn as_dense_mut(&mut self) -> DenseMut<'_, T, S>;
}

macro_rules! host_vector {
    ([$($parameters:tt)*] $vector:ty) => {
        impl<$($parameters)*> AsDense<T> for $vector {
            fn as_dense(&self) -> DenseRef<'_, T> {
                let layout = DenseLayout::vector(self.len());
                // SAFETY: the layout names exactly the elements that `self` lends.
                unsafe { DenseRef::from_raw_parts(self.as_ptr(), layout, Host) }
            }
        }

        impl<$($parameters)*> AsDenseMut<T> for $vector {
            fn as_dense_mut(&mut self) -> DenseMut<'_, T> {
                let layout = DenseLayout::vector(self.len());
                // SAFETY: the layout names exactly the elements that `self` lends, once each.
                unsafe { DenseMut::from_raw_parts(self.as_mut_ptr(), layout, Host) }
            }
        }
    };
}

host_vector!([T][T]);
host_vector!([T] Vec<T>);
host_vector!([T] Box<[T]>);
host_vector!([T, const N: usize] [T; N]);

impl<T, S: Space, D: AsDense<T, S> + ?Sized> AsDense<T, S> for &D {
    fn as_dense(&self) -> DenseRef<'_, T, S> {
        (**self).as_dense()
    }
}

impl<T, S: Space, D: AsDense<T, S> + ?Sized> AsDense<T, S> for &mut D {
    fn as_dense(&self) -> DenseRef<'_, T, S> {
        (**self).as_dense()
    }
}

impl<T, S: Space, D: AsDenseMut<T, S> + ?Sized> AsDenseMut<T, S> for &mut D {
    fn as_dense_mut(&mut self) -> DenseMut<'_, T, S> {
        (**self).as_dense_mut()
    }
}
