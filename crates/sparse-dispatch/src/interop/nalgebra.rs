//! nalgebra-sparse's matrices.

use nalgebra_sparse::{CooMatrix, CscMatrix, CsrMatrix};
use sparse_format::{Coo, Element, Shape};

use super::compressed::{Lanes, gather};
use crate::IntoMatrix;
use crate::matrix::conversions;
use crate::matrix::private::Sealed;

macro_rules! compressed {
    ($matrix:ident, $data:ident, $kind:expr) => {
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

compressed!(CsrMatrix, csr_data, Lanes::Rows);
compressed!(CscMatrix, csc_data, Lanes::Columns);

impl<T> Sealed for &CooMatrix<T> {}

impl<T: Element> IntoMatrix<T> for &CooMatrix<T> {
    conversions!(|matrix, wants_map| {
        let triplets = matrix.triplet_iter().map(|(row, col, &value)| (row, col, value));
        Coo::from_triplets((matrix.nrows(), matrix.ncols()), triplets)?.into_given(wants_map)
    });
}
