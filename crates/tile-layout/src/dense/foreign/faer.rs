//! faer's matrices and columns. The owned ones are operands, and the views may be reversed.

use faer::{Col, ColMut, ColRef, Mat, MatMut, MatRef};

use super::signed::{readable, writable};
use crate::{AsDense, AsDenseMut, DenseMut, DenseRef, Host, ViewError};

impl<'a, T> TryFrom<MatRef<'a, T>> for DenseRef<'a, T> {
    type Error = ViewError;

    fn try_from(view: MatRef<'a, T>) -> Result<Self, ViewError> {
        let dims = [(view.nrows(), view.row_stride()), (view.ncols(), view.col_stride())];
        let layout = readable(dims)?;
        // SAFETY: the layout names exactly the elements that the view lends for `'a`.
        Ok(unsafe { Self::from_raw_parts(view.as_ptr(), layout, Host) })
    }
}

impl<'a, T> TryFrom<MatMut<'a, T>> for DenseMut<'a, T> {
    type Error = ViewError;

    fn try_from(view: MatMut<'a, T>) -> Result<Self, ViewError> {
        let dims = [(view.nrows(), view.row_stride()), (view.ncols(), view.col_stride())];
        let layout = writable(dims)?;
        // SAFETY: the layout names, once each, the elements that the view holds for `'a`.
        Ok(unsafe { Self::from_raw_parts(view.as_ptr_mut(), layout, Host) })
    }
}

impl<'a, T> TryFrom<ColRef<'a, T>> for DenseRef<'a, T> {
    type Error = ViewError;

    fn try_from(view: ColRef<'a, T>) -> Result<Self, ViewError> {
        view.as_mat().try_into()
    }
}

impl<'a, T> TryFrom<ColMut<'a, T>> for DenseMut<'a, T> {
    type Error = ViewError;

    fn try_from(view: ColMut<'a, T>) -> Result<Self, ViewError> {
        view.as_mat_mut().try_into()
    }
}

macro_rules! owned {
    ($($owned:ident),*) => {$(
        impl<T> AsDense<T> for $owned<T> {
            fn as_dense(&self) -> DenseRef<'_, T> {
                self.as_ref().try_into().expect("faer allocates columns one after another")
            }
        }

        impl<T> AsDenseMut<T> for $owned<T> {
            fn as_dense_mut(&mut self) -> DenseMut<'_, T> {
                self.as_mut().try_into().expect("faer allocates columns one after another")
            }
        }
    )*};
}

owned!(Mat, Col);
