//! The narrow micro-kernel: a block's rows in the lanes, so that each value is loaded just once.
//!
//! Its panel is the whole of X, column-major.

use fearless_simd::prelude::*;

use super::geometry::MAX_NARROW_WIDTH;
use super::run::{ANY_SIZE, MicroKernel, Run};
use super::sheet::COLUMN_PITCH;
use crate::runtime::memory::CACHE_LINE;
use crate::simd::{Isa, Lanes, Level, OCTET, Octet, Stored, on_octets, prefetch};

/// The columns between two rounds of prefetches.
const STEP: usize = 4;
/// A tall block takes several strips, over a chunk that stays in the first-level cache.
const CHUNK_VALUES: usize = 2048;
/// From 512 to 4,096 bytes makes no difference.
const PREFETCH_BYTES: usize = 2048;
/// A run this long is read from several places at once, with no prefetches. Against one column that
/// draws 1.4 times as much from memory, but against four it draws less.
const STREAMED_BYTES: usize = 16 << 10;
const STREAMS: usize = 4;

pub(super) fn kernel<T: Stored, const B: usize>(width: usize) -> MicroKernel<T> {
    match width {
        1 => multiply::<T, B, 1>,
        2 => multiply::<T, B, 2>,
        3 => multiply::<T, B, 3>,
        _ => multiply::<T, B, MAX_NARROW_WIDTH>,
    }
}

unsafe fn multiply<T: Stored, const B: usize, const N: usize>(level: Level, run: &Run<'_, T>) {
    // SAFETY: our caller vouches for the run.
    on_octets!(level, simd => unsafe {
        if const { B == 4 } { half_vectors::<T, _, N>(simd, run) } else { chunks::<T, _, B, N>(simd, run) }
    });
}

/// The vectors of rows in a strip, each with a sum for every column of X.
const fn strip_vectors(size: usize) -> usize {
    if size >= 2 * OCTET { 2 } else { 1 }
}

/// # Safety
/// As for a [`MicroKernel`], here and in `strip` and `half_vectors`.
#[inline(always)]
unsafe fn chunks<T: Stored, S: Isa, const B: usize, const N: usize>(simd: S, run: &Run<'_, T>) {
    let (size, rows) = run.extents::<B>();
    let strips = rows.div_ceil(strip_vectors(B) * OCTET);
    let chunk = if strips == 1 { run.blocks } else { CHUNK_VALUES.div_ceil(size * size) };
    let is_streamed =
        N <= 2 && strips == 1 && run.blocks * size * size * size_of::<T>() >= STREAMED_BYTES;
    let mut first = 0;
    while first < run.blocks {
        let end = run.blocks.min(first + chunk);
        for number in 0..strips {
            // SAFETY: these are blocks and rows of the run, which our caller vouches for.
            unsafe { strip::<T, S, B, N>(simd, run, first..end, number, is_streamed) };
        }
        first = end;
    }
}

#[inline(always)]
unsafe fn strip<T: Stored, S: Isa, const B: usize, const N: usize>(
    simd: S,
    run: &Run<'_, T>,
    blocks: std::ops::Range<usize>,
    number: usize,
    is_streamed: bool,
) {
    let ((size, rows), vectors) = (run.extents::<B>(), strip_vectors(B));
    let first_row = number * vectors * OCTET;
    // Successive columns take turns among sets of sums, so that they do not wait for each other.
    let sets = if B == ANY_SIZE { 2 / N.min(2) } else { (8 / (vectors * N)).min(STEP) };
    let mut sums = [[[Octet::<T, S>::zeros(simd); N]; 2]; STEP];
    let step_bytes = STEP * vectors * size_of::<[T; OCTET]>();
    // The strips of a chunk prefetch later values in the order that they lie in.
    let mut later =
        (run.values.wrapping_add((blocks.start * size + blocks.len() * first_row) * size))
            .wrapping_byte_add(if rows > vectors * OCTET {
                CHUNK_VALUES * size_of::<T>()
            } else {
                PREFETCH_BYTES
            });
    let stride = if is_streamed { blocks.len().div_ceil(STREAMS) } else { 1 };
    let (mut block, mut round) = (blocks.start, blocks.start);
    for _ in blocks.clone() {
        // SAFETY: our caller gave us blocks of the run, and the rounds visit each of them once.
        let mut x = run.x.wrapping_add(unsafe { run.column(block) } * size);
        let mut values = run.values.wrapping_add(block * size * size + first_row);
        for _ in 0..size / STEP {
            if !is_streamed {
                for line in 0..step_bytes.div_ceil(CACHE_LINE) {
                    prefetch(later.wrapping_byte_add(line * CACHE_LINE));
                }
            }
            later = later.wrapping_add(STEP * (vectors * OCTET).min(size));
            for column in 0..STEP {
                // SAFETY: the loops keep to the block's columns, for which `Run` promises values
                // and rows of the panel.
                unsafe {
                    add_column(simd, &mut sums[column % sets][..vectors], values, x, run.depth)
                };
                (values, x) = (values.wrapping_add(size), x.wrapping_add(1));
            }
        }
        for column in 0..STEP - 1 {
            if column < size % STEP {
                // SAFETY: as above.
                unsafe {
                    add_column(simd, &mut sums[column % sets][..vectors], values, x, run.depth)
                };
                (values, x) = (values.wrapping_add(size), x.wrapping_add(1));
            }
        }
        block += stride;
        if block >= blocks.end {
            round += 1;
            block = round;
        }
    }
    for vector in 0..vectors {
        for col in 0..N {
            let mut sum = sums[0][vector][col];
            for set in &sums[1..sets] {
                sum += set[vector][col];
            }
            if B == ANY_SIZE {
                sum = sum.keep_first(simd, (rows - first_row) as u8);
            }
            // SAFETY: `Run` promises a sheet, whose `COLUMN_PITCH` leaves a vector after each row.
            unsafe {
                let place = run.sums.add(col * COLUMN_PITCH + first_row + vector * OCTET).cast();
                *place = (sum + Octet::<T, S>::load_array(simd, *place)).to_array();
            }
        }
    }
}

/// # Safety
/// A vector for each of `sums` can be read at `values`, and `N` elements `depth` apart at `x`.
#[inline(always)]
unsafe fn add_column<T: Stored, S: Isa, const N: usize>(
    simd: S,
    sums: &mut [[Octet<T, S>; N]],
    values: *const T,
    x: *const T::Accumulator,
    depth: usize,
) {
    for (vector, sums) in sums.iter_mut().enumerate() {
        // SAFETY: our caller vouches for it.
        let values = T::load(simd, unsafe { &*values.add(vector * OCTET).cast() });
        for (col, sum) in sums.iter_mut().enumerate() {
            // SAFETY: our caller vouches for it.
            *sum = values.mul_add(Octet::<T, S>::splat(simd, unsafe { *x.add(col * depth) }), *sum);
        }
    }
}

/// For 4 x 4 blocks, of which one vector holds two columns.
#[inline(always)]
unsafe fn half_vectors<T: Stored, S: Isa, const N: usize>(simd: S, run: &Run<'_, T>) {
    const HALF: usize = OCTET / 2;
    let mut sums = [[Octet::<T, S>::zeros(simd); 2]; N];
    for block in 0..run.blocks {
        // SAFETY: the loop keeps to the blocks that `Run` promises.
        let (column, values) =
            unsafe { (run.column(block), &*run.values.cast::<[[T; OCTET]; 2]>().add(block)) };
        prefetch(values.as_ptr().wrapping_byte_add(PREFETCH_BYTES));
        for (half, values) in values.iter().enumerate() {
            // With each row's two values side by side, they meet a plain broadcast of two of X.
            let [a, b, c, d, e, f, g, h] = T::load(simd, values).to_array();
            let values = Octet::<T, S>::load_array(simd, [a, e, b, f, c, g, d, h]);
            for (col, sums) in sums.iter_mut().enumerate() {
                let place = col * run.depth + column * HALF + 2 * half;
                // SAFETY: `Run` promises a row of the panel for each of the block's columns.
                let [a, b] = unsafe { *run.x.add(place).cast::<[T::Accumulator; 2]>() };
                let x = Octet::<T, S>::load_array(simd, [a, b, a, b, a, b, a, b]);
                sums[half] = values.mul_add(x, sums[half]);
            }
        }
    }
    for (col, [first, second]) in sums.into_iter().enumerate() {
        let lanes = (first + second).to_array();
        // SAFETY: `Run` promises its rows in a sheet.
        let place =
            unsafe { &mut *run.sums.add(col * COLUMN_PITCH).cast::<[T::Accumulator; HALF]>() };
        for (row, sum) in place.iter_mut().enumerate() {
            *sum += lanes[2 * row] + lanes[2 * row + 1];
        }
    }
}
