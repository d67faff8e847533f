//! Copies part of a dense operand, at any strides, into contiguous rows of the accumulator type.

use std::ops::Range;

use fearless_simd::prelude::*;
use sparse_format::backend::AnyDense;
use sparse_format::{Dtype, E4m3, bf16, f16};
use tile_layout::DenseRef;

use crate::simd::{Array, Isa, Lanes, Level, Stored, Sum, Vector, on_simd, prefetch};

/// A panel's rows are short and far apart in X, which the hardware does not foresee.
const ROWS_AHEAD: usize = 16;
/// A vector's columns are followed down this far, since more at once would evict each other's lines.
const BAND_ROWS: usize = 128;

/// Fills `to` with the rows of `x` from `corner` on, `pitch` to a row, and zeros where `x` ends.
/// `pitch` is a whole number of the level's vectors.
pub(crate) fn widen<A: Sum>(
    level: Level,
    x: AnyDense<'_>,
    (row, col): (usize, usize),
    pitch: usize,
    to: &mut [A],
) {
    assert!(pitch.is_multiple_of(level.lanes_of::<A>()));
    let part = (row..row + to.len().checked_div(pitch).unwrap_or(0), col..col + pitch);
    // SAFETY: these are whole vectors, and as many rows of this pitch as `to` holds.
    unsafe { widen_at(level, x, part, (to.as_mut_ptr(), pitch)) };
}

/// Writes element `(rows.start + i, cols.start + j)` of `x`, or zero if there is none, to
/// `to[i * pitch + j]`. `cols` is a whole number of vectors.
///
/// # Safety
/// Those places are writable, and no other thread is using them.
pub(crate) unsafe fn widen_at<A: Sum>(
    level: Level,
    x: AnyDense<'_>,
    part: (Range<usize>, Range<usize>),
    (to, pitch): (*mut A, usize),
) {
    assert_eq!(A::DTYPE == Dtype::F64, x.dtype() == Dtype::F64);
    let widen = match x.dtype() {
        Dtype::F64 => widen_from::<f64>,
        Dtype::F32 => widen_from::<f32>,
        Dtype::F16 => widen_from::<f16>,
        Dtype::Bf16 => widen_from::<bf16>,
        Dtype::E4m3 => widen_from::<E4m3>,
        other => unreachable!("an X of {other} is summed as integers"),
    };
    // SAFETY: our caller vouches for the target, and the assertion for its type.
    unsafe { widen(level, x, part, (to.cast(), pitch)) }
}

unsafe fn widen_from<T: Stored>(
    level: Level,
    x: AnyDense<'_>,
    (rows, cols): (Range<usize>, Range<usize>),
    (to, pitch): (*mut u8, usize),
) {
    let x = x.typed::<T>().expect("the caller chose X's type");
    // SAFETY: our caller vouches for the target.
    on_simd!(level, simd => unsafe { widen_with(simd, x, rows, cols, to.cast(), pitch) });
}

#[inline(always)]
unsafe fn widen_with<T: Stored, S: Isa>(
    simd: S,
    x: DenseRef<'_, T>,
    rows: Range<usize>,
    cols: Range<usize>,
    to: *mut T::Accumulator,
    pitch: usize,
) {
    let (layout, lanes) = (x.layout(), simd.lanes::<T>());
    let (row_stride, col_stride) = (layout.row_stride(), layout.col_stride());
    let place = |row: usize, col: usize| {
        to.wrapping_add((row - rows.start) * pitch + (col - cols.start)).cast::<Array<T, S>>()
    };
    let source = |row: usize, col: usize| {
        let offset = row.wrapping_mul(row_stride).wrapping_add(col.wrapping_mul(col_stride));
        x.as_ptr().wrapping_add(offset)
    };
    // The rectangle that whole vectors of X cover.
    let inside =
        |range: &Range<usize>, extent: usize| extent.clamp(range.start, range.end) - range.start;
    let (height, width) =
        (inside(&rows, layout.rows()), inside(&cols, layout.cols()) / lanes * lanes);
    let transposed = if row_stride == 1 && col_stride != 1 { height / lanes * lanes } else { 0 };
    // SAFETY: `inside` cut that rectangle to X's own elements, each vector read runs along a stride
    // of 1 within it, and our caller vouches for the places.
    unsafe {
        if col_stride == 1 {
            for row in rows.start..rows.start + height {
                let (from, to) = (source(row, cols.start), place(row, cols.start));
                let later = source(row + ROWS_AHEAD, cols.start);
                for vector in 0..width / lanes {
                    prefetch(later.wrapping_add(vector * lanes));
                    *to.add(vector) =
                        Vector::<T, S>::load::<T>(simd, &*from.add(vector * lanes).cast())
                            .to_array();
                }
                prefetch(later.wrapping_add(width).wrapping_sub(1));
            }
        } else {
            for band in (rows.start..rows.start + transposed).step_by(BAND_ROWS) {
                let end = (rows.start + transposed).min(band + BAND_ROWS);
                for col in (cols.start..cols.start + width).step_by(lanes) {
                    for row in (band..end).step_by(lanes) {
                        let mut tile = Vector::<T, S>::repeat(Vector::<T, S>::zeros(simd));
                        for (offset, line) in tile.as_mut().iter_mut().enumerate() {
                            *line =
                                Vector::<T, S>::load::<T>(simd, &*source(row, col + offset).cast());
                        }
                        for (offset, line) in
                            Vector::<T, S>::transpose(tile).as_ref().iter().enumerate()
                        {
                            *place(row + offset, col) = line.to_array();
                        }
                    }
                }
            }
            for row in rows.start + transposed..rows.start + height {
                for col in (cols.start..cols.start + width).step_by(lanes) {
                    let mut values = Vector::<T, S>::repeat(T::default());
                    for (offset, lane) in values.as_mut().iter_mut().enumerate() {
                        *lane = *source(row, col + offset);
                    }
                    *place(row, col) = Vector::<T, S>::load::<T>(simd, &values).to_array();
                }
            }
        }
    }
    // What is left has padding in it.
    for row in rows.start + if width == cols.len() { height } else { 0 }..rows.end {
        let done = if row < rows.start + height { width } else { 0 };
        for col in (cols.start + done..cols.end).step_by(lanes) {
            let count = if row < layout.rows() { layout.cols().saturating_sub(col) } else { 0 };
            let mut vector = Vector::<T, S>::zeros(simd);
            if count > 0 {
                let mut values = Vector::<T, S>::repeat(T::default());
                for (offset, lane) in values.as_mut().iter_mut().enumerate() {
                    // SAFETY: `count` keeps this element inside X.
                    *lane = unsafe { *source(row, col + offset.min(count - 1)) };
                }
                vector = Vector::<T, S>::load::<T>(simd, &values)
                    .keep_first(simd, count.min(lanes) as u8);
            }
            // SAFETY: our caller vouches for the places.
            unsafe { *place(row, col) = vector.to_array() };
        }
    }
}

#[cfg(test)]
mod tests {
    use tile_layout::{Axis, DenseLayout, StorageLevels, repack};

    use super::*;

    #[test]
    fn panels_are_packed_as_their_partitioning_says() {
        let (k, n, rows, cols) = (Axis::K, Axis::N, 21, 43);
        let over = |tiles: &[(Axis, usize)], order: &[Axis]| {
            StorageLevels::new(tiles).grid(order).unwrap().over(&[(k, rows), (n, cols)]).unwrap()
        };
        let given: Vec<_> = (1..=rows * cols).map(|place| place as f32).collect();
        let panels = over(&[(n, 32), (k, 24)], &[k, n]);
        for (layout, order) in [
            (DenseLayout::row_major(rows, cols), [n, k]),
            (DenseLayout::col_major(rows, cols), [k, n]),
        ] {
            let mut expected = vec![f32::NAN; panels.len()];
            let mut packed = expected.clone();
            repack(&given, &over(&[], &order), &mut expected, &panels, 0.0).unwrap();
            let x = DenseRef::new(&given, layout).unwrap();
            for (panel, to) in packed.chunks_exact_mut(24 * 32).enumerate() {
                widen(Level::best(), AnyDense::new(x), (0, 32 * panel), 32, to);
            }
            assert_eq!(packed, expected, "{layout}");
        }
    }

    #[test]
    fn any_part_of_any_view_is_copied_with_zeros_beyond_it() {
        let given: Vec<_> = (1..2000_u16).map(f32::from).collect();
        let strides = [0, 1, 2, 41, usize::MAX];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let [rows, cols] = [(); 2].map(|()| [0, 1, 7, 8, 19][random.usize(..5)]);
            let [down, across] = [(); 2].map(|()| strides[random.usize(..5)]);
            let layout = DenseLayout::strided(rows, cols, down, across);
            let Ok(x) = DenseRef::new(&given, layout) else { continue };
            let (row, col, pitch) =
                (random.usize(..10), random.usize(..10), 16 * random.usize(1..3));
            let element = |place: usize| x.get(row + place / pitch, col + place % pitch);
            for level in Level::available() {
                let mut found = vec![f32::NAN; pitch * random.usize(..20)];
                widen(level, AnyDense::new(x), (row, col), pitch, &mut found);
                for (place, found) in found.iter().enumerate() {
                    assert_eq!(found, element(place).unwrap_or(&0.0), "{layout}, at {place}");
                }
            }
        }
    }
}
