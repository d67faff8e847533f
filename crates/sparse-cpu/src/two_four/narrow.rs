//! `2:4-narrow`: a strip's eight rows in the lanes, each picking its element of X by a permute.
//!
//! Suits    up to 8 columns of X (4 in `f64`), for which it streams the weights once.
//! Numerics sums in column order. A dropped position is never picked.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fearless_simd::prelude::*;
use tile_layout::DenseRef;

use super::packed::{Packed, QUADS, STRIP_ROWS, TILE_COLS, Tile, lane_of};
use super::shuffle::{Positions, across_rows};
use super::{Weights, is_double};
use crate::memory::CACHE_LINE;
use crate::output::Output;
use crate::pool;
use crate::simd::{LANES, Stored, on_simd, prefetch, zeros};
use crate::widen::{Lanes, widen};

/// Tasks beyond one a thread let a fast thread help a slow one, but each restarts its streams.
const MIN_TASK_TILES: usize = 2048;
const MAX_TASKS_PER_THREAD: usize = 8;
/// How far to read ahead, over all of a thread's streams.
const PREFETCH_BYTES: usize = 3 << 10;

/// What one tile of weights meets of one column of X.
type Run<T> = [Lanes<T>; TILE_COLS / LANES];

/// As many columns as have a register each for their sums.
const fn pass_width<T: Stored>() -> usize {
    if is_double::<T>() { 4 } else { 8 }
}

pub(super) fn scratch_len<T: Stored>(weights: &Weights<T>, width: usize) -> usize {
    weights.packed.strip_len() * TILE_COLS * width.min(pass_width::<T>()).next_power_of_two()
}

/// # Safety
/// X and the output fit the matrix.
pub(super) unsafe fn multiply<T: Stored>(
    weights: &Weights<T>,
    x: DenseRef<'_, T>,
    output: Output<'_, T>,
    scratch: &mut [T::Accumulator],
) {
    let width = x.layout().cols();
    for first in (0..width).step_by(pass_width::<T>()) {
        let cols = first..width.min(first + pass_width::<T>());
        // Several strips at once hide the latency of their sums, and draw more from memory.
        let pass = match cols.len() {
            1 if const { is_double::<T>() } => pass::<T, 1, 2>,
            2 if const { is_double::<T>() } => pass::<T, 2, 2>,
            _ if const { is_double::<T>() } => pass::<T, 4, 1>,
            1 => pass::<T, 1, 4>,
            2 => pass::<T, 2, 3>,
            3 | 4 => pass::<T, 4, 2>,
            5 | 6 => pass::<T, 6, 1>,
            _ => pass::<T, 8, 1>,
        };
        // SAFETY: these are columns of the output, which our caller vouches for.
        unsafe { pass(weights, x, output, cols, scratch) };
    }
}

/// Computes up to `N` columns, `R` strips at a time.
///
/// # Safety
/// The output has the matrix's rows and these columns.
unsafe fn pass<T: Stored, const N: usize, const R: usize>(
    weights: &Weights<T>,
    x: DenseRef<'_, T>,
    output: Output<'_, T>,
    cols: Range<usize>,
    scratch: &mut [T::Accumulator],
) {
    let (packed, level) = (&weights.packed, weights.level);
    // With rows `K`, the copy of X is `[K32 | N K]`, which for one column is just that column.
    let vectors = packed.strip_len() * TILE_COLS / LANES;
    let lanes = &mut scratch.as_chunks_mut().0[..vectors * N];
    let stretch = if N == 1 { vectors.max(1) } else { TILE_COLS / LANES };
    for (to, row) in lanes.chunks_mut(stretch * N).zip((0..).step_by(stretch * LANES)) {
        widen(level, x.transposed(), (cols.start, row), stretch, to);
    }
    let runs = lanes.as_chunks().0.as_chunks().0;

    let threads = weights.threads(N);
    let tasks_each = packed.tiles().len() / threads / MIN_TASK_TILES;
    let rounds = packed.strips().div_ceil(R);
    let tasks = rounds.min(threads * tasks_each.clamp(1, MAX_TASKS_PER_THREAD));
    pool::run(threads, tasks, &|task| {
        // Each of the R streams runs through consecutive strips.
        let (first_round, end_round) = (rounds * task / tasks, rounds * (task + 1) / tasks);
        let stream_len = end_round - first_round;
        for step in 0..stream_len {
            let strips = std::array::from_fn(|stream| first_round * R + stream * stream_len + step);
            let sums =
                on_simd!(level, simd => sum_strips::<T, _, N, R>(simd, packed, strips, runs));
            for (&strip, sums) in strips.iter().zip(&sums) {
                if strip < packed.strips() {
                    // SAFETY: the strip was just checked, the rounds give it to no other task or
                    // step, and our caller vouches for the columns.
                    unsafe { store(weights, &output, strip, cols.clone(), sums) };
                }
            }
        }
    });
}

/// Strips past the end repeat the last.
#[inline(always)]
fn sum_strips<T: Stored, S: Simd, const N: usize, const R: usize>(
    simd: S,
    packed: &Packed<T>,
    strips: [usize; R],
    runs: &[[Run<T>; N]],
) -> [[Lanes<T>; N]; R] {
    let mut streams: [&[Tile<T>]; R] = [&[]; R];
    for (tiles, strip) in streams.iter_mut().zip(strips) {
        *tiles = &packed.strip(strip.min(packed.strips() - 1))[..runs.len()];
    }
    let mut sums = [[zeros::<T::Accumulator, S>(simd); N]; R];
    for (index, runs) in runs.iter().enumerate() {
        let mut positions = [Positions::new(simd, &[0; STRIP_ROWS]); R];
        for (positions, tiles) in positions.iter_mut().zip(&streams) {
            *positions = Positions::new(simd, &tiles[index].positions);
        }
        for quad in 0..QUADS {
            for stream in 0..R {
                let tile = &streams[stream][index];
                let ahead = (&raw const tile.quads[quad]).wrapping_byte_add(PREFETCH_BYTES / R);
                for offset in (0..size_of_val(&tile.quads[quad])).step_by(CACHE_LINE) {
                    prefetch(ahead.wrapping_byte_add(offset));
                }
                let values = across_rows(simd, &tile.quads[quad]);
                for (slot, value) in values.into_iter().enumerate() {
                    for (sum, run) in sums[stream].iter_mut().zip(runs) {
                        let group = &run[quad].as_chunks().0[slot / 2];
                        let x = positions[stream].pick(simd, group, slot % 2 == 1);
                        *sum = value.mul_add(x, *sum);
                    }
                    positions[stream] = positions[stream].rest();
                    // Or the compiler loads ahead, holds X for later, and spills the sums.
                    if N > 2 || slot == 3 {
                        compiler_fence(SeqCst);
                    }
                }
            }
        }
    }
    let mut stored = [[Lanes::<T>::default(); N]; R];
    for (lanes, sum) in stored.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *lanes = sum.to_array();
    }
    stored
}

/// # Safety
/// The output has this strip and these columns, and no other thread is storing them.
#[inline(never)]
unsafe fn store<T: Stored>(
    weights: &Weights<T>,
    output: &Output<'_, T>,
    strip: usize,
    cols: Range<usize>,
    sums: &[Lanes<T>],
) {
    let rows = weights.packed.rows_in(strip);
    on_simd!(weights.level, simd => for (col, sums) in cols.zip(sums) {
        let in_order = SimdBase::from_fn(simd, |row| sums[lane_of::<T>(row)]);
        // SAFETY: our caller vouches for these elements.
        unsafe { output.store_along_column(simd, (strip * STRIP_ROWS, col), rows, in_order) };
    });
}
