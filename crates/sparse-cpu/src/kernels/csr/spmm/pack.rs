//! Copies part of a dense operand, at any strides, into rows of adjacent elements.

use std::ops::Range;

use tile_layout::DenseRef;

use crate::runtime::memory::Shared;
use crate::runtime::partition::{aligned_share, steps};
use crate::runtime::pool;
use crate::simd::{Isa, Lanes, Level, OCTET, Octet, Stored, on_octets, prefetch};

/// A panel's rows are short and far apart in X, which the hardware does not foresee.
const ROWS_AHEAD: usize = 16;
/// A transposition writes each row a vector at a time, so it keeps to as many rows as L1 holds.
const TRANSPOSED_ROWS: usize = 64;

/// Some columns of an operand, in place or packed. It is only read.
#[derive(Clone, Copy)]
pub(crate) struct Source<T> {
    pub first: Shared<T>,
    pub row_stride: usize,
    pub col_stride: usize,
}

impl<T: Stored> Source<T> {
    pub fn in_place(x: DenseRef<'_, T>) -> Self {
        let (row_stride, col_stride) = (x.layout().row_stride(), x.layout().col_stride());
        Self { first: Shared(x.as_ptr().cast_mut()), row_stride, col_stride }
    }

    /// Has this many threads pack `cols` together.
    ///
    /// # Safety
    /// As for [`pack`], of all rows.
    pub unsafe fn packed_by(
        level: Level,
        threads: usize,
        x: DenseRef<'_, T>,
        cols: Range<usize>,
        (to, pitch): (Shared<T>, usize),
    ) -> Self {
        pool::run(threads, threads, &|task| {
            let rows = aligned_share(x.layout().rows(), 2 * OCTET, threads, task);
            // SAFETY: our caller vouches for both sides, and tasks have disjoint rows.
            unsafe { pack(level, x, (rows, cols.clone()), (to.at(0), pitch)) };
        });
        Self { first: to, row_stride: pitch, col_stride: 1 }
    }

    #[inline(always)]
    pub fn row(self, row: u32) -> *const T {
        self.first.at((row as usize).wrapping_mul(self.row_stride))
    }
}

/// The distance between packed rows of this width.
pub(crate) fn pitch(width: usize) -> usize {
    if width <= OCTET / 2 { OCTET / 2 } else { width.next_multiple_of(OCTET) }
}

/// Writes element `(row, cols.start + j)` of `x` to `to[row * pitch + j]`, for each of `rows`.
///
/// # Safety
/// `x` has those elements, and `pitch` is that of `cols.len()` or more columns. Those rows of `to`
/// are writable, and no other thread is using them.
#[inline(never)]
pub(crate) unsafe fn pack<T: Stored>(
    level: Level,
    x: DenseRef<'_, T>,
    (rows, cols): (Range<usize>, Range<usize>),
    (to, pitch): (*mut T, usize),
) {
    // SAFETY: our caller vouches for both sides.
    on_octets!(level, simd => unsafe { pack_with(simd, x, rows, cols, to, pitch) });
}

#[inline(always)]
unsafe fn pack_with<T: Stored, S: Isa>(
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
        if col_stride == 1 && width >= OCTET {
            for row in rows {
                let (from, later) = (source(row, 0), source(row + ROWS_AHEAD, 0));
                for vector in 0..width.div_ceil(OCTET) {
                    let col = (vector * OCTET).min(width - OCTET);
                    prefetch(later.wrapping_add(col));
                    *to.add(row * pitch + col).cast() = *from.add(col).cast::<[T; OCTET]>();
                }
            }
            return;
        }
        if row_stride == 1 {
            let whole = rows.start..rows.end - rows.len() % OCTET;
            rows.start = whole.end;
            for block in steps(whole, TRANSPOSED_ROWS) {
                for group in steps(0..width, OCTET) {
                    for row in block.clone().step_by(OCTET) {
                        let mut tile = Octet::<T, S>::repeat(Octet::<T, S>::zeros(simd));
                        for (offset, line) in tile.as_mut().iter_mut().enumerate() {
                            let from = source(row, (group.start + offset).min(width - 1));
                            prefetch(from.wrapping_add(TRANSPOSED_ROWS));
                            *line = T::load(simd, &*from.cast());
                        }
                        let tile = Octet::<T, S>::transpose(tile);
                        for (offset, &line) in tile.as_ref().iter().enumerate() {
                            let line = T::round(simd, line);
                            let place = to.add((row + offset) * pitch + group.start);
                            match pitch < OCTET {
                                true => *place.cast() = *line.as_ptr().cast::<[T; OCTET / 2]>(),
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
