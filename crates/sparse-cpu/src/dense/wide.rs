//! Hands tiles of Y to the library, and takes their sums through the epilogue.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::Element;
use tile_layout::{DenseLayout, DenseRef};

use super::Dense;
use crate::memory::Shared;
use crate::output::Output;
use crate::pool;
use crate::pool::threads_for;
use crate::simd::{LANES, Stored, Sum, Vector, on_simd, zeros};
use crate::widen::widen_at as widen;

/// The library packs both operands anew for each tile, so tiles are large.
const MAX_SIDE: usize = 512;
/// 16-bit operands are widened this many columns of A at a time, which is the library's own step.
const DEPTH: usize = 256;

/// How Y is cut up. Both sides are whole vectors.
#[derive(Clone, Copy)]
struct Tiling {
    height: usize,
    width: usize,
}

impl Tiling {
    /// The largest tile, for a Y of this size or less.
    fn bound(rows: usize, cols: usize) -> Self {
        let side = |extent: usize| extent.min(MAX_SIDE).next_multiple_of(LANES);
        Self { height: side(rows), width: side(cols) }
    }

    /// Equal tiles, of which each thread gets as many.
    fn new(rows: usize, cols: usize, threads: usize) -> Self {
        let (mut down, mut across) = (rows.div_ceil(MAX_SIDE), cols.div_ceil(MAX_SIDE));
        if !(down * across).is_multiple_of(threads) {
            let longer = if rows >= cols { &mut down } else { &mut across };
            *longer = longer.next_multiple_of(threads);
        }
        Self::bound(rows.div_ceil(down), cols.div_ceil(across))
    }

    /// A thread's scratch: the sums, and then for 16-bit types parts of A and X.
    fn scratch_len<T: Element>(self) -> usize {
        let widened = if is_own_accumulator::<T>() { 0 } else { DEPTH };
        self.height * self.width + widened * (self.height + self.width)
    }
}

fn is_own_accumulator<T: Element>() -> bool {
    T::DTYPE == T::Accumulator::DTYPE
}

fn threads<T: Stored>(matrix: &Dense<T>, width: usize) -> usize {
    threads_for(matrix.values.len().saturating_mul(width), matrix.cpu.threads())
}

pub(super) fn scratch_len<T: Stored>(matrix: &Dense<T>, width: usize) -> usize {
    threads(matrix, width) * Tiling::bound(matrix.shape.rows(), width).scratch_len::<T>()
}

/// # Safety
/// The operands fit the matrix, Y is not empty, and the scratch is long enough.
pub(super) unsafe fn multiply<T: Stored>(
    matrix: &Dense<T>,
    x: DenseRef<'_, T>,
    out: Output<'_, T>,
    scratch: &mut [T::Accumulator],
) {
    let (rows, cols) = (matrix.shape.rows(), x.layout().cols());
    let threads = threads(matrix, cols);
    let tiling = Tiling::new(rows, cols, threads);
    let (down, len) = (rows.div_ceil(tiling.height), tiling.scratch_len::<T>());
    let tiles = down * cols.div_ceil(tiling.width);
    let (scratch, next) = (Shared(scratch[..threads * len].as_mut_ptr()), AtomicUsize::new(0));
    pool::run(threads, threads.min(tiles), &|task| {
        // SAFETY: the scratch was cut to a part for each task.
        let own = unsafe { std::slice::from_raw_parts_mut(scratch.at(task * len), len) };
        let (sums, widened) = own.split_at_mut(tiling.height * tiling.width);
        for tile in
            std::iter::repeat_with(|| next.fetch_add(1, Relaxed)).take_while(|&tile| tile < tiles)
        {
            let (row, col) = (tile % down * tiling.height, tile / down * tiling.width);
            let tile = Tile {
                rows: row..rows.min(row + tiling.height),
                cols: col..cols.min(col + tiling.width),
                pitch: tiling.width,
            };
            // SAFETY: the tile lies in Y and fits its scratch, and one task claims each.
            unsafe {
                tile.sum(matrix, x, sums, widened);
                on_simd!(matrix.cpu.level, simd => tile.store(simd, sums, &out));
            }
        }
    });
}

struct Tile {
    rows: Range<usize>,
    cols: Range<usize>,
    /// How far apart its rows of sums are.
    pitch: usize,
}

impl Tile {
    /// # Safety
    /// `x` fits the matrix, the tile lies in Y, and the two parts of scratch are those of its tiling.
    unsafe fn sum<T: Stored>(
        &self,
        matrix: &Dense<T>,
        x: DenseRef<'_, T>,
        sums: &mut [T::Accumulator],
        widened: &mut [T::Accumulator],
    ) {
        let (height, depth, width) = (self.rows.len(), matrix.shape.cols(), self.cols.len());
        if depth == 0 {
            return sums.fill(Zero::zero());
        }
        let (gemm, one) = (T::Accumulator::GEMM, T::Accumulator::one());
        let (sums, pitch) = (sums.as_mut_ptr(), self.pitch as isize);
        let (a_pitch, layout) = (matrix.pitch * LANES, x.layout());
        let a = matrix.values[self.rows.start * matrix.pitch..].as_ptr().cast::<T>();
        if is_own_accumulator::<T>() {
            let x = x.as_ptr().wrapping_add(self.cols.start * layout.col_stride()).cast();
            let (x_down, x_across) = (layout.row_stride() as isize, layout.col_stride() as isize);
            let (a, a_down, zero) = (a.cast(), a_pitch as isize, Zero::zero());
            // SAFETY: these are the tile's rows of A, columns of X and sums.
            return unsafe {
                gemm(
                    height, depth, width, one, a, a_down, 1, x, x_down, x_across, zero, sums,
                    pitch, 1,
                )
            };
        }
        let (wide_x, wide_a) = widened.split_at_mut(DEPTH * self.pitch);
        let (wide_x, wide_a, level) = (wide_x.as_mut_ptr(), wide_a.as_mut_ptr(), matrix.cpu.level);
        // SAFETY: the matrix has the tile's rows, and the scratch `DEPTH` columns of them and as many
        // rows of X.
        unsafe {
            let a = DenseRef::from_raw_parts(a, DenseLayout::row_major(height, a_pitch), x.space());
            for start in (0..depth).step_by(DEPTH) {
                let (steps, beta) =
                    (DEPTH.min(depth - start), if start > 0 { one } else { Zero::zero() });
                let columns = start..start + steps.next_multiple_of(LANES);
                widen(level, a, (0..height, columns), (wide_a, DEPTH));
                let columns = self.cols.start..self.cols.start + width.next_multiple_of(LANES);
                widen(level, x, (start..start + steps, columns), (wide_x, self.pitch));
                let a_down = DEPTH as isize;
                gemm(
                    height, steps, width, one, wide_a, a_down, 1, wide_x, pitch, 1, beta, sums,
                    pitch, 1,
                );
            }
        }
    }

    /// # Safety
    /// The tile lies in Y, and no other thread is storing it.
    #[inline(always)]
    unsafe fn store<T: Stored, S: Simd>(
        &self,
        simd: S,
        sums: &[T::Accumulator],
        out: &Output<'_, T>,
    ) {
        let sums = sums.as_chunks::<LANES>().0;
        for row in (0..self.rows.len()).step_by(LANES) {
            for col in (0..self.cols.len()).step_by(LANES) {
                let mut square = [zeros::<T::Accumulator, S>(simd); LANES];
                for (offset, line) in square.iter_mut().enumerate() {
                    let place = ((row + offset) * self.pitch + col) / LANES;
                    *line = Vector::<T, S>::load_array_ref(simd, &sums[place]);
                }
                let size = (LANES.min(self.rows.len() - row), LANES.min(self.cols.len() - col));
                let corner = (self.rows.start + row, self.cols.start + col);
                // SAFETY: `size` keeps within the tile, which our caller vouches for.
                unsafe { out.store_tile(simd, corner, size, square) };
            }
        }
    }
}
