//! Streams A once, against a widened copy of X that stays in the cache.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use tile_layout::DenseRef;

use super::Dense;
use crate::output::Output;
use crate::pool;
use crate::pool::{share, threads_for};
use crate::simd::{LANES, Level, QUAD, Slot, Stored, on_simd};
use crate::widen::widen_at as widen;

/// Up to here, passing over rows that are in the cache beats packing them for the library. On a
/// matrix of 2,048 x 2,048 the two are level at 32 columns.
pub(super) const MAX_WIDTH: usize = 24;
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
    let threads = threads_for(values.len() * LANES * width.div_ceil(2), cpu.threads());
    let groups = shape.rows().div_ceil(LANES);
    let tasks = if threads > 1 { groups.min(threads * TASKS_PER_THREAD) } else { 1 };
    pool::run(threads, tasks, &|task| {
        for first in share(groups, tasks, task).map(|group| group * LANES) {
            let rows = first..shape.rows().min(first + LANES);
            let a = &values[rows.start * pitch..rows.end * pitch];
            for col in (0..width).step_by(PASS) {
                let (cols, x) = (col..width.min(col + PASS), &packed[col * pitch..]);
                let mut sums = [[T::Accumulator::zero(); LANES]; PASS];
                let pass = match cols.len() {
                    1 => pass::<T, 4, 1>,
                    2 => pass::<T, 4, 2>,
                    _ => pass::<T, 2, PASS>,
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
    let (x, depth) = (x.as_ptr().cast::<T::Accumulator>(), pitch * LANES);
    on_simd!(level, simd => for first in (0..rows).step_by(R) {
        // The last row stands in for any that are missing.
        let start = |row: usize| a.as_ptr().wrapping_add((first + row).min(rows - 1) * pitch).cast();
        let a: [*const T; R] = std::array::from_fn(start);
        // SAFETY: `a` has `rows` rows, and `x` was cut to `N` columns, of `depth` elements each.
        let sums = unsafe {
            // Either vector is one AVX2 register, so that eight sums fit beside the operands.
            if const { size_of::<T>() == size_of::<f64>() } {
                dots::<T, _, _, R, N, QUAD>(simd, a, x, depth, #[inline(always)] |a| T::load_quad(simd, a))
            } else {
                dots::<T, _, _, R, N, LANES>(simd, a, x, depth, #[inline(always)] |a| T::load(simd, a))
            }
        };
        for (row, sums) in sums.into_iter().enumerate() {
            for (totals, sum) in totals.iter_mut().zip(sums) {
                totals[first + row] = sum;
            }
        }
    });
}

/// Each row of `a` against each column of `x`, in vectors of `L` lanes.
///
/// # Safety
/// Each row has `depth` elements, which are whole vectors, and `x` has `N` times as many.
#[inline(always)]
unsafe fn dots<T: Stored, S: Simd, V, const R: usize, const N: usize, const L: usize>(
    simd: S,
    a: [*const T; R],
    x: *const T::Accumulator,
    depth: usize,
    load: impl Fn(&[T; L]) -> V,
) -> [[T::Accumulator; N]; R]
where
    V: SimdFloat<S, Element = T::Accumulator, Array = [T::Accumulator; L]>,
{
    let mut sums = [[V::splat(simd, Zero::zero()); N]; R];
    for place in (0..depth / L).map(|vector| vector * L) {
        for (sums, a) in sums.iter_mut().zip(a) {
            // SAFETY: our caller vouches for the row.
            let a = load(unsafe { &*a.add(place).cast() });
            for (col, sum) in sums.iter_mut().enumerate() {
                // SAFETY: our caller vouches for the column.
                let x = V::load_array_ref(simd, unsafe { &*x.add(col * depth + place).cast() });
                *sum = a.mul_add(x, *sum);
            }
        }
    }
    let mut totals = [[Zero::zero(); N]; R];
    for (total, sum) in totals.as_flattened_mut().iter_mut().zip(sums.as_flattened()) {
        *total = sum.reduce_sum();
    }
    totals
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
