//! Takes a block of finished sums from a buffer into Y.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::steps;
use crate::output::Output;
use crate::simd::{LANES, Level, Stored, Vector, on_simd, transpose, zeros};

/// Stores `rows` x `cols` of Y. `plain` is Y's first element, if the sums need only rounding.
///
/// # Safety
/// `sums` has that many rows, each initialised to a whole number of vectors. Y has those elements,
/// and no other thread is storing them.
#[inline(never)]
pub(super) unsafe fn store<T: Stored>(
    level: Level,
    (out, plain): (&Output<'_, T>, Option<*mut T>),
    (rows, cols): (Range<usize>, Range<usize>),
    sums: (*const T::Accumulator, usize),
) {
    // SAFETY: our caller vouches for both sides.
    on_simd!(level, simd => unsafe { store_with(simd, (*out, plain), rows, cols, sums) });
}

#[inline(always)]
unsafe fn store_with<T: Stored, S: Simd>(
    simd: S,
    (out, plain): (Output<'_, T>, Option<*mut T>),
    rows: Range<usize>,
    cols: Range<usize>,
    (sums, pitch): (*const T::Accumulator, usize),
) {
    let (row_stride, col_stride) = (out.layout().row_stride(), out.layout().col_stride());
    let place =
        |row: usize, col: usize| sums.wrapping_add((row - rows.start) * pitch + col - cols.start);
    // SAFETY: each load starts a vector of `sums`, and each store is within `rows` and `cols`.
    unsafe {
        if row_stride != 1 || rows.len() == 1 {
            for row in rows.clone() {
                for group in steps(cols.clone(), LANES) {
                    let line = Vector::<T, S>::load_array(simd, *place(row, group.start).cast());
                    match plain {
                        Some(y) if col_stride == 1 && group.len() == LANES => {
                            *y.add(row * row_stride + group.start).cast() = T::round(simd, line);
                        }
                        _ => out.store_along_row(simd, (row, group.start), group.len(), line),
                    }
                }
            }
            return;
        }
        for group in steps(cols.clone(), LANES) {
            for block in steps(rows.clone(), LANES) {
                let mut tile = [zeros::<T::Accumulator, S>(simd); LANES];
                for (offset, line) in tile.iter_mut().enumerate() {
                    let row = (block.start + offset).min(block.end - 1);
                    *line = SimdBase::load_array(simd, *place(row, group.start).cast());
                }
                for (col, &line) in group.clone().zip(&transpose::<T::Accumulator, S>(tile)) {
                    match plain {
                        Some(y) if block.len() == LANES => {
                            *y.add(col * col_stride + block.start).cast() = T::round(simd, line);
                        }
                        _ => out.store_along_column(simd, (block.start, col), block.len(), line),
                    }
                }
            }
        }
    }
}
