//! Copies part of a dense operand, at any strides, into rows of adjacent elements.

use std::ops::Range;

use fearless_simd::prelude::*;
use tile_layout::DenseRef;

use super::steps;
use crate::simd::{LANES, Level, Stored, on_simd, prefetch, transpose, zeros};

/// A panel's rows are short and far apart in X, which the hardware does not foresee.
const ROWS_AHEAD: usize = 16;
/// A transposition writes each row a vector at a time, so it keeps to as many rows as L1 holds.
const TRANSPOSED_ROWS: usize = 64;

/// The distance between packed rows of this width.
pub(super) fn pitch(width: usize) -> usize {
    if width <= LANES / 2 { LANES / 2 } else { width.next_multiple_of(LANES) }
}

/// Writes element `(row, cols.start + j)` of `x` to `to[row * pitch + j]`, for each of `rows`.
///
/// # Safety
/// `x` has those elements, and `pitch` is that of `cols.len()` or more columns. Those rows of `to`
/// are writable, and no other thread is using them.
#[inline(never)]
pub(super) unsafe fn pack<T: Stored>(
    level: Level,
    x: DenseRef<'_, T>,
    (rows, cols): (Range<usize>, Range<usize>),
    (to, pitch): (*mut T, usize),
) {
    // SAFETY: our caller vouches for both sides.
    on_simd!(level, simd => unsafe { pack_with(simd, x, rows, cols, to, pitch) });
}

#[inline(always)]
unsafe fn pack_with<T: Stored, S: Simd>(
    simd: S,
    x: DenseRef<'_, T>,
    mut rows: Range<usize>,
    cols: Range<usize>,
    to: *mut T,
    pitch: usize,
) {
    let (row_stride, col_stride) = (x.layout().row_stride(), x.layout().col_stride());
    let source = |row: usize, col: usize| {
        let offset = row.wrapping_mul(row_stride).wrapping_add((cols.start + col) * col_stride);
        x.as_ptr().wrapping_add(offset)
    };
    let width = cols.len();
    // SAFETY: each read is of `rows` and `cols`, and each write within one of those rows' pitch.
    unsafe {
        if col_stride == 1 && width >= LANES {
            for row in rows {
                let (from, later) = (source(row, 0), source(row + ROWS_AHEAD, 0));
                for vector in 0..width.div_ceil(LANES) {
                    let col = (vector * LANES).min(width - LANES);
                    prefetch(later.wrapping_add(col));
                    *to.add(row * pitch + col).cast() = *from.add(col).cast::<[T; LANES]>();
                }
            }
            return;
        }
        if row_stride == 1 {
            let whole = rows.start..rows.end - rows.len() % LANES;
            rows.start = whole.end;
            for block in steps(whole, TRANSPOSED_ROWS) {
                for group in steps(0..width, LANES) {
                    for row in block.clone().step_by(LANES) {
                        let mut tile = [zeros::<T::Accumulator, S>(simd); LANES];
                        for (offset, line) in tile.iter_mut().enumerate() {
                            let from = source(row, (group.start + offset).min(width - 1));
                            prefetch(from.wrapping_add(TRANSPOSED_ROWS));
                            *line = T::load(simd, &*from.cast());
                        }
                        let tile = transpose::<T::Accumulator, S>(tile);
                        for (offset, &line) in tile.iter().enumerate() {
                            let line = T::round(simd, line);
                            let place = to.add((row + offset) * pitch + group.start);
                            match pitch < LANES {
                                true => *place.cast() = *line.as_ptr().cast::<[T; LANES / 2]>(),
                                false => *place.cast() = line,
                            }
                        }
                    }
                }
            }
        }
        for row in rows {
            for col in 0..width {
                *to.add(row * pitch + col) = *source(row, col);
            }
        }
    }
}
