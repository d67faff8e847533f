//! Copies a matrix that another crate keeps by rows or by columns.

use sparse_format::internal::zeroed;
use sparse_format::{Coo, Csr, Element, FormatError, MAX_EXTENT, Matrix, Shape};

/// Whether a matrix's lanes are its rows or its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lanes {
    Rows,
    Columns,
}

/// Gathers each lane's indices and values, which number `nnz` in all and may be in any order.
pub(super) fn gather<'a, T: Element, I: Copy + 'a>(
    shape: Shape,
    nnz: usize,
    kind: Lanes,
    lanes: impl Iterator<Item = (&'a [I], &'a [T])>,
    index: impl Fn(I) -> usize,
) -> Result<Matrix<T>, FormatError> {
    // An empty matrix of this shape checks the extents, and names them as the caller does.
    Coo::<T>::from_triplets(shape, [])?;
    let shape = if kind == Lanes::Rows { shape } else { shape.transposed() };
    let (mut offsets, mut indices) = (zeroed(shape.rows() + 1)?, zeroed(nnz)?);
    let mut values = zeroed(nnz)?;
    // Otherwise `Csr::new` refuses, and the zeroed pages were never touched.
    if nnz <= MAX_EXTENT {
        let mut end = 0;
        for ((lane_indices, lane_values), offset) in lanes.zip(&mut offsets[1..]) {
            let start = end;
            end += lane_values.len();
            values[start..end].copy_from_slice(lane_values);
            for (narrow, &wide) in indices[start..end].iter_mut().zip(lane_indices) {
                *narrow = u32::try_from(index(wide)).unwrap_or(u32::MAX);
            }
            *offset = end as u32;
        }
    }
    let matrix = Csr::new(shape, offsets, indices, values)?;
    Ok(if kind == Lanes::Rows { matrix } else { matrix.transposed()? }.into())
}
