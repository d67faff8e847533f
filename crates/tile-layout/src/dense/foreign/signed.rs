//! Layouts whose strides may be negative.

use crate::{DenseLayout, ViewError};

/// An axis's extent and stride.
pub(super) type Dim = (usize, isize);

/// The layout of the same elements. The stride of an axis that is never stepped along is free.
pub(super) fn readable(dims: [Dim; 2]) -> Result<DenseLayout, ViewError> {
    let [(rows, row_stride), (cols, col_stride)] = dims;
    let layout =
        DenseLayout::strided(rows, cols, row_stride.unsigned_abs(), col_stride.unsigned_abs());
    if !layout.is_empty() && dims.iter().any(|&(extent, stride)| extent > 1 && stride < 0) {
        return Err(ViewError::NegativeStride { rows, cols, row_stride, col_stride });
    }
    Ok(layout)
}

/// [`readable`], for elements that must also be distinct.
pub(super) fn writable(dims: [Dim; 2]) -> Result<DenseLayout, ViewError> {
    let layout = readable(dims)?;
    layout.check_disjoint()?;
    Ok(layout)
}
