//! The wide micro-kernel: four rows by up to three vectors of sums, in registers.
//!
//! Each column of a block costs three loads of X and four broadcasts for twelve multiply-adds, which
//! fills the sixteen registers of AVX2. A taller block is done in strips of four rows, over a chunk
//! of blocks that stays in the first-level cache, while the next chunk is prefetched.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::geometry::{MAX_VECTORS, STRIP};
use super::run::{ANY_SIZE, LARGE, MicroKernel, Run};
use super::sheet;
use crate::runtime::memory::CACHE_LINE;
use crate::simd::{Array, Isa, Lanes, Level, Stored, Vector, on_simd, prefetch};

/// The columns between two rounds of prefetches.
const STEP: usize = 4;
/// The columns in a chunk, and between a prefetch and its use. With 32 or 128, 4096 x 4096 at 10%
/// is no faster for any block size, and up to 18% slower.
const CHUNK_COLUMNS: usize = 64;

/// Room for one chunk of the largest sized kernel's values.
#[repr(C, align(64))]
struct Widened<A>([A; CHUNK_COLUMNS * sheet::ROWS]);

/// The most vectors of sums in a row that the registers can hold.
pub(super) const fn max_vectors<T: Stored, S: Isa>(_: S) -> usize {
    if has_room::<T, S>() { MAX_VECTORS } else { 1 }
}

/// Whether there are registers for sixteen vectors of sums.
const fn has_room<T: Stored, S: Isa>() -> bool {
    16 * size_of::<Array<T, S>>() <= S::REGISTERS * S::REGISTER_BYTES
}

/// Converting each 16-bit value as it is broadcast costs half as much as its multiply-adds.
const fn widens_chunks<T: Stored, const B: usize>() -> bool {
    B != ANY_SIZE && size_of::<T>() < size_of::<T::Accumulator>()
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

/// # Safety
/// As for a [`MicroKernel`].
#[inline(always)]
unsafe fn chunks<T: Stored, S: Isa, const B: usize, const V: usize>(simd: S, run: &Run<'_, T>) {
    if const { V > 1 && !has_room::<T, S>() } {
        unreachable!("`max_vectors` allows no such panel");
    } else {
        let ((size, rows), lanes) = (run.extents::<B>(), simd.lanes::<T>());
        let widens = const { widens_chunks::<T, B>() };
        let mut widened = MaybeUninit::<Widened<T::Accumulator>>::uninit();
        let widened = widened.as_mut_ptr().cast::<Array<T, S>>();
        let ahead = CHUNK_COLUMNS.div_ceil(size);
        let chunk = if size <= STRIP && !widens { run.blocks } else { ahead };
        let mut first = 0;
        while first < run.blocks {
            let blocks = first..run.blocks.min(first + chunk);
            let values = run.values.wrapping_add(first * size * size);
            for vector in 0..if widens { blocks.len() * size * size / lanes } else { 0 } {
                // SAFETY: `Run` promises these values. `micro_kernel` gives a sized kernel only blocks
                // that divide `CHUNK_COLUMNS` and fit a sheet, so a chunk fits the buffer.
                unsafe {
                    *widened.add(vector) =
                        Vector::<T, S>::load::<T>(simd, &*values.add(vector * lanes).cast())
                            .to_array()
                };
            }
            for number in 0..rows.div_ceil(STRIP) {
                if blocks.end == run.blocks {
                    prefetch_output(run, number * STRIP, V * lanes);
                }
                let place = Place { blocks: blocks.clone(), number, ahead };
                // SAFETY: these are blocks and rows of the run, which our caller vouches for.
                unsafe {
                    if const { widens_chunks::<T, B>() } {
                        strip::<T, T::Accumulator, S, B, V>(
                            simd,
                            run,
                            place,
                            widened.cast(),
                            #[inline(always)]
                            |value| Vector::<T, S>::splat(simd, value),
                        );
                    } else {
                        strip::<T, T, S, B, V>(
                            simd,
                            run,
                            place,
                            values,
                            #[inline(always)]
                            |value| Lanes::load::<T>(simd, &Vector::<T, S>::repeat(value)),
                        );
                    }
                }
            }
            first = blocks.end;
        }
    }
}

/// A strip's part of Y is short runs far apart, which the hardware does not foresee.
#[inline(always)]
fn prefetch_output<T: Stored>(run: &Run<'_, T>, first_row: usize, width: usize) {
    let (y, row_stride) = run.y;
    for row in first_row..first_row + STRIP {
        let first = y.wrapping_add(row.wrapping_mul(row_stride)).cast::<T>();
        for line in 0..(width * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch(first.wrapping_byte_add(line * CACHE_LINE));
        }
        prefetch(first.wrapping_add(width - 1));
    }
}

/// One strip of one chunk.
struct Place {
    blocks: Range<usize>,
    number: usize,
    /// How many blocks ahead to prefetch.
    ahead: usize,
}

/// # Safety
/// The place lies in the run, and `chunk` holds its blocks' values, laid out as in the run.
#[inline(always)]
unsafe fn strip<T: Stored, E: Copy, S: Isa, const B: usize, const V: usize>(
    simd: S,
    run: &Run<'_, T>,
    Place { blocks, number, ahead }: Place,
    chunk: *const E,
    splat: impl Copy + Fn(E) -> Vector<T, S>,
) {
    let ((size, rows), lanes) = (run.extents::<B>(), simd.lanes::<T>());
    let first_row = number * STRIP;
    // The sums of a strip's rows beyond the block are computed and dropped.
    let height = if B == ANY_SIZE { STRIP.min(rows - first_row) } else { STRIP };
    let place = |row: usize, vector: usize| {
        run.sums
            .wrapping_add((first_row + row) * sheet::row_pitch(lanes) + vector * lanes)
            .cast::<Array<T, S>>()
    };
    // Four sums alone would wait for each other, so odd columns get a second set.
    let sets = if V == 1 && has_room::<T, S>() { 2 } else { 1 };
    let mut sums = [[[Vector::<T, S>::zeros(simd); V]; STRIP]; 2];
    for (row, sums) in sums[0].iter_mut().enumerate() {
        for (vector, sum) in sums.iter_mut().enumerate() {
            if row < height {
                // SAFETY: `Run` promises its rows in a sheet, and `height` keeps to them.
                *sum = Vector::<T, S>::load_array(simd, unsafe { *place(row, vector) });
            }
        }
    }

    // Each step of each strip prefetches its share of a later block's rows of X, and of the next
    // chunk's values. Those go in the order that they lie in, so that the hardware runs ahead too.
    let steps = size.div_ceil(STEP);
    let row_bytes = V * size_of::<Array<T, S>>();
    let x_share = (size * row_bytes).div_ceil(steps * steps);
    let x_lines = if B == LARGE { 1 } else { x_share.div_ceil(CACHE_LINE) };
    let mut values = chunk.wrapping_add(first_row);
    let mut later_values =
        run.values.wrapping_add(((blocks.start + ahead) * size + blocks.len() * first_row) * size);
    for block in blocks {
        let x_of = |column: usize| run.x.wrapping_add(column * size * V * lanes);
        // SAFETY: our caller gave us blocks of the run.
        let mut x = x_of(unsafe { run.column(block) });
        let mut later_x =
            x_of(run.likely_column(block + ahead)).wrapping_byte_add(number * steps * x_share);
        for _ in 0..size / STEP {
            for line in 0..x_lines {
                prefetch(later_x.wrapping_byte_add(line * CACHE_LINE));
            }
            prefetch(later_values);
            later_x = later_x.wrapping_byte_add(x_share);
            later_values = later_values.wrapping_add(STRIP * STEP);
            for column in 0..STEP {
                // SAFETY: the loops keep to the block's columns, for which our caller promises
                // values and `Run` rows of the panel.
                unsafe {
                    add_column::<T, E, S, V>(simd, &mut sums[column % sets], values, x, splat)
                };
                (values, x) = (values.wrapping_add(size), x.wrapping_add(V * lanes));
            }
        }
        for _ in 0..size % STEP {
            // SAFETY: as above.
            unsafe { add_column::<T, E, S, V>(simd, &mut sums[0], values, x, splat) };
            (values, x) = (values.wrapping_add(size), x.wrapping_add(V * lanes));
        }
    }

    for (row, (even, odd)) in sums[0].iter().zip(&sums[1]).enumerate() {
        for vector in 0..V {
            let sum = if sets == 2 { even[vector] + odd[vector] } else { even[vector] };
            if row < height {
                // SAFETY: `Run` promises its rows in a sheet, and `height` keeps to them.
                unsafe { *place(row, vector) = sum.to_array() };
            }
        }
    }
}

/// # Safety
/// A strip's values can be read at `values`, and `V` vectors at `x`.
#[inline(always)]
unsafe fn add_column<T: Stored, E: Copy, S: Isa, const V: usize>(
    simd: S,
    sums: &mut [[Vector<T, S>; V]; STRIP],
    values: *const E,
    x: *const T::Accumulator,
    splat: impl Fn(E) -> Vector<T, S>,
) {
    // SAFETY: our caller vouches for both.
    let (values, x) = unsafe { (&*values.cast::<[E; STRIP]>(), &*x.cast::<[Array<T, S>; V]>()) };
    let mut x_row = [Vector::<T, S>::zeros(simd); V];
    for (vector, lanes) in x_row.iter_mut().zip(x) {
        *vector = Vector::<T, S>::load_array_ref(simd, lanes);
    }
    for (sums, &value) in sums.iter_mut().zip(values) {
        let value = splat(value);
        for (sum, &x) in sums.iter_mut().zip(&x_row) {
            *sum = value.mul_add(x, *sum);
        }
        if V == MAX_VECTORS {
            for sum in sums {
                *sum = simd.pin(*sum);
            }
        }
    }
}
