//! The wide micro-kernel: four rows by up to three vectors of sums, in registers.
//!
//! Each column of a block costs three loads of X and four broadcasts for twelve multiply-adds, which
//! fills the sixteen registers of AVX2. A taller block is done in strips of four rows, over a chunk
//! of blocks that stays in the first-level cache, while the next chunk is prefetched.

use fearless_simd::prelude::*;

use super::run::{ANY_SIZE, MicroKernel, Run, fits_register};
use super::sheet::ROW_PITCH;
use crate::simd::{LANES, Level, Stored, Vector, on_simd, prefetch, zeros};

pub(super) const MAX_VECTORS: usize = 3;
const STRIP: usize = 4;
/// The columns between two rounds of prefetches.
const STEP: usize = 4;
const CACHE_LINE: usize = 64;

/// The most vectors of sums in a row that the registers can hold.
pub(super) fn max_vectors<T: Stored>(level: Level) -> usize {
    on_simd!(level, simd => max_vectors_for::<T, _>(simd))
}

const fn max_vectors_for<T: Stored, S: Simd>(_: S) -> usize {
    if has_room::<T, S>() { MAX_VECTORS } else { 1 }
}

const fn has_room<T: Stored, S: Simd>() -> bool {
    fits_register::<T::Accumulator, S>()
        || (cfg!(target_arch = "aarch64") && size_of::<T::Accumulator>() == 4)
}

/// The kernel for a panel of this many vectors, at most `max_vectors`.
pub(super) fn kernel<T: Stored, const B: usize>(vectors: usize) -> MicroKernel<T> {
    match vectors {
        1 => multiply::<T, B, 1>,
        2 => multiply::<T, B, 2>,
        _ => multiply::<T, B, MAX_VECTORS>,
    }
}

unsafe fn multiply<T: Stored, const B: usize, const V: usize>(level: Level, run: &Run<'_, T>) {
    // SAFETY: our caller vouches for the run.
    on_simd!(level, simd => unsafe { chunks::<T, _, B, V>(simd, run) });
}

#[inline(always)]
unsafe fn chunks<T: Stored, S: Simd, const B: usize, const V: usize>(simd: S, run: &Run<'_, T>) {
    if const { V > 1 && !has_room::<T, S>() } {
        unreachable!("`max_vectors` allows no such panel");
    } else {
        let (size, rows) = run.extents::<B>();
        let ahead = 64usize.div_ceil(size);
        let chunk = if size <= STRIP { run.blocks } else { 64usize.div_ceil(size) };
        let mut first = 0;
        while first < run.blocks {
            let end = run.blocks.min(first + chunk);
            for number in 0..rows.div_ceil(STRIP) {
                // SAFETY: these are blocks and rows of the run, which our caller vouches for.
                unsafe { strip::<T, S, B, V>(simd, run, first..end, number, ahead) };
            }
            first = end;
        }
    }
}

#[inline(always)]
unsafe fn strip<T: Stored, S: Simd, const B: usize, const V: usize>(
    simd: S,
    run: &Run<'_, T>,
    blocks: std::ops::Range<usize>,
    number: usize,
    ahead: usize,
) {
    let (size, rows) = run.extents::<B>();
    let first_row = number * STRIP;
    // The sums of a strip's rows beyond the block are computed and dropped.
    let height = if B == ANY_SIZE { STRIP.min(rows - first_row) } else { STRIP };
    let place = |row: usize, vector: usize| {
        run.sums
            .wrapping_add((first_row + row) * ROW_PITCH + vector * LANES)
            .cast::<[T::Accumulator; LANES]>()
    };
    // Four sums alone would wait for each other, so odd columns get a second set.
    let sets = if V == 1 && has_room::<T, S>() { 2 } else { 1 };
    let mut sums = [[[zeros::<T::Accumulator, S>(simd); V]; STRIP]; 2];
    for (row, sums) in sums[0].iter_mut().enumerate() {
        for (vector, sum) in sums.iter_mut().enumerate() {
            if row < height {
                // SAFETY: the sheet holds the run's rows.
                *sum = Vector::<T, S>::load_array(simd, unsafe { *place(row, vector) });
            }
        }
    }

    // Each step of each strip prefetches its share of a later block, and of that block's rows of X.
    let steps = size.div_ceil(STEP);
    let x_share = (size * V * size_of::<[T::Accumulator; LANES]>()).div_ceil(steps * steps);
    for block in blocks {
        let x_of = |column: usize| run.x.wrapping_add(column * size * V * LANES);
        let values_of = |block: usize| run.values.wrapping_add(block * size * size);
        // SAFETY: our caller gave us blocks of the run.
        let mut x = x_of(unsafe { run.column(block) });
        let mut values = values_of(block).wrapping_add(first_row);
        let mut later_x =
            x_of(run.likely_column(block + ahead)).wrapping_byte_add(number * steps * x_share);
        let mut later_values = values_of(block + ahead).wrapping_add(number * steps * STRIP * STEP);
        for _ in 0..size / STEP {
            for line in 0..x_share.div_ceil(CACHE_LINE) {
                prefetch(later_x.wrapping_byte_add(line * CACHE_LINE));
            }
            prefetch(later_values);
            later_x = later_x.wrapping_byte_add(x_share);
            later_values = later_values.wrapping_add(STRIP * STEP);
            for column in 0..STEP {
                // SAFETY: this is a column of the block, and the panel has a row for it.
                unsafe { add_column(simd, &mut sums[column % sets], values, x) };
                (values, x) = (values.wrapping_add(size), x.wrapping_add(V * LANES));
            }
        }
        for _ in 0..size % STEP {
            // SAFETY: as above.
            unsafe { add_column(simd, &mut sums[0], values, x) };
            (values, x) = (values.wrapping_add(size), x.wrapping_add(V * LANES));
        }
    }

    for (row, (even, odd)) in sums[0].iter().zip(&sums[1]).enumerate() {
        for vector in 0..V {
            let sum = if sets == 2 { even[vector] + odd[vector] } else { even[vector] };
            if row < height {
                // SAFETY: the sheet holds the run's rows.
                unsafe { *place(row, vector) = sum.to_array() };
            }
        }
    }
}

/// # Safety
/// A vector can be read at `values`, and `V` of them at `x`.
#[inline(always)]
unsafe fn add_column<T: Stored, S: Simd, const V: usize>(
    simd: S,
    sums: &mut [[Vector<T, S>; V]; STRIP],
    values: *const T,
    x: *const T::Accumulator,
) {
    // SAFETY: our caller vouches for both.
    let (values, x) =
        unsafe { (&*values.cast::<[T; STRIP]>(), &*x.cast::<[[T::Accumulator; LANES]; V]>()) };
    let mut x_row = [zeros::<T::Accumulator, S>(simd); V];
    for (vector, lanes) in x_row.iter_mut().zip(x) {
        *vector = Vector::<T, S>::load_array_ref(simd, lanes);
    }
    for (sums, &value) in sums.iter_mut().zip(values) {
        let value = T::load(simd, &[value; LANES]);
        for (sum, &x) in sums.iter_mut().zip(&x_row) {
            *sum = value.mul_add(x, *sum);
        }
        if V == MAX_VECTORS {
            pin::<T, S, V>(simd, sums);
        }
    }
}

/// Makes the compiler finish these sums here. Otherwise it starts on the next loads early, runs out
/// of registers, and keeps a sum in memory, which halves the speed.
#[inline(always)]
fn pin<T: Stored, S: Simd, const V: usize>(simd: S, sums: &mut [Vector<T, S>; V]) {
    #[cfg(target_arch = "x86_64")]
    if size_of::<T::Accumulator>() == size_of::<f32>() && simd.level().as_avx2().is_some() {
        use std::arch::x86_64::__m256;

        #[target_feature(enable = "avx")]
        #[inline]
        fn pinned(mut sum: __m256) -> __m256 {
            // SAFETY: it holds no instruction.
            unsafe {
                std::arch::asm!("/* {} */", inout(ymm_reg) sum, options(nostack, preserves_flags))
            };
            sum
        }
        for sum in sums.iter_mut() {
            // SAFETY: the AVX2 level includes AVX.
            let lanes = unsafe { pinned(bytemuck::cast(sum.to_array())) };
            *sum = Vector::<T, S>::load_array(simd, bytemuck::cast(lanes));
        }
    }
    let _ = (simd, sums);
}
