//! Copies X, at any strides, into the layouts that the kernels read: widened, and padded with zeros.

use fearless_simd::prelude::*;
use num_traits::Zero;
use tile_layout::DenseRef;

use super::packed::TILE_COLS;
use crate::simd::{LANES, Level, Stored, Vector, on_simd, transpose, zeros};

/// Eight of the values that sums are kept in.
pub(super) type Lanes<T> = [<T as sparse_format::Element>::Accumulator; LANES];

/// What one tile of weights meets of one column of X.
pub(super) type Run<T> = [Lanes<T>; TILE_COLS / LANES];

/// Lays out `width` columns from `first_col` as `[K32 | N K]`.
pub(super) fn pack_runs<T: Stored>(
    level: Level,
    x: DenseRef<'_, T>,
    first_col: usize,
    width: usize,
    runs: &mut [Run<T>],
) {
    let layout = x.layout();
    let whole = if layout.row_stride() == 1 { layout.rows() / TILE_COLS } else { 0 };
    on_simd!(level, simd => for (tile, runs) in runs.chunks_exact_mut(width).enumerate() {
        for (run, col) in runs.iter_mut().zip(first_col..) {
            let row = tile * TILE_COLS;
            if tile >= whole || col >= layout.cols() {
                copy_along_row(x.transposed(), (col, row), run.as_flattened_mut());
                continue;
            }
            for (index, lanes) in run.iter_mut().enumerate() {
                // SAFETY: the tile is whole, in a contiguous column that exists.
                *lanes = unsafe { load(simd, x, row + index * LANES, col) }.to_array();
            }
        }
    });
}

/// Lays out `vectors` of each row from `corner`, which is in X, as `[N8 | N K]`.
pub(super) fn pack_slice<T: Stored>(
    level: Level,
    x: DenseRef<'_, T>,
    corner: (usize, usize),
    vectors: usize,
    slice: &mut [Lanes<T>],
) {
    let (layout, (first_row, first_col)) = (x.layout(), corner);
    let rows = (slice.len() / vectors).min(layout.rows() - first_row);
    let done = if layout.col_stride() == 1 && first_col + vectors * LANES <= layout.cols() {
        let whole = &mut slice[..rows * vectors];
        // SAFETY: these rows exist, are contiguous, and have all of the slice's columns.
        on_simd!(level, simd => unsafe { copy_rows(simd, x, corner, vectors, whole) });
        rows
    } else if layout.row_stride() == 1 {
        let rows = rows / LANES * LANES;
        let whole = &mut slice[..rows * vectors];
        // SAFETY: these rows exist, and columns are contiguous.
        on_simd!(level, simd => unsafe { copy_columns(simd, x, corner, vectors, whole) });
        rows
    } else {
        0
    };
    on_simd!(level, _simd => {
        for (to, row) in slice.chunks_exact_mut(vectors).zip(first_row..).skip(done) {
            copy_along_row(x, (row, first_col), to.as_flattened_mut());
        }
    });
}

/// # Safety
/// X has contiguous rows, and every element of the slice.
#[inline(always)]
unsafe fn copy_rows<T: Stored, S: Simd>(
    simd: S,
    x: DenseRef<'_, T>,
    (first_row, first_col): (usize, usize),
    vectors: usize,
    slice: &mut [Lanes<T>],
) {
    for (to, row) in slice.chunks_exact_mut(vectors).zip(first_row..) {
        for (index, lanes) in to.iter_mut().enumerate() {
            // SAFETY: the caller vouches for these elements.
            *lanes = unsafe { load(simd, x, row, first_col + index * LANES) }.to_array();
        }
    }
}

/// Transposes eight rows at a time.
///
/// # Safety
/// X has contiguous columns, and every row of the slice.
#[inline(always)]
unsafe fn copy_columns<T: Stored, S: Simd>(
    simd: S,
    x: DenseRef<'_, T>,
    (first_row, first_col): (usize, usize),
    vectors: usize,
    slice: &mut [Lanes<T>],
) {
    for index in 0..vectors {
        let col = first_col + index * LANES;
        let present = x.layout().cols().saturating_sub(col);
        for (block, to) in slice.chunks_exact_mut(LANES * vectors).enumerate() {
            let mut tile = [zeros::<T::Accumulator, S>(simd); LANES];
            for (offset, column) in tile.iter_mut().enumerate() {
                if offset < present {
                    // SAFETY: the column exists, and the caller vouches for its rows.
                    *column = unsafe { load(simd, x, first_row + block * LANES, col + offset) };
                }
            }
            for (row, vector) in transpose::<T::Accumulator, S>(tile).into_iter().enumerate() {
                to[row * vectors + index] = vector.to_array();
            }
        }
    }
}

/// # Safety
/// The eight elements in memory from `(row, col)` belong to X.
#[inline(always)]
unsafe fn load<T: Stored, S: Simd>(
    simd: S,
    x: DenseRef<'_, T>,
    row: usize,
    col: usize,
) -> Vector<T, S> {
    let offset = row * x.layout().row_stride() + col * x.layout().col_stride();
    // SAFETY: the caller vouches for them.
    T::load(simd, unsafe { &*x.as_ptr().add(offset).cast() })
}

/// Copies from `(row, col)` rightward at any stride, with zeros for elements that do not exist.
#[inline(always)]
fn copy_along_row<T: Stored>(
    x: DenseRef<'_, T>,
    (row, col): (usize, usize),
    to: &mut [T::Accumulator],
) {
    let layout = x.layout();
    let present = if row < layout.rows() { layout.cols().saturating_sub(col) } else { 0 };
    to.fill(Zero::zero());
    for (value, col) in to.iter_mut().take(present).zip(col..) {
        let offset = row * layout.row_stride() + col * layout.col_stride();
        // SAFETY: only the `present` elements are read.
        *value = unsafe { *x.as_ptr().add(offset) }.widen();
    }
}

#[cfg(test)]
mod tests {
    use tile_layout::{Axis, DenseLayout, StorageLevels, repack};

    use super::*;

    const ROWS: usize = 61;
    const COLS: usize = 13;

    /// Runs `pack` on one X in each load form, and compares with these tiles, ordered `N K`.
    fn assert_packs_as(
        tiles: &[(Axis, usize)],
        pack: impl Fn(Level, DenseRef<'_, f32>, &mut [f32]),
    ) {
        let (k, n) = (Axis::K, Axis::N);
        let over =
            |tiles| StorageLevels::new(tiles).grid(&[n, k]).unwrap().over(&[(k, ROWS), (n, COLS)]);
        let (row_major, tiled) = (over(&[]).unwrap(), over(tiles).unwrap());
        let values: Vec<_> = (1..=ROWS * COLS).map(|value| value as f32).collect();
        let mut expected = vec![f32::NAN; tiled.len()];
        repack(&values, &row_major, &mut expected, &tiled, 0.0).unwrap();

        for (row_stride, col_stride) in [(COLS + 1, 1), (1, ROWS + 1), (2 * COLS, 2), (2, 2 * ROWS)]
        {
            let mut data = vec![f32::NAN; 2 * ROWS * COLS];
            for (index, &value) in values.iter().enumerate() {
                data[index / COLS * row_stride + index % COLS * col_stride] = value;
            }
            let layout = DenseLayout::strided(ROWS, COLS, row_stride, col_stride);
            for level in Level::available() {
                let mut found = vec![f32::NAN; tiled.len()];
                pack(level, DenseRef::new(&data, layout).unwrap(), &mut found);
                assert_eq!(found, expected, "{layout} on {level:?}");
            }
        }
    }

    #[test]
    fn runs_follow_their_partitioning() {
        assert_packs_as(&[(Axis::K, TILE_COLS), (Axis::N, 16)], |level, x, packed| {
            pack_runs(level, x, 0, 16, packed.as_chunks_mut().0.as_chunks_mut().0);
        });
    }

    #[test]
    fn a_slice_follows_its_partitioning() {
        assert_packs_as(&[(Axis::N, 2 * LANES), (Axis::K, TILE_COLS)], |level, x, packed| {
            pack_slice(level, x, (0, 0), 2, packed.as_chunks_mut().0);
        });
    }
}
