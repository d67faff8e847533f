//! nalgebra's matrices, vectors and views. Their strides are unsigned, so each is an operand.

use nalgebra::{Dim, Matrix, RawStorage, RawStorageMut};

use crate::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef, Host};

fn layout<T, R: Dim, C: Dim, S: RawStorage<T, R, C>>(matrix: &Matrix<T, R, C, S>) -> DenseLayout {
    let ((rows, cols), (row_stride, col_stride)) = (matrix.shape(), matrix.strides());
    DenseLayout::strided(rows, cols, row_stride, col_stride)
}

impl<T, R: Dim, C: Dim, S: RawStorage<T, R, C>> AsDense<T> for Matrix<T, R, C, S> {
    fn as_dense(&self) -> DenseRef<'_, T> {
        // SAFETY: `RawStorage` is an unsafe trait that vouches for these elements.
        unsafe { DenseRef::from_raw_parts(self.data.ptr(), layout(self), Host) }
    }
}

impl<T, R: Dim, C: Dim, S: RawStorageMut<T, R, C>> AsDenseMut<T> for Matrix<T, R, C, S> {
    fn as_dense_mut(&mut self) -> DenseMut<'_, T> {
        let layout = layout(self);
        // SAFETY: `RawStorageMut` vouches for sole access to these elements, and nalgebra's safe
        // constructors refuse strides that name one twice.
        unsafe { DenseMut::from_raw_parts(self.data.ptr_mut(), layout, Host) }
    }
}
