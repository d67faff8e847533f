//! `2:4-wide`: a stretch of an output row in registers, gaining a row of X for each weight.
//!
//! Suits    more than 8 columns of X.
//! Blocking a task is some strips by one panel of columns. It copies a slice of the panel into L1,
//!          runs every strip past it, and keeps the sums in L2 until the last slice.
//! Numerics sums in column order, however the tasks fall. A dropped position is never read.

use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use fearless_simd::prelude::*;
use num_traits::Zero;
use tile_layout::DenseRef;

use super::input::{Lanes, as_blocks, pack_panel};
use super::packed::{QUADS, STRIP_ROWS, TILE_COLS, Tile, lane_of};
use super::shuffle::splat_each;
use super::{CACHE_LINE, Weights, is_double};
use crate::output::Output;
use crate::pool;
use crate::simd::{LANES, Stored, Vector, on_simd, prefetch, zeros};

/// Eight AVX2 registers of sums: enough to hide the latency of a multiply-add.
const PANEL_ROW_BYTES: usize = 256;
/// Leaves a quarter of a 32 KiB L1 to the weights and sums that stream through it.
const SLICE_BYTES: usize = 24 << 10;
/// Their sums take 192 KiB of L2.
const MAX_TASK_STRIPS: usize = 96;
/// With fewer, copying X would take over a tenth of a task.
const MIN_TASK_STRIPS: usize = 16;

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
    let threads = weights.threads(width);
    let queue = Queue::new(weights.packed.strips(), width.div_ceil(panel_width::<T>()), threads);
    let seats = Mutex::new(scratch.chunks_exact_mut(seat_len(weights)));
    pool::run(threads, threads, &|_| {
        let seat = seats.lock().ok().and_then(|mut seats| seats.next());
        let seat = seat.expect("the scratch has a seat for each thread");
        while let Some((strips, panel)) = queue.claim() {
            let first = panel * panel_width::<T>();
            let cols = first..width.min(first + panel_width::<T>());
            let quarters = cols.len().div_ceil(panel_width::<T>() / 4);
            // A narrower panel takes more rows at once, to keep as many sums in flight.
            let run = match quarters {
                1 if const { is_double::<T>() } => Task::run::<1, 4>,
                2 if const { is_double::<T>() } => Task::run::<2, 2>,
                3 if const { is_double::<T>() } => Task::run::<3, 1>,
                _ if const { is_double::<T>() } => Task::run::<4, 1>,
                1 => Task::run::<2, 4>,
                2 => Task::run::<4, 2>,
                3 => Task::run::<6, 2>,
                _ => Task::run::<8, 1>,
            };
            // SAFETY: the queue hands out each strip of each panel once.
            unsafe { run(&Task { weights, x, output, strips, cols }, seat) };
        }
    });
}

/// Hands out tasks that shrink toward the end, so that threads of any speeds finish together.
///
/// It goes through all panels for one block of strips before the next, while those weights are cached.
struct Queue {
    /// Counts strips of panels.
    claimed: AtomicUsize,
    strips: usize,
    panels: usize,
    block_strips: usize,
    threads: usize,
}

impl Queue {
    fn new(strips: usize, panels: usize, threads: usize) -> Self {
        let block_strips = strips.div_ceil(strips.div_ceil(MAX_TASK_STRIPS));
        Self { claimed: AtomicUsize::new(0), strips, panels, block_strips, threads }
    }

    /// Some strips and a panel.
    fn claim(&self) -> Option<(Range<usize>, usize)> {
        let mut task = None;
        let _ = self.claimed.fetch_update(Relaxed, Relaxed, |claimed| {
            task = self.task_after(claimed);
            task.as_ref().map(|(strips, _)| claimed + strips.len())
        });
        task
    }

    fn task_after(&self, claimed: usize) -> Option<(Range<usize>, usize)> {
        let total = self.strips * self.panels;
        if claimed == total {
            return None;
        }
        let block_start = claimed / (self.block_strips * self.panels) * self.block_strips;
        let block_len = self.block_strips.min(self.strips - block_start);
        let within = claimed - block_start * self.panels;
        let (panel, first) = (within / block_len, block_start + within % block_len);
        let least = MIN_TASK_STRIPS.min(total.div_ceil(self.threads));
        let share = (total - claimed).div_ceil(self.threads).max(least);
        Some((first..(first + share).min(block_start + block_len), panel))
    }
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
    /// Works on `V` vectors of `R` rows at a time.
    ///
    /// # Safety
    /// The output has these strips and columns, and no other task has both.
    unsafe fn run<const V: usize, const R: usize>(&self, seat: &mut [T::Accumulator]) {
        let (level, packed) = (self.weights.level, &self.weights.packed);
        let slice_tiles = SLICE_BYTES / size_of::<[[Lanes<T>; V]; TILE_COLS]>();
        let (slice, sums) = seat.split_at_mut(slice_tiles * TILE_COLS * V * LANES);
        let slice: &mut [[[Lanes<T>; V]; TILE_COLS]] = as_blocks(slice);
        let sums = &mut sums[..self.strips.len() * STRIP_ROWS * V * LANES];
        sums.fill(Zero::zero());
        let sums: &mut [StripSums<T, V>] = as_blocks(sums);

        for first in (0..packed.strip_len()).step_by(slice_tiles) {
            let slice = &mut slice[..slice_tiles.min(packed.strip_len() - first)];
            let corner = (first * TILE_COLS, self.cols.start);
            on_simd!(level, simd => pack_panel(simd, self.x, corner, slice.as_flattened_mut()));
            on_simd!(level, simd => {
                for (strip, sums) in self.strips.clone().zip(sums.iter_mut()) {
                    let tiles = &packed.strip(strip)[first..];
                    add_slice::<T, _, V, R>(simd, tiles, packed.strip_len(), slice, sums);
                }
            });
        }
        // SAFETY: our caller vouches for the task.
        unsafe { self.store(sums.as_flattened().as_flattened(), V) };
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

/// A loop over `0..$count`, at most 4, that is unrolled in optimised builds for vectors of 256 bits.
/// Those gain up to a quarter. Elsewhere it would add little but minutes of compiling.
macro_rules! unrolled {
    ($simd:ident, $index:ident < $count:expr, $body:block) => {
        if const { size_of::<$simd::f32s>() < 32 || cfg!(debug_assertions) } {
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
fn add_slice<T: Stored, S: Simd, const V: usize, const R: usize>(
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
        for (tile, x) in tiles.iter().zip(slice) {
            let share = size_of::<Tile<T>>() / STRIP_ROWS;
            let next = std::ptr::from_ref(tile).wrapping_add(strip_len);
            for line in 0..(R * share).div_ceil(CACHE_LINE) {
                prefetch(next.wrapping_byte_add(first_row * share + line * CACHE_LINE));
            }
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
        let x = kept_row(x, tile.positions[lane_of(row)], quad * 4 + slot);
        for (sum, x) in sums.iter_mut().zip(x) {
            *sum = value.mul_add(Vector::<T, S>::load_array_ref(simd, x), *sum);
        }
    }
}

/// The row of X that a tile's value `slot` multiplies, given its row's `positions`.
///
/// It takes a rotate, a mask and an add. Left alone, the compiler spends more, and then indexes every
/// multiply-add's address.
#[inline(always)]
fn kept_row<Row>(x: &[Row; TILE_COLS], positions: u32, slot: usize) -> &Row {
    let shift = size_of::<Row>().trailing_zeros();
    let rotated = positions.rotate_right((2 * slot as u32).wrapping_sub(shift));
    let offset = (hide(rotated as usize) & 3 << shift) * (size_of::<Row>() >> shift);
    let first = x.as_ptr().map_addr(|address| hide(address + offset));
    // SAFETY: `offset` is at most three rows, and each group of the tile has four.
    unsafe { &*first.add(slot / 2 * 4 % TILE_COLS) }
}

/// Stops the compiler from merging the arithmetic before and after.
#[inline(always)]
fn hide(#[allow(unused_mut)] mut value: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: there is no instruction.
    unsafe {
        std::arch::asm!("/* {} */", inout(reg) value, options(pure, nomem, nostack, preserves_flags));
    }
    value
}
