//! nalgebra-sparse's matrices.

use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};
use sparse_format::backend::Compressed;
use sparse_format::{Coo, CscRef, Csr, CsrRef, Element, Shape};

use super::from_csr::{FromCsr, arrays};
use crate::IntoMatrix;
use crate::Result;
use crate::compressed::{Lanes, gather};
use crate::matrix::conversions;
use crate::matrix::private::Sealed;
use crate::once::private::Arrays;

macro_rules! compressed {
    ($matrix:ident, $view:ident, $data:ident, $kind:expr) => {
        impl<T: Element> Arrays<T> for $matrix<T> {
            fn with_arrays<R>(
                &self,
                run: impl FnOnce(Compressed<'_, T>) -> Result<R>,
            ) -> Result<R> {
                let (offsets, indices, values) = self.$data();
                run($view::new((self.nrows(), self.ncols()), offsets, indices, values)?.into())
            }
        }

        impl<T> Sealed for &$matrix<T> {}

        impl<T: Element> IntoMatrix<T> for &$matrix<T> {
            conversions!(|matrix, wants_map| {
                let (offsets, indices, values) = matrix.$data();
                let lanes = offsets.windows(2).map(|span| span[0]..span[1]);
                let shape = Shape::new(matrix.nrows(), matrix.ncols());
                gather(shape, $kind, lanes, (indices, values), |index| index, wants_map)
            });
        }
    };
}

compressed!(CsrMatrix, CsrRef, csr_data, Lanes::Rows);
compressed!(CscMatrix, CscRef, csc_data, Lanes::Columns);

impl<T> Sealed for &CooMatrix<T> {}

impl<T: Element> IntoMatrix<T> for &CooMatrix<T> {
    conversions!(|matrix, wants_map| {
        let triplets = matrix.triplet_iter().map(|(row, col, &value)| (row, col, value));
        Coo::from_triplets((matrix.nrows(), matrix.ncols()), triplets)?.into_given(wants_map)
    });
}

impl<T: Element> FromCsr<T> for CsrMatrix<T> {
    fn from_csr(csr: &Csr<T>) -> Result<Self> {
        let (shape, (offsets, columns, values)) = (csr.shape(), arrays(csr, |own| own, |own| own)?);
        let matrix = Self::try_from_csr_data(shape.rows(), shape.cols(), offsets, columns, values);
        Ok(matrix.expect("our rows are sorted and unique"))
    }
}

impl<T: Element> FromCsr<T> for CscMatrix<T> {
    fn from_csr(csr: &Csr<T>) -> Result<Self> {
        Ok(CsrMatrix::from_csr(&csr.transposed()?)?.transpose_as_csc())
    }
}
