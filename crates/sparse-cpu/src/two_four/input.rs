//! Copies X, at any strides, into the layouts that the kernels read: widened, and padded with zeros.

use fearless_simd::prelude::*;
use num_traits::Zero;
use tile_layout::DenseRef;

use super::packed::TILE_COLS;
use crate::simd::{LANES, Stored, Vector, transpose, zeros};

/// Eight of the values that sums are kept in.
pub(super) type Lanes<T> = [<T as sparse_format::Element>::Accumulator; LANES];

/// What one tile of weights meets of one column of X.
pub(super) type Run<T> = [Lanes<T>; TILE_COLS / LANES];

/// Views scratch as blocks of `B` arrays of `A` vectors.
pub(super) fn as_blocks<E, const A: usize, const B: usize>(
    scratch: &mut [E],
) -> &mut [[[[E; LANES]; A]; B]] {
    scratch.as_chunks_mut().0.as_chunks_mut().0.as_chunks_mut().0
}

/// Lays out `N` columns from `first_col` as `[K32 N | K]`.
#[inline(always)]
pub(super) fn pack_runs<T: Stored, S: Simd, const N: usize>(
    simd: S,
    x: DenseRef<'_, T>,
    first_col: usize,
    runs: &mut [[Run<T>; N]],
) {
    let layout = x.layout();
    let whole = if layout.row_stride() == 1 { layout.rows() / TILE_COLS } else { 0 };
    for (tile, runs) in runs.iter_mut().enumerate() {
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
    }
}

/// Lays out `V` vectors of each row from `(first_row, first_col)`, which is in X, row after row.
#[inline(always)]
pub(super) fn pack_panel<T: Stored, S: Simd, const V: usize>(
    simd: S,
    x: DenseRef<'_, T>,
    (first_row, first_col): (usize, usize),
    panel: &mut [[Lanes<T>; V]],
) {
    let layout = x.layout();
    let (rows, cols) = (panel.len().min(layout.rows() - first_row), layout.cols() - first_col);
    let mut done = 0;
    if layout.col_stride() == 1 && cols >= V * LANES {
        done = rows;
        for (vectors, row) in panel[..done].iter_mut().zip(first_row..) {
            for (index, lanes) in vectors.iter_mut().enumerate() {
                // SAFETY: the row exists, is contiguous, and has all of the panel's columns.
                *lanes = unsafe { load(simd, x, row, first_col + index * LANES) }.to_array();
            }
        }
    } else if layout.row_stride() == 1 {
        done = rows / LANES * LANES;
        for index in 0..V {
            let present = cols.saturating_sub(index * LANES);
            for (block, rows) in panel[..done].as_chunks_mut::<LANES>().0.iter_mut().enumerate() {
                let (row, col) = (first_row + block * LANES, first_col + index * LANES);
                let mut tile = [zeros::<T::Accumulator, S>(simd); LANES];
                for (offset, column) in tile.iter_mut().enumerate() {
                    if offset < present {
                        // SAFETY: the column exists, is contiguous, and has these eight rows.
                        *column = unsafe { load(simd, x, row, col + offset) };
                    }
                }
                for (vectors, vector) in rows.iter_mut().zip(transpose::<T::Accumulator, S>(tile)) {
                    vectors[index] = vector.to_array();
                }
            }
        }
    }
    for (vectors, row) in panel.iter_mut().zip(first_row..).skip(done) {
        copy_along_row(x, (row, first_col), vectors.as_flattened_mut());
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
    use crate::simd::{Level, on_simd};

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
            let runs = as_blocks(packed);
            on_simd!(level, simd => pack_runs::<f32, _, 16>(simd, x, 0, runs));
        });
    }

    #[test]
    fn a_panel_follows_its_partitioning() {
        assert_packs_as(&[(Axis::N, 2 * LANES), (Axis::K, TILE_COLS)], |level, x, packed| {
            let panel = packed.as_chunks_mut().0.as_chunks_mut().0;
            on_simd!(level, simd => pack_panel::<f32, _, 2>(simd, x, (0, 0), panel));
        });
    }
}
