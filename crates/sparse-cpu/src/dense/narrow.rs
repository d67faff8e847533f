//! Streams A once, against a widened copy of X that stays in the cache.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use tile_layout::DenseRef;

use super::Dense;
use crate::blocks::{share, threads_for, widen};
use crate::output::Output;
use crate::pool;
use crate::simd::{LANES, Level, Slot, Stored, Vector, on_simd, zeros};

/// Up to here, passing over rows that are in the cache beats packing them for the library.
pub(super) const MAX_WIDTH: usize = 16;
/// The columns in one pass.
const PASS: usize = 4;
const TASKS_PER_THREAD: usize = 4;

/// The columns that the passes read. Those that X lacks are zeros.
fn padded(width: usize) -> usize {
    if width % PASS == 3 { width + 1 } else { width }
}

pub(super) fn scratch_len<T: Stored>(matrix: &Dense<T>, width: usize) -> usize {
    padded(width.min(MAX_WIDTH)) * matrix.pitch * LANES
}

/// # Safety
/// The operands fit the matrix, and the scratch is long enough.
pub(super) unsafe fn multiply<T: Stored>(
    matrix: &Dense<T>,
    x: DenseRef<'_, T>,
    out: Output<'_, T>,
    scratch: &mut [T::Accumulator],
) {
    let Dense { cpu, shape, pitch, values } = matrix;
    let (width, depth) = (x.layout().cols(), pitch * LANES);
    let packed = &mut scratch[..padded(width) * depth];
    // SAFETY: `packed` has just these places.
    unsafe {
        widen(cpu.level, x.transposed(), (0..padded(width), 0..depth), (packed.as_mut_ptr(), depth))
    };
    let packed = packed.as_chunks::<LANES>().0;
    let threads = threads_for(cpu, values.len() * LANES * width.div_ceil(2));
    let groups = shape.rows().div_ceil(LANES);
    let tasks = if threads > 1 { groups.min(threads * TASKS_PER_THREAD) } else { 1 };
    pool::run(threads, tasks, &|task| {
        for first in share(groups, tasks, task).map(|group| group * LANES) {
            let rows = first..shape.rows().min(first + LANES);
            let a = &values[rows.start * pitch..rows.end * pitch];
            for col in (0..width).step_by(PASS) {
                let (cols, x) = (col..width.min(col + PASS), &packed[col * pitch..]);
                let mut sums = [[T::Accumulator::zero(); LANES]; PASS];
                // Eight AVX2 registers of sums hide the latency of a multiply-add.
                let pass = match (cols.len(), const { size_of::<T>() == 8 }) {
                    (1, _) => pass::<T, 4, 1>,
                    (2, _) => pass::<T, 2, 2>,
                    (_, true) => pass::<T, 1, PASS>,
                    (_, false) => pass::<T, 2, PASS>,
                };
                pass(cpu.level, a, *pitch, x, &mut sums);
                // SAFETY: these rows and columns exist, and tasks have disjoint rows.
                unsafe { store(cpu.level, &out, rows.clone(), cols, &sums) };
            }
        }
    });
}

/// Sums up to eight rows of `a` against `N` columns of `x`, `R` rows at a time.
fn pass<T: Stored, const R: usize, const N: usize>(
    level: Level,
    a: &[Slot<T>],
    pitch: usize,
    x: &[[T::Accumulator; LANES]],
    totals: &mut [[T::Accumulator; LANES]; PASS],
) {
    let (rows, x) = (a.len().checked_div(pitch).unwrap_or(0), &x[..N * pitch]);
    on_simd!(level, simd => for first in (0..rows).step_by(R) {
        // The last row stands in for any that are missing.
        let starts: [_; R] = std::array::from_fn(|row| (first + row).min(rows - 1) * pitch);
        let mut sums = [[zeros::<T::Accumulator, _>(simd); N]; R];
        for vector in 0..pitch {
            for (sums, start) in sums.iter_mut().zip(starts) {
                // SAFETY: `a` has `rows` rows of `pitch` vectors.
                let a = T::load(simd, unsafe { &a.get_unchecked(start + vector).0 });
                for (col, sum) in sums.iter_mut().enumerate() {
                    // SAFETY: `x` was cut to `N` columns of `pitch` vectors.
                    let x = unsafe { x.get_unchecked(col * pitch + vector) };
                    *sum = a.mul_add(Vector::<T, _>::load_array_ref(simd, x), *sum);
                }
            }
        }
        for (row, sums) in sums.into_iter().enumerate() {
            for (totals, sum) in totals.iter_mut().zip(sums) {
                totals[first + row] = sum.reduce_sum();
            }
        }
    });
}

/// # Safety
/// These elements of Y exist, and no other thread is storing them.
unsafe fn store<T: Stored>(
    level: Level,
    out: &Output<'_, T>,
    rows: Range<usize>,
    cols: Range<usize>,
    sums: &[[T::Accumulator; LANES]; PASS],
) {
    on_simd!(level, simd => for (col, sums) in cols.zip(sums) {
        let sums = SimdBase::load_array_ref(simd, sums);
        // SAFETY: our caller vouches for the elements.
        unsafe { out.store_along_column(simd, (rows.start, col), rows.len(), sums) };
    });
}
