//! The sums of up to 64 rows of one panel, on their way to Y.
//!
//! Gathering several block rows lets even 4 x 4 blocks reach a column-major Y by whole vectors.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::output::Output;
use crate::simd::{LANES, Level, Stored, Vector, on_simd, zeros};

pub(super) const ROWS: usize = 64;
/// How far apart the rows of a wide panel's sums are.
pub(super) const ROW_PITCH: usize = super::wide::MAX_VECTORS * LANES;
/// How far apart the columns of a narrow panel's sums are. A vector may start at any row.
pub(super) const COLUMN_PITCH: usize = ROWS + LANES;
pub(super) const LEN: usize = ROWS * ROW_PITCH;

#[repr(align(64))]
pub(super) struct Sheet<A>(pub [A; LEN]);

/// Finishes a rectangle of Y from a sheet of its sums.
///
/// # Safety
/// Those elements exist, and no other thread is storing them.
#[inline(never)]
pub(super) unsafe fn store<T: Stored>(
    level: Level,
    out: &Output<'_, T>,
    sums: &[T::Accumulator; LEN],
    (rows, cols): (Range<usize>, Range<usize>),
) {
    // SAFETY: our caller vouches for the elements.
    on_simd!(level, simd => unsafe { store_with(simd, *out, sums.as_chunks().0, rows, cols) });
}

#[inline(always)]
unsafe fn store_with<T: Stored, S: Simd>(
    simd: S,
    out: Output<'_, T>,
    sums: &[[T::Accumulator; LANES]],
    rows: Range<usize>,
    cols: Range<usize>,
) {
    let (layout, whole) = (out.layout(), cols.len() / LANES);
    let load = |place: usize| sums[place];
    // SAFETY: our caller vouches for the rectangle.
    unsafe {
        if layout.cols() <= super::narrow::MAX_WIDTH {
            for col in cols {
                for (down, row) in rows.clone().step_by(LANES).enumerate() {
                    let sums =
                        Vector::<T, S>::load_array(simd, load(col * COLUMN_PITCH / LANES + down));
                    out.store_along_column(simd, (row, col), LANES.min(rows.end - row), sums);
                }
            }
        } else if layout.row_stride() == 1 {
            for (across, col) in cols.clone().step_by(LANES).enumerate() {
                let mut columns = [[zeros::<T::Accumulator, S>(simd); LANES]; ROWS / LANES];
                let columns = &mut columns[..rows.len().div_ceil(LANES)];
                for (down, tile) in columns.iter_mut().enumerate() {
                    let mut lines = [zeros::<T::Accumulator, S>(simd); LANES];
                    for (offset, line) in lines.iter_mut().enumerate() {
                        *line = Vector::<T, S>::load_array(
                            simd,
                            load((down * LANES + offset) * ROW_PITCH / LANES + across),
                        );
                    }
                    *tile = crate::simd::transpose::<T::Accumulator, S>(lines);
                }
                for offset in 0..LANES.min(cols.end - col) {
                    for (down, tile) in columns.iter().enumerate() {
                        let row = rows.start + down * LANES;
                        out.store_along_column(
                            simd,
                            (row, col + offset),
                            LANES.min(rows.end - row),
                            tile[offset],
                        );
                    }
                }
            }
        } else {
            for (down, row) in rows.enumerate() {
                for across in 0..ROW_PITCH / LANES {
                    if across < whole {
                        let sums = Vector::<T, S>::load_array(
                            simd,
                            load(down * ROW_PITCH / LANES + across),
                        );
                        out.store_along_row(simd, (row, cols.start + across * LANES), LANES, sums);
                    }
                }
                if whole * LANES < cols.len() {
                    let sums =
                        Vector::<T, S>::load_array(simd, load(down * ROW_PITCH / LANES + whole));
                    out.store_along_row(
                        simd,
                        (row, cols.start + whole * LANES),
                        cols.len() % LANES,
                        sums,
                    );
                }
            }
        }
    }
}
