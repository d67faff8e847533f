//! Copies a matrix that the caller keeps by rows or by columns.

use std::ops::Range;

use sparse_format::assembly::{Given, sorted_csr};
use sparse_format::backend::{Compressed, with_words, zeroed};
use sparse_format::{Coo, Element, FormatError, Shape};

/// Whether a matrix's lanes are its rows or its columns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lanes {
    Rows,
    Columns,
}

/// Gathers the spans of the caller's indices and values that `lanes` gives. A lane's entries may be
/// in any order, and there may be gaps between lanes.
pub(crate) fn gather<T: Element, I: Copy>(
    shape: Shape,
    kind: Lanes,
    lanes: impl Iterator<Item = Range<usize>> + Clone,
    (given_indices, given_values): (&[I], &[T]),
    index: impl Fn(I) -> usize + Copy,
    wants_map: bool,
) -> Result<Given<T>, FormatError> {
    // An empty matrix of this shape checks the extents, and names them as the caller does.
    Coo::<T>::from_triplets(shape, [])?;
    let shape = if kind == Lanes::Rows { shape } else { shape.transposed() };
    let nnz = lanes.clone().map(|span| span.len()).sum();
    FormatError::check_entries(nnz)?;
    let (mut offsets, mut indices) = (zeroed(shape.rows() + 1)?, zeroed(nnz)?);
    let mut values = zeroed(nnz)?;
    let mut end = 0;
    for (span, offset) in lanes.clone().zip(&mut offsets[1..]) {
        let start = end;
        end += span.len();
        values[start..end].copy_from_slice(&given_values[span.clone()]);
        for (narrow, &wide) in indices[start..end].iter_mut().zip(&given_indices[span]) {
            *narrow = u32::try_from(index(wide)).unwrap_or(u32::MAX);
        }
        *offset = end as u32;
    }
    let mut matrix =
        sorted_csr(shape, offsets, indices, values, sparse_format::assembly::Excess::Refuse)?;
    if kind == Lanes::Columns {
        matrix = matrix.transposed()?;
    }
    let entries = lanes.enumerate().flat_map(|(lane, span)| {
        span.map(move |from| match kind {
            Lanes::Rows => (from, lane, index(given_indices[from])),
            Lanes::Columns => (from, index(given_indices[from]), lane),
        })
    });
    Given::of_entries(matrix, given_values.len(), entries, wants_map)
}

/// Checks and copies borrowed arrays.
pub(crate) fn copy<T: Element>(
    matrix: Compressed<'_, T>,
    wants_map: bool,
) -> Result<Given<T>, FormatError> {
    matrix.check()?;
    let (rows, kind) =
        (matrix.rows(), if matrix.is_by_columns() { Lanes::Columns } else { Lanes::Rows });
    let lanes = (0..rows.shape.rows()).map(|lane| rows.row_range(lane));
    with_words!(rows.columns, indices => {
        gather(matrix.shape(), kind, lanes, (indices, matrix.values()), |index| index as usize, wants_map)
    })
}
