//! Copies X, at any strides, into runs that are padded with zeros.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;
use tile_layout::DenseRef;

use super::{EightBit, PANEL_WIDTH, Run};
use crate::kernels::two_four::geometry::TILE_COLS;
use crate::simd::{Isa, Level, on_octets};

/// Rows of X are transposed in squares of this many bytes a side.
const SIDE: usize = 16;

/// Lays out `cols`, at most a panel of X's columns, for each tile from `first_tile` on.
pub(super) fn pack_slice<T: EightBit>(
    level: Level,
    x: DenseRef<'_, T>,
    first_tile: usize,
    cols: Range<usize>,
    slice: &mut [Run],
) {
    let layout = x.layout();
    assert!(cols.len() <= PANEL_WIDTH && cols.end <= layout.cols());
    let (row_stride, col_stride) = (layout.row_stride(), layout.col_stride());
    let square_rows = match col_stride {
        1 if layout.cols() >= SIDE => layout.rows(),
        // A square may run on into the next rows, where no gap lies between.
        1 if row_stride == layout.cols() => layout.rows().saturating_sub(SIDE),
        _ => 0,
    };
    let at = |row: usize, col: usize| x.as_ptr().wrapping_add(row * row_stride + col * col_stride);
    let mut columns = [[T::default(); TILE_COLS]; PANEL_WIDTH];
    on_octets!(level, simd => {
        for (runs, tile) in slice.chunks_exact_mut(cols.len()).zip(first_tile..) {
            let row = tile * TILE_COLS;
            if row_stride == 1 && row + TILE_COLS <= layout.rows() {
                for (column, col) in columns.iter_mut().zip(cols.clone()) {
                    // SAFETY: the assertion covers the column, and this branch its stride and rows.
                    *column = unsafe { *at(row, col).cast() };
                }
            } else if row + TILE_COLS <= square_rows {
                for (columns, col) in columns.chunks_mut(SIDE).zip(cols.clone().step_by(SIDE)) {
                    let first = col.min(layout.cols().saturating_sub(SIDE));
                    // SAFETY: `square_rows` counts only rows in which these `SIDE` bytes are X's own.
                    let lines = unsafe { transpose(simd, at(row, first).cast(), row_stride) };
                    for (column, &line) in columns.iter_mut().zip(&lines[col - first..]) {
                        *column = bytemuck::cast(line);
                    }
                }
            } else {
                for (column, col) in columns.iter_mut().zip(cols.clone()) {
                    column.fill(T::default());
                    for (element, row) in column.iter_mut().zip(row..layout.rows()) {
                        // SAFETY: the assertion covers the column, and the loop ends with X's rows.
                        *element = unsafe { *at(row, col) };
                    }
                }
            }
            for (run, column) in runs.iter_mut().zip(&columns) {
                T::encode(simd, column, run);
            }
        }
    });
}

/// A tile's rows of `SIDE` columns, each column in two halves.
///
/// # Safety
/// `SIDE` bytes are readable in each of `TILE_COLS` rows, `stride` apart from `first` on.
#[inline(always)]
unsafe fn transpose<S: Isa>(simd: S, first: *const u8, stride: usize) -> [[[u8; SIDE]; 2]; SIDE] {
    let mut columns = [[[0; SIDE]; 2]; SIDE];
    for half in 0..2 {
        let mut square = [u8x16::splat(simd, 0); SIDE];
        for (line, row) in square.iter_mut().zip(half * SIDE..) {
            // SAFETY: the caller vouches for these bytes.
            *line = u8x16::load_array(simd, unsafe { *first.add(row * stride).cast() });
        }
        for _ in 0..SIDE.ilog2() {
            let before = square;
            for i in 0..SIDE / 2 {
                (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + SIDE / 2]);
            }
        }
        for (column, line) in columns.iter_mut().zip(square) {
            column[half] = line.to_array();
        }
    }
    columns
}
