//! `2:4-wide`: a stretch of an output row in registers, gaining a row of X for each weight.
//!
//! Suits    more than 8 columns of X (4 in `f64`).
//! Blocking a task is some strips by one panel of columns. It copies a slice of the panel into L1,
//!          runs every strip past it, and keeps the sums in L2 until the last slice.
//! Numerics sums in column order on any threads. A dropped position is never multiplied.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use tile_layout::DenseRef;

use super::packed::{QUADS, STRIP_ROWS, TILE_COLS, Tile, lane_of};
use super::queue::{self, MAX_TASK_STRIPS};
use super::shuffle::{hide, splat_each};
use super::{Weights, is_double};
use crate::memory::CACHE_LINE;
use crate::output::Output;
use crate::simd::{LANES, Stored, Vector, on_simd, prefetch, zeros};
use crate::widen::{Lanes, widen};

/// Eight AVX2 registers of sums: enough to hide the latency of a multiply-add.
const PANEL_ROW_BYTES: usize = 256;
/// Leaves a quarter of a 32 KiB L1 to the weights and sums that stream through it.
const SLICE_BYTES: usize = 24 << 10;

const fn panel_width<T: Stored>() -> usize {
    PANEL_ROW_BYTES / size_of::<T::Accumulator>()
}

/// One thread's slice of X, and then its sums.
fn seat_len<T: Stored>(weights: &Weights<T>) -> usize {
    let rows = weights.packed.strips().min(MAX_TASK_STRIPS) * STRIP_ROWS;
    (SLICE_BYTES + rows * PANEL_ROW_BYTES) / size_of::<T::Accumulator>()
}

pub(super) fn scratch_len<T: Stored>(weights: &Weights<T>, width: usize) -> usize {
    weights.threads(width) * seat_len(weights)
}

/// # Safety
/// X and the output fit the matrix, and the output is not empty.
pub(super) unsafe fn multiply<T: Stored>(
    weights: &Weights<T>,
    x: DenseRef<'_, T>,
    output: Output<'_, T>,
    scratch: &mut [T::Accumulator],
) {
    let width = x.layout().cols();
    let seats = scratch[..scratch_len(weights, width)].chunks_exact_mut(seat_len(weights));
    let panels = width.div_ceil(panel_width::<T>());
    queue::run(weights.packed.strips(), panels, seats, |seat, strips, panel| {
        let first = panel * panel_width::<T>();
        let cols = first..width.min(first + panel_width::<T>());
        // SAFETY: our caller checked the output, and the queue hands out each part of it once.
        unsafe { Task { weights, x, output, strips, cols }.run(seat.as_chunks_mut().0) };
    });
}

struct Task<'a, T: Stored> {
    weights: &'a Weights<T>,
    x: DenseRef<'a, T>,
    output: Output<'a, T>,
    strips: Range<usize>,
    cols: Range<usize>,
}

/// The sums of one strip, for a panel of `V` vectors.
type StripSums<T, const V: usize> = [[Lanes<T>; V]; STRIP_ROWS];

impl<T: Stored> Task<'_, T> {
    /// # Safety
    /// The output has these strips and columns, and no other task has both.
    unsafe fn run(&self, seat: &mut [Lanes<T>]) {
        let quarters = self.cols.len().div_ceil(panel_width::<T>() / 4);
        let vectors = quarters * panel_width::<T>() / 4 / LANES;
        // A narrower panel takes more rows at once, to keep as many sums in flight.
        let add_slice = match vectors {
            1 if const { is_double::<T>() } => Self::add_slice::<1, 4>,
            2 if const { is_double::<T>() } => Self::add_slice::<2, 2>,
            3 if const { is_double::<T>() } => Self::add_slice::<3, 2>,
            _ if const { is_double::<T>() } => Self::add_slice::<4, 1>,
            2 => Self::add_slice::<2, 4>,
            4 => Self::add_slice::<4, 2>,
            6 => Self::add_slice::<6, 2>,
            _ => Self::add_slice::<8, 1>,
        };
        let (tile_len, strip_len) = (TILE_COLS * vectors, self.weights.packed.strip_len());
        let slice_tiles = SLICE_BYTES / size_of::<Lanes<T>>() / tile_len;
        let (slice, sums) = seat.split_at_mut(slice_tiles * tile_len);
        let sums = &mut sums[..self.strips.len() * STRIP_ROWS * vectors];
        sums.as_flattened_mut().fill(Zero::zero());
        for first in (0..strip_len).step_by(slice_tiles) {
            let slice = &mut slice[..slice_tiles.min(strip_len - first) * tile_len];
            let corner = (first * TILE_COLS, self.cols.start);
            widen(self.weights.level, self.x, corner, vectors, slice);
            add_slice(self, first, slice, sums);
        }
        // SAFETY: our caller vouches for the task.
        unsafe { self.store(sums, vectors) };
    }

    /// Runs every strip past a slice of X, on `V` vectors of `R` rows at a time.
    fn add_slice<const V: usize, const R: usize>(
        &self,
        first_tile: usize,
        slice: &[Lanes<T>],
        sums: &mut [Lanes<T>],
    ) {
        let (packed, slice) = (&self.weights.packed, slice.as_chunks().0.as_chunks().0);
        let sums = sums.as_chunks_mut().0.as_chunks_mut().0;
        let (tiles, strip_len) = (packed.tiles(), packed.strip_len());
        let mut later_rows = (first_tile + slice.len()) * TILE_COLS..;
        let asked = if self.x.layout().col_stride() == 1 { slice.len() * TILE_COLS } else { 0 };
        let rows_each = asked.div_ceil(self.strips.len());
        on_simd!(self.weights.level, simd => for (strip, sums) in self.strips.clone().zip(sums) {
            later_rows.by_ref().take(rows_each).for_each(|row| self.prefetch_x(row));
            let tiles = &tiles[strip * strip_len + first_tile..][..slice.len()];
            add_strip::<T, _, V, R>(simd, tiles, strip_len, slice, sums);
        });
    }

    /// Asks for a row of the next slice, which a row-major X would otherwise give a miss at a time.
    #[inline(always)]
    fn prefetch_x(&self, row: usize) {
        let first = self.x.as_ptr().wrapping_add(row.wrapping_mul(self.x.layout().row_stride()));
        for col in self.cols.clone().step_by(CACHE_LINE / size_of::<T>()) {
            prefetch_far(first.wrapping_add(col));
        }
        prefetch_far(first.wrapping_add(self.cols.end - 1));
    }

    /// Takes `vectors` of sums for each row.
    ///
    /// # Safety
    /// As for `run`.
    unsafe fn store(&self, sums: &[Lanes<T>], vectors: usize) {
        let (strips, used) = (self.strips.len(), self.cols.len().div_ceil(LANES));
        let goes_down = self.output.layout().row_stride() == 1;
        let (outer, inner) = if goes_down { (used, strips) } else { (strips, used) };
        on_simd!(self.weights.level, simd => for slow in 0..outer {
            for fast in 0..inner {
                let (strip, vector) = if goes_down { (fast, slow) } else { (slow, fast) };
                let mut tile = [zeros::<T::Accumulator, _>(simd); STRIP_ROWS];
                for (offset, row) in tile.iter_mut().enumerate() {
                    let lanes = &sums[(strip * STRIP_ROWS + offset) * vectors + vector];
                    *row = SimdBase::load_array_ref(simd, lanes);
                }
                let (strip, col) = (self.strips.start + strip, self.cols.start + vector * LANES);
                let extents = (self.weights.packed.rows_in(strip), LANES.min(self.cols.end - col));
                // SAFETY: these elements are within the task, which our caller vouches for.
                unsafe { self.output.store_tile(simd, (strip * STRIP_ROWS, col), extents, tile) };
            }
        });
    }
}

/// Like `prefetch`, but leaves L1 to the slice.
#[inline(always)]
fn prefetch_far<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// A loop over `0..$count`, at most 4, that is unrolled in optimised builds for vectors of 256 bits.
/// Those gain up to a quarter. Elsewhere it would add little but minutes of compiling.
macro_rules! unrolled {
    ($simd:ident, $index:ident < $count:expr, $body:block) => {
        if const { size_of::<$simd::f32s>() < 32 || cfg!(debug_assertions) } {
            #[allow(clippy::needless_range_loop)]
            for $index in 0..$count $body
        } else {
            const { assert!($count <= 4) };
            unrolled!([0 1 2 3] $index < $count, $body);
        }
    };
    ([$($value:literal)*] $index:ident < $count:expr, $body:block) => {
        $(if const { $value < $count } {
            let $index: usize = std::convert::identity($value);
            $body
        })*
    };
}

/// Adds the product of a strip's tiles and a slice of X, and prefetches the next strip's tiles.
#[inline(always)]
fn add_strip<T: Stored, S: Simd, const V: usize, const R: usize>(
    simd: S,
    tiles: &[Tile<T>],
    strip_len: usize,
    slice: &[[[Lanes<T>; V]; TILE_COLS]],
    sums: &mut StripSums<T, V>,
) {
    for (pass, stored) in sums.as_chunks_mut::<R>().0.iter_mut().enumerate() {
        let first_row = pass * R % STRIP_ROWS;
        let mut sums = [[zeros::<T::Accumulator, S>(simd); V]; R];
        for (sum, lanes) in sums.as_flattened_mut().iter_mut().zip(stored.as_flattened()) {
            *sum = Vector::<T, S>::load_array_ref(simd, lanes);
        }
        // The passes ask for the next strip's tiles in the order that they lie in.
        let share = R * size_of::<Tile<T>>() / STRIP_ROWS;
        let mut later =
            tiles.as_ptr().wrapping_add(strip_len).wrapping_byte_add(pass * tiles.len() * share);
        for (tile, x) in tiles.iter().zip(slice) {
            for line in 0..share.div_ceil(CACHE_LINE) {
                prefetch(later.wrapping_byte_add(line * CACHE_LINE));
            }
            later = later.wrapping_byte_add(share);
            unrolled!(S, quad < QUADS, {
                unrolled!(S, offset < R, {
                    add_quad::<T, S, V>(simd, tile, first_row + offset, quad, x, &mut sums[offset]);
                });
            });
        }
        for (sum, lanes) in sums.as_flattened().iter().zip(stored.as_flattened_mut()) {
            *lanes = sum.to_array();
        }
    }
}

#[inline(always)]
fn add_quad<T: Stored, S: Simd, const V: usize>(
    simd: S,
    tile: &Tile<T>,
    row: usize,
    quad: usize,
    x: &[[Lanes<T>; V]; TILE_COLS],
    sums: &mut [Vector<T, S>; V],
) {
    for (slot, value) in splat_each(simd, &tile.quads[quad][row]).into_iter().enumerate() {
        let x = kept_row(x, tile.positions[lane_of::<T>(row)], quad * 4 + slot);
        for (sum, x) in sums.iter_mut().zip(x) {
            *sum = value.mul_add(Vector::<T, S>::load_array_ref(simd, x), *sum);
        }
    }
}

/// The row of X that a tile's value `slot` multiplies, given its row's `positions`.
#[inline(always)]
fn kept_row<Row>(x: &[Row; TILE_COLS], positions: u32, slot: usize) -> &Row {
    // A rotate and a mask give the offset in bytes, where two shifts and a mask would give an index.
    let shift = size_of::<Row>().trailing_zeros();
    let rotated = hide(positions.rotate_right((2 * slot as u32).wrapping_sub(shift)));
    let offset = (rotated & 3 << shift) as usize * (size_of::<Row>() >> shift);
    let group: &[Row; 4] = &x.as_chunks().0[slot / 2];
    // SAFETY: the mask above makes `offset` the size of 0 to 3 rows.
    unsafe { &*group.as_ptr().byte_add(offset) }
}
