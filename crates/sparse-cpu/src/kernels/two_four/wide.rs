//! `2:4-wide`: a stretch of an output row in registers, gaining a row of X for each weight.
//!
//! Suits    more than 8 columns of X (4 in `f64`).
//! Blocking a task is some strips by one panel of columns. It copies a slice of the panel into L1,
//!          runs every strip past it, and keeps the sums in L2 until the last slice.
//! Numerics sums in column order on any threads. A dropped position is never multiplied.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::Dtype;
use sparse_format::backend::AnyDense;

use super::geometry::{PANEL_ROW_BYTES, QUADS, STRIP_ROWS, TILE_COLS};
use super::pack::{Packed, Tile};
use super::queue::{self, MAX_TASK_STRIPS};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::CACHE_LINE;
use crate::runtime::widen::widen;
use crate::simd::{
    Array, Isa, Lanes, Stored, Vector, hide, lane_of, prefetch, prefetch_far, unrolled, with_isa,
};

/// Leaves a quarter of a 32 KiB L1 to the weights and sums that stream through it.
const SLICE_BYTES: usize = 24 << 10;

const fn panel_width<T: Stored>() -> usize {
    PANEL_ROW_BYTES / size_of::<T::Accumulator>()
}

/// Whether a quarter of a panel is one vector, rather than two.
const fn fills_quarter<T: Stored, S: Isa>() -> bool {
    size_of::<Array<T, S>>() == PANEL_ROW_BYTES / 4
}

/// One thread's slice of X, and then its sums.
fn workspace_len<T: Stored>(packed: &Packed<T>) -> usize {
    let rows = packed.strips().min(MAX_TASK_STRIPS) * STRIP_ROWS;
    (SLICE_BYTES + rows * PANEL_ROW_BYTES) / size_of::<T::Accumulator>()
}

pub(super) fn scratch_len<T: Stored>(packed: &Packed<T>, width: usize) -> usize {
    packed.threads(width) * workspace_len(packed)
}

/// # Safety
/// X and the output fit the matrix, and the output is not empty.
pub(super) unsafe fn multiply<T: Stored>(
    packed: &Packed<T>,
    x: AnyDense<'_>,
    output: Output<'_>,
    scratch: &mut [T::Accumulator],
) {
    let width = x.layout().cols();
    let workspaces = scratch[..scratch_len(packed, width)].chunks_exact_mut(workspace_len(packed));
    queue::run(packed.strips(), (width, panel_width::<T>()), workspaces, |own, strips, cols| {
        let task = Task { packed, x, output, strips, cols };
        // SAFETY: our caller checked the output, and the queue hands out each part of it once.
        with_isa!(packed.cpu.level, simd => unsafe { task.run(simd, own) });
    });
}

struct Task<'a, T: Stored> {
    packed: &'a Packed<T>,
    x: AnyDense<'a>,
    output: Output<'a>,
    strips: Range<usize>,
    cols: Range<usize>,
}

impl<T: Stored> Task<'_, T> {
    /// # Safety
    /// The output has these strips and columns, and no other task has both.
    unsafe fn run<S: Isa>(&self, simd: S, workspace: &mut [T::Accumulator]) {
        let quarters = self.cols.len().div_ceil(panel_width::<T>() / 4);
        let pitch = quarters * panel_width::<T>() / 4;
        // A narrower panel takes more rows at once, to keep as many sums in flight.
        let add_slice = match quarters {
            1 if const { fills_quarter::<T, S>() } => Self::add_slice::<S, 1, 4>,
            2 if const { fills_quarter::<T, S>() } => Self::add_slice::<S, 2, 4>,
            3 if const { fills_quarter::<T, S>() } => Self::add_slice::<S, 3, 2>,
            _ if const { fills_quarter::<T, S>() } => Self::add_slice::<S, 4, 2>,
            1 => Self::add_slice::<S, 2, 4>,
            2 => Self::add_slice::<S, 4, 2>,
            3 => Self::add_slice::<S, 6, 2>,
            _ => Self::add_slice::<S, 8, 1>,
        };
        let (tile_len, strip_len) = (TILE_COLS * pitch, self.packed.strip_len());
        let slice_tiles = SLICE_BYTES / size_of::<T::Accumulator>() / tile_len;
        let (slice, sums) = workspace.split_at_mut(slice_tiles * tile_len);
        let sums = &mut sums[..self.strips.len() * STRIP_ROWS * pitch];
        sums.fill(Zero::zero());
        for first in (0..strip_len).step_by(slice_tiles) {
            let slice = &mut slice[..slice_tiles.min(strip_len - first) * tile_len];
            let corner = (first * TILE_COLS, self.cols.start);
            widen(self.packed.cpu.level, self.x, corner, pitch, slice);
            add_slice(
                self,
                simd,
                first,
                bytemuck::cast_slice(slice),
                bytemuck::cast_slice_mut(sums),
            );
        }
        let part = (self.packed.rows(self.strips.clone()), self.cols.clone());
        // SAFETY: our caller vouches for the task, and `pitch` is whole vectors.
        unsafe { self.output.store_rows(self.packed.cpu.level, part, (sums.as_ptr(), pitch)) };
    }

    /// Runs every strip past a slice of X, on `V` vectors of `R` rows at a time.
    fn add_slice<S: Isa, const V: usize, const R: usize>(
        &self,
        simd: S,
        first_tile: usize,
        slice: &[Array<T, S>],
        sums: &mut [Array<T, S>],
    ) {
        let (packed, slice) = (self.packed, slice.as_chunks().0.as_chunks().0);
        let sums = sums.as_chunks_mut().0.as_chunks_mut().0;
        let (tiles, strip_len) = (packed.tiles(), packed.strip_len());
        let mut later_rows = (first_tile + slice.len()) * TILE_COLS..;
        let asked = if self.x.layout().col_stride() == 1 { slice.len() * TILE_COLS } else { 0 };
        let rows_each = asked.div_ceil(self.strips.len());
        simd.vectorize(
            #[inline(always)]
            || {
                for (strip, sums) in self.strips.clone().zip(sums) {
                    later_rows.by_ref().take(rows_each).for_each(|row| self.prefetch_x(row));
                    let tiles = &tiles[strip * strip_len + first_tile..][..slice.len()];
                    add_strip::<T, _, V, R>(simd, tiles, strip_len, slice, sums);
                }
            },
        );
    }

    /// Asks for a row of the next slice, which a row-major X would otherwise give a miss at a time.
    #[inline(always)]
    fn prefetch_x(&self, row: usize) {
        let size = self.x.dtype().size();
        let first = self
            .x
            .as_ptr()
            .wrapping_add(row.wrapping_mul(self.x.layout().row_stride()).wrapping_mul(size));
        for offset in (self.cols.start * size..self.cols.end * size).step_by(CACHE_LINE) {
            prefetch_far(first.wrapping_add(offset));
        }
        prefetch_far(first.wrapping_add(self.cols.end * size - 1));
    }
}

/// Unrolling gains up to a quarter with vectors of 256 bits or more.
const fn is_unrolled<T: Stored, S: Isa>() -> bool {
    S::REGISTER_BYTES >= 32 && !matches!(T::DTYPE, Dtype::E4m3)
}

/// Adds the product of a strip's tiles and a slice of X, and prefetches the next strip's tiles.
#[inline(always)]
fn add_strip<T: Stored, S: Isa, const V: usize, const R: usize>(
    simd: S,
    tiles: &[Tile<T>],
    strip_len: usize,
    slice: &[[[Array<T, S>; V]; TILE_COLS]],
    sums: &mut [[Array<T, S>; V]; STRIP_ROWS],
) {
    for (pass, stored) in sums.as_chunks_mut::<R>().0.iter_mut().enumerate() {
        let first_row = pass * R % STRIP_ROWS;
        let mut sums = [[Vector::<T, S>::zeros(simd); V]; R];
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
            unrolled!(is_unrolled::<T, S>(), quad < QUADS, {
                unrolled!(is_unrolled::<T, S>(), offset < R, {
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
fn add_quad<T: Stored, S: Isa, const V: usize>(
    simd: S,
    tile: &Tile<T>,
    row: usize,
    quad: usize,
    x: &[[Array<T, S>; V]; TILE_COLS],
    sums: &mut [Vector<T, S>; V],
) {
    for (slot, value) in simd.splat_each(&tile.quads[quad][row]).into_iter().enumerate() {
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
