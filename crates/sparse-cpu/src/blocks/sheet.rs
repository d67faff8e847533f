//! The sums of up to 64 rows of one panel, on their way to Y.
//!
//! Gathering several block rows lets even 4 x 4 blocks reach a column-major Y by whole vectors.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::Product;

use crate::memory::Shared;
use crate::output::{Output, own_y};
use crate::simd::{LANES, Level, Stored, Vector, on_simd, transpose, zeros};
use crate::widen::Lanes;

pub(super) const ROWS: usize = 64;
/// How far apart the rows of a wide panel's sums are.
pub(super) const ROW_PITCH: usize = super::wide::MAX_VECTORS * LANES;
/// How far apart the columns of a narrow panel's sums are. A vector may start at any row.
pub(super) const COLUMN_PITCH: usize = ROWS + LANES;
pub(super) const LEN: usize = ROWS * ROW_PITCH;

#[repr(align(64))]
pub(super) struct Sheet<A>(pub [A; LEN]);

/// A product's Y, shared by its tasks.
#[derive(Clone, Copy)]
pub(super) struct Target<'a, T: Stored> {
    out: Output<'a, T>,
    y: Shared<T>,
    /// Whether Y is just the rounded sums, so that whole vectors can skip the epilogue's tests.
    is_plain: bool,
}

impl<'a, T: Stored> Target<'a, T> {
    /// `product` must have passed its check.
    pub fn new(product: &'a mut Product<'_, T>) -> Self {
        let is_plain =
            product.alpha().is_one() && product.beta().is_zero() && !product.has_epilogue();
        let y = Shared(own_y(product).as_mut_ptr());
        Self { out: Output::new(product), y, is_plain }
    }

    #[inline(always)]
    pub fn row_stride(&self) -> usize {
        self.out.layout().row_stride()
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut T {
        self.y.at(row * self.row_stride() + col * self.out.layout().col_stride())
    }

    /// Finishes a rectangle of Y, of at most a sheet's size, from its sums.
    ///
    /// # Safety
    /// Those elements exist, and no other thread is storing them. The methods below ask the same.
    #[inline(never)]
    pub unsafe fn store(
        &self,
        level: Level,
        sums: &Sheet<T::Accumulator>,
        rows: Range<usize>,
        cols: Range<usize>,
    ) {
        let (layout, sums) = (self.out.layout(), sums.0.as_chunks().0);
        // SAFETY: our caller vouches for the elements.
        on_simd!(level, simd => unsafe {
            if layout.cols() <= super::narrow::MAX_WIDTH {
                self.store_columns(simd, sums, rows, cols);
            } else if layout.row_stride() == 1 && rows.len() > 1 {
                self.store_transposed(simd, sums, rows, cols);
            } else {
                self.store_rows(simd, sums, rows, cols);
            }
        });
    }

    #[inline(always)]
    unsafe fn store_columns<S: Simd>(
        self,
        simd: S,
        sums: &[Lanes<T>],
        rows: Range<usize>,
        cols: Range<usize>,
    ) {
        for (col, line) in cols.zip(sums.chunks(COLUMN_PITCH / LANES)) {
            for (row, lanes) in rows.clone().step_by(LANES).zip(line) {
                let vector = Vector::<T, S>::load_array_ref(simd, lanes);
                // SAFETY: our caller vouches for the rectangle.
                unsafe {
                    self.out.store_along_column(simd, (row, col), LANES.min(rows.end - row), vector)
                };
            }
        }
    }

    #[inline(always)]
    unsafe fn store_rows<S: Simd>(
        self,
        simd: S,
        sums: &[Lanes<T>],
        rows: Range<usize>,
        cols: Range<usize>,
    ) {
        let (whole, rest) = (cols.len() / LANES, cols.len() % LANES);
        let is_plain = self.is_plain && self.out.layout().col_stride() == 1;
        for (row, line) in rows.zip(sums.as_chunks::<{ ROW_PITCH / LANES }>().0) {
            let first = self.at(row, cols.start).cast::<[T; LANES]>();
            for (across, lanes) in line.iter().enumerate() {
                let (col, vector) =
                    (cols.start + across * LANES, Vector::<T, S>::load_array_ref(simd, lanes));
                // SAFETY: our caller vouches for the rectangle.
                unsafe {
                    if across < whole && is_plain {
                        *first.add(across) = T::round(simd, vector);
                    } else if across < whole {
                        self.out.store_along_row(simd, (row, col), LANES, vector);
                    }
                }
            }
            if rest > 0 {
                let vector = Vector::<T, S>::load_array_ref(simd, &line[whole]);
                // SAFETY: as above.
                unsafe { self.out.store_along_row(simd, (row, cols.end - rest), rest, vector) };
            }
        }
    }

    #[inline(always)]
    unsafe fn store_transposed<S: Simd>(
        self,
        simd: S,
        sums: &[Lanes<T>],
        rows: Range<usize>,
        cols: Range<usize>,
    ) {
        let bands = sums.as_chunks::<{ ROW_PITCH / LANES }>().0.as_chunks::<LANES>().0;
        for (across, col) in cols.clone().step_by(LANES).enumerate() {
            for (row, band) in rows.clone().step_by(LANES).zip(bands) {
                let mut tile = [zeros::<T::Accumulator, S>(simd); LANES];
                for (vector, line) in tile.iter_mut().zip(band) {
                    *vector = Vector::<T, S>::load_array_ref(simd, &line[across]);
                }
                let extents = (LANES.min(rows.end - row), LANES.min(cols.end - col));
                // SAFETY: our caller vouches for the rectangle, whose columns are contiguous.
                unsafe {
                    if self.is_plain && extents == (LANES, LANES) {
                        for (offset, &vector) in
                            transpose::<T::Accumulator, S>(tile).iter().enumerate()
                        {
                            *self.at(row, col + offset).cast() = T::round(simd, vector);
                        }
                    } else {
                        self.out.store_tile(simd, (row, col), extents, tile);
                    }
                }
            }
        }
    }
}
