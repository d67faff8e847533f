//! ndarray's arrays and views of one or two axes. Even an owned array can have a reversed axis.
//!
//! Shared and copy-on-write arrays are not outputs, since writing to one may copy it.

use ndarray::{Array, ArrayBase, ArrayRef, ArrayView, ArrayViewMut, Data, Ix1, Ix2};

use super::signed::{Dim, readable, writable};
use crate::{DenseMut, DenseRef, Host, ViewError};

/// One axis stands for one column.
fn dims(shape: &[usize], strides: &[isize]) -> [Dim; 2] {
    [0, 1].map(|axis| shape.get(axis).map_or((1, 1), |&extent| (extent, strides[axis])))
}

macro_rules! operands {
    ($($axes:ty),*) => {$(
        impl<'a, T> TryFrom<ArrayView<'a, T, $axes>> for DenseRef<'a, T> {
            type Error = ViewError;

            fn try_from(view: ArrayView<'a, T, $axes>) -> Result<Self, ViewError> {
                let layout = readable(dims(view.shape(), view.strides()))?;
                // SAFETY: the layout names exactly the elements that the view lends for `'a`.
                Ok(unsafe { Self::from_raw_parts(view.as_ptr(), layout, Host) })
            }
        }

        impl<'a, T> TryFrom<ArrayViewMut<'a, T, $axes>> for DenseMut<'a, T> {
            type Error = ViewError;

            fn try_from(mut view: ArrayViewMut<'a, T, $axes>) -> Result<Self, ViewError> {
                let layout = writable(dims(view.shape(), view.strides()))?;
                // SAFETY: the layout names, once each, the elements that the view holds for `'a`.
                Ok(unsafe { Self::from_raw_parts(view.as_mut_ptr(), layout, Host) })
            }
        }

        through!(view: [S: Data<Elem = T>] &'a ArrayBase<S, $axes> => DenseRef);
        through!(view: [] &'a ArrayRef<T, $axes> => DenseRef);
        through!(view_mut: [] &'a mut Array<T, $axes> => DenseMut);
        through!(view_mut: [] &'a mut ArrayViewMut<'_, T, $axes> => DenseMut);
        through!(view_mut: [] &'a mut ArrayRef<T, $axes> => DenseMut);
    )*};
}

macro_rules! through {
    ($view:ident: [$($parameters:tt)*] $array:ty => $dense:ident) => {
        impl<'a, T, $($parameters)*> TryFrom<$array> for $dense<'a, T> {
            type Error = ViewError;

            fn try_from(array: $array) -> Result<Self, ViewError> {
                array.$view().try_into()
            }
        }
    };
}

operands!(Ix1, Ix2);
