//! Chooses how a kernel walks a dense operand.

use tile_layout::{DenseLayout, DenseRef, MatrixLayout, Space};

use crate::driver::Device;

/// The row and column strides in bytes. One that no element follows may be any number, and so wrap.
pub(crate) fn byte_strides(layout: DenseLayout, element_bytes: usize) -> [u64; 2] {
    [layout.row_stride(), layout.col_stride()]
        .map(|stride| stride.wrapping_mul(element_bytes) as u64)
}

/// The layout that `view` has, or the nearer one. One column counts as column-major.
pub(crate) fn nearest_layout<T, S: Space>(view: DenseRef<'_, T, S>) -> MatrixLayout {
    let layout = view.layout();
    match layout.matrix_layout() {
        _ if layout.cols() == 1 => MatrixLayout::ColMajor,
        Some(exact) => exact,
        None if layout.col_stride() < layout.row_stride() => MatrixLayout::RowMajor,
        None => MatrixLayout::ColMajor,
    }
}

#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Access {
    pub is_by_rows: u32,
    pub is_vector: u32,
}

impl Access {
    /// For runs of `run` elements along the lines of `layout`. A line's last run may be cut short.
    pub fn new<T>(view: DenseRef<'_, T, Device>, layout: MatrixLayout, run: usize) -> Self {
        let is_by_rows = layout == MatrixLayout::RowMajor;
        let lines = if is_by_rows { view } else { view.transposed() };
        // One whole run in each line shows that every run starts at an aligned address.
        let first_runs = lines.block(0..lines.layout().rows(), 0..run);
        let is_vector = first_runs.is_ok_and(|runs| runs.check_vector_access(run).is_ok());
        Self { is_by_rows: is_by_rows.into(), is_vector: is_vector.into() }
    }
}
