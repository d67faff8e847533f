//! sprs's compressed matrices and their views.

use std::ops::Deref;

use sparse_format::Element;
use sprs::{CsMatBase, CsMatViewI, SpIndex};

use super::compressed::{Lanes, gather};
use crate::IntoMatrix;
use crate::matrix::conversions;
use crate::matrix::private::Sealed;

impl<T, I: SpIndex, Offset: SpIndex> Sealed for CsMatViewI<'_, T, I, Offset> {}

impl<T: Element, I: SpIndex, Offset: SpIndex> IntoMatrix<T> for CsMatViewI<'_, T, I, Offset> {
    conversions!(|matrix, wants_map| {
        let kind = if matrix.is_csr() { Lanes::Rows } else { Lanes::Columns };
        let (offsets, arrays) = (matrix.indptr(), (matrix.indices(), matrix.data()));
        // A slice of rows keeps its parent's offsets, and these ranges count from the first.
        let lanes = (0..matrix.outer_dims()).map(|lane| offsets.outer_inds_sz(lane));
        gather(matrix.shape().into(), kind, lanes, arrays, I::index_unchecked, wants_map)
    });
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
    conversions!(|matrix, wants_map| matrix.view().into_given(wants_map));
}
