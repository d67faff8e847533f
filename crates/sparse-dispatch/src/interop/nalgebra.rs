//! nalgebra-sparse's matrices.

use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};
use sparse_format::{Coo, Element, FormatError, Matrix, Shape};

use super::compressed::{Lanes, gather};
use crate::IntoMatrix;
use crate::matrix::private::Sealed;

macro_rules! compressed {
    ($matrix:ident, $data:ident, $kind:expr) => {
        impl<T> Sealed for &$matrix<T> {}

        impl<T: Element> IntoMatrix<T> for &$matrix<T> {
            fn into_matrix(self) -> Result<Matrix<T>, FormatError> {
                let (offsets, indices, values) = self.$data();
                let lanes = offsets.windows(2).map(|span| span[0]..span[1]);
                let lanes = lanes.map(|lane| (&indices[lane.clone()], &values[lane]));
                let shape = Shape::new(self.nrows(), self.ncols());
                gather(shape, self.nnz(), $kind, lanes, |index| index)
            }
        }
    };
}

compressed!(CsrMatrix, csr_data, Lanes::Rows);
compressed!(CscMatrix, csc_data, Lanes::Columns);

impl<T> Sealed for &CooMatrix<T> {}

impl<T: Element> IntoMatrix<T> for &CooMatrix<T> {
    fn into_matrix(self) -> Result<Matrix<T>, FormatError> {
        let triplets = self.triplet_iter().map(|(row, col, &value)| (row, col, value));
        Coo::from_triplets((self.nrows(), self.ncols()), triplets)?.into_matrix()
    }
}
