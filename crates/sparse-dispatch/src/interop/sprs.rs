//! sprs's compressed matrices and their views.

use std::ops::Deref;

use sparse_format::backend::Compressed;
use sparse_format::{CscRef, Csr, CsrRef, Element, FormatError, SparseIndex};
use sprs::{CsMatBase, CsMatI, CsMatViewI, SpIndex};

use super::from_csr::{FromCsr, arrays};
use crate::IntoMatrix;
use crate::Result;
use crate::compressed::{Lanes, gather};
use crate::matrix::conversions;
use crate::matrix::private::Sealed;
use crate::once::private::Arrays;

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

impl<T: Element, I: SpIndex + SparseIndex, Offset: SpIndex + SparseIndex, Offsets, Indices, Values>
    Arrays<T> for CsMatBase<T, I, Offsets, Indices, Values, Offset>
where
    Offsets: Deref<Target = [Offset]>,
    Indices: Deref<Target = [I]>,
    Values: Deref<Target = [T]>,
{
    fn with_arrays<R>(&self, run: impl FnOnce(Compressed<'_, T>) -> Result<R>) -> Result<R> {
        let (offsets, indices, values) = (self.proper_indptr(), self.indices(), self.data());
        run(match self.is_csr() {
            true => CsrRef::new(self.shape(), &offsets, indices, values)?.into(),
            false => CscRef::new(self.shape(), &offsets, indices, values)?.into(),
        })
    }
}

impl<T: Element, I: SpIndex + SparseIndex, Offset: SpIndex + SparseIndex> FromCsr<T>
    for CsMatI<T, I, Offset>
{
    fn from_csr(csr: &Csr<T>) -> Result<Self> {
        // sprs would panic if the number of offsets did not fit their type.
        let count = csr.pattern().offsets().len();
        if Offset::try_from_usize(count).is_none() {
            FormatError::check_offsets(count)?;
        }
        let (offsets, columns, values) = arrays(csr, Offset::from_usize, I::from_usize)?;
        Ok(Self::new((csr.shape().rows(), csr.shape().cols()), offsets, columns, values))
    }
}
