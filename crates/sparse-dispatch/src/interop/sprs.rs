//! sprs's compressed matrices and their views.

use std::ops::Deref;

use sparse_format::{Element, FormatError, Matrix};
use sprs::{CsMatBase, CsMatViewI, SpIndex};

use super::compressed::{Lanes, gather};
use crate::IntoMatrix;
use crate::matrix::private::Sealed;

impl<T, I: SpIndex, Offset: SpIndex> Sealed for CsMatViewI<'_, T, I, Offset> {}

impl<T: Element, I: SpIndex, Offset: SpIndex> IntoMatrix<T> for CsMatViewI<'_, T, I, Offset> {
    fn into_matrix(self) -> Result<Matrix<T>, FormatError> {
        let kind = if self.is_csr() { Lanes::Rows } else { Lanes::Columns };
        let (offsets, indices, values) = (self.indptr(), self.indices(), self.data());
        // A slice of rows keeps its parent's offsets, and these ranges count from the first.
        let lanes = offsets.iter_outer_sz().map(|lane| (&indices[lane.clone()], &values[lane]));
        gather(self.shape().into(), self.nnz(), kind, lanes, I::index_unchecked)
    }
}

impl<T, I: SpIndex, Offset: SpIndex, Offsets, Indices, Values> Sealed
    for &CsMatBase<T, I, Offsets, Indices, Values, Offset>
where
    Offsets: Deref<Target = [Offset]>,
    Indices: Deref<Target = [I]>,
    Values: Deref<Target = [T]>,
{
}

impl<T: Element, I: SpIndex, Offset: SpIndex, Offsets, Indices, Values> IntoMatrix<T>
    for &CsMatBase<T, I, Offsets, Indices, Values, Offset>
where
    Offsets: Deref<Target = [Offset]>,
    Indices: Deref<Target = [I]>,
    Values: Deref<Target = [T]>,
{
    fn into_matrix(self) -> Result<Matrix<T>, FormatError> {
        self.view().into_matrix()
    }
}
