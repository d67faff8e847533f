//! `2:4-narrow`: a strip's eight rows in the lanes, each picking its element of X by a permute.
//!
//! Suits    up to 8 columns of X (4 in `f64`), for which it streams the weights once.
//! Numerics sums in column order. A dropped position is never picked.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fearless_simd::prelude::*;
use sparse_format::backend::AnyDense;

use super::geometry::{QUADS, STRIP_ROWS, TILE_COLS, pass_columns};
use super::pack::{Packed, Tile};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::CACHE_LINE;
use crate::runtime::partition::steps;
use crate::runtime::pool;
use crate::runtime::widen::widen;
use crate::simd::{Isa, Lanes, MAX_LANES, Octet, Stored, lane_of, on_octets, prefetch};

/// Tasks beyond one a thread let a fast thread help a slow one, but each restarts its streams.
const MIN_TASK_TILES: usize = 2048;
const MAX_TASKS_PER_THREAD: usize = 8;
/// How far to read ahead, over all of a thread's streams.
const PREFETCH_BYTES: usize = 3 << 10;

/// What one tile of weights meets of one column of X.
type Run<T> = [<T as sparse_format::Element>::Accumulator; TILE_COLS];

/// Whether eight sums take two AVX2 registers, so that half as many vectors fit.
const fn is_double<T: Stored>() -> bool {
    size_of::<T::Accumulator>() == size_of::<f64>()
}

pub(super) fn scratch_len<T: Stored>(packed: &Packed<T>, width: usize) -> usize {
    packed.strip_len() * TILE_COLS * width.min(pass_columns(is_double::<T>())).next_power_of_two()
}

/// # Safety
/// X and the output fit the matrix.
pub(super) unsafe fn multiply<T: Stored>(
    packed: &Packed<T>,
    x: AnyDense<'_>,
    output: Output<'_>,
    scratch: &mut [T::Accumulator],
) {
    for cols in steps(0..x.layout().cols(), pass_columns(is_double::<T>())) {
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
        unsafe { pass(packed, x, output, cols, scratch) };
    }
}

/// Computes up to `N` columns, `R` strips at a time.
///
/// # Safety
/// The output has the matrix's rows and these columns.
unsafe fn pass<T: Stored, const N: usize, const R: usize>(
    packed: &Packed<T>,
    x: AnyDense<'_>,
    output: Output<'_>,
    cols: Range<usize>,
    scratch: &mut [T::Accumulator],
) {
    let level = packed.cpu.level;
    // With rows `K`, the copy of X is `[K32 | N K]`, which for one column is just that column.
    let depth = packed.strip_len() * TILE_COLS;
    let (copy, stretch) =
        (&mut scratch[..depth * N], if N == 1 { depth.max(1) } else { TILE_COLS });
    for (to, row) in copy.chunks_mut(stretch * N).zip((0..).step_by(stretch)) {
        widen(level, x.transposed(), (cols.start, row), stretch, to);
    }
    let runs = copy.as_chunks().0.as_chunks().0;

    let threads = packed.threads(N);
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
                on_octets!(level, simd => sum_strips::<T, _, N, R>(simd, packed, strips, runs));
            for (&strip, sums) in strips.iter().zip(&sums) {
                if strip < packed.strips() {
                    // SAFETY: the strip was just checked, the rounds give it to no other task or
                    // step, and our caller vouches for the columns.
                    unsafe { store(packed, &output, strip, cols.clone(), sums) };
                }
            }
        }
    });
}

/// Strips past the end repeat the last.
#[inline(always)]
fn sum_strips<T: Stored, S: Isa, const N: usize, const R: usize>(
    simd: S,
    packed: &Packed<T>,
    strips: [usize; R],
    runs: &[[Run<T>; N]],
) -> [[[T::Accumulator; STRIP_ROWS]; N]; R] {
    let mut streams: [&[Tile<T>]; R] = [&[]; R];
    for (tiles, strip) in streams.iter_mut().zip(strips) {
        *tiles = &packed.strip(strip.min(packed.strips() - 1))[..runs.len()];
    }
    let mut sums = [[Octet::<T, S>::zeros(simd); N]; R];
    for (index, runs) in runs.iter().enumerate() {
        // The positions that the rows have yet to use, with the next in each lane's lowest two bits.
        let mut positions = [Octet::<T, S>::zeros(simd); R];
        for (positions, tiles) in positions.iter_mut().zip(&streams) {
            let mut lanes = [T::Accumulator::default(); STRIP_ROWS];
            for (lane, &word) in lanes.iter_mut().zip(&tiles[index].positions) {
                bytemuck::cast_slice_mut(std::slice::from_mut(lane)).fill(word);
            }
            *positions = SimdBase::load_array(simd, lanes);
        }
        for quad in 0..QUADS {
            for stream in 0..R {
                let tile = &streams[stream][index];
                let ahead = (&raw const tile.quads[quad]).wrapping_byte_add(PREFETCH_BYTES / R);
                for offset in (0..size_of_val(&tile.quads[quad])).step_by(CACHE_LINE) {
                    prefetch(ahead.wrapping_byte_add(offset));
                }
                let values = simd.across_rows(&tile.quads[quad]);
                for (slot, value) in values.into_iter().enumerate() {
                    for (sum, run) in sums[stream].iter_mut().zip(runs) {
                        let group = &run.as_chunks().0[2 * quad + slot / 2];
                        let x =
                            simd.pick::<T::Accumulator>(group, positions[stream], slot % 2 == 1);
                        *sum = value.mul_add(x, *sum);
                    }
                    positions[stream] = SimdFloat::from_bits(positions[stream].to_bits() >> 2);
                    // Or the compiler loads ahead, holds X for later, and spills the sums.
                    if N > 2 || slot == 3 {
                        compiler_fence(SeqCst);
                    }
                }
            }
        }
    }
    let mut stored = [[[T::Accumulator::default(); STRIP_ROWS]; N]; R];
    for (lanes, sum) in stored.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *lanes = sum.to_array();
    }
    stored
}

/// # Safety
/// The output has this strip and these columns, and no other thread is storing them.
#[inline(never)]
unsafe fn store<T: Stored>(
    packed: &Packed<T>,
    output: &Output<'_>,
    strip: usize,
    cols: Range<usize>,
    sums: &[[T::Accumulator; STRIP_ROWS]],
) {
    let mut in_order = [[T::Accumulator::default(); MAX_LANES]; pass_columns(false)];
    for (to, from) in in_order.iter_mut().zip(sums) {
        (0..STRIP_ROWS).for_each(|row| to[row] = from[lane_of::<T>(row)]);
    }
    let (part, sums) = ((packed.rows(strip..strip + 1), cols), in_order.as_flattened().as_ptr());
    // SAFETY: our caller vouches for these elements.
    unsafe { output.store_columns(packed.cpu.level, part, (sums, MAX_LANES)) };
}
