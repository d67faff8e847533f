//! The kernel of the sampled product on blocks: a tile of eight dot products in registers.
//!
//! Layout   L and R are widened into contiguous rows, padded with zeros to whole vectors.
//! Numerics a sum for each lane, along the width, then added pairwise. Threads change nothing.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::Sample;
use sparse_format::backend::AnyDense;

use super::Blocks;
use crate::runtime::memory::Shared;
use crate::runtime::partition::steps;
use crate::runtime::pool::{self, share, threads_for};
use crate::runtime::widen::widen_at;
use crate::simd::{Isa, Lanes, OCTET, Octet, Stored, Vector, on_simd, prefetch, to_octets};
use crate::{Cpu, Scratch};

/// # Safety
/// The operands fit the pattern, and the scratch holds both of them, padded.
pub(super) unsafe fn sample<T: Stored>(
    cpu: &Cpu,
    pattern: &Blocks,
    mut sample: Sample<'_, T>,
    scratch: &mut Scratch,
) {
    let Blocks { shape, size, columns, items, .. } = pattern;
    let lanes = cpu.level.lanes::<T>();
    let pitch = sample.width().next_multiple_of(lanes);
    let left = Shared(scratch.as_mut_slice::<T::Accumulator>().as_mut_ptr());
    let right = Shared(left.at(shape.rows() * pitch));
    let operands = [(sample.left(), left), (sample.right(), right)];
    let threads = threads_for((shape.rows() + shape.cols()) * pitch, cpu.threads());
    pool::run(threads, threads, &|task| {
        for (operand, packed) in operands {
            let rows = share(operand.layout().rows(), threads, task);
            // A column-major operand is read a few columns at a time, to follow each down.
            let stretch = if operand.layout().col_stride() == 1 { pitch.max(1) } else { 2 * lanes };
            for cols in steps(0..pitch, stretch) {
                let to = (packed.at(rows.start * pitch + cols.start), pitch);
                // SAFETY: our caller sized the scratch, and `share` parts the tasks' rows.
                unsafe { widen_at(cpu.level, AnyDense::new(operand), (rows.clone(), cols), to) };
            }
        }
    });

    let (alpha, beta, values) =
        (sample.alpha(), sample.beta(), Shared(sample.values_mut().as_mut_ptr()));
    let job = Job { pattern, left, right, pitch, values, alpha, beta };
    let work = (columns.len() * size * size).saturating_mul(1 + pitch / 4);
    pool::run(threads_for(work, cpu.threads()), items.len(), &|task| {
        for block_row in items[task].block_rows() {
            // SAFETY: the run above packed both operands, and `WorkItem::balanced` parts the rows.
            on_simd!(cpu.level, simd => unsafe { job.blocks(simd, block_row) });
        }
    });
}

/// Its unsafe methods ask that both operands are packed, and that no other thread has their row.
struct Job<'a, T: Stored> {
    pattern: &'a Blocks,
    left: Shared<T::Accumulator>,
    right: Shared<T::Accumulator>,
    pitch: usize,
    values: Shared<T>,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

impl<T: Stored> Job<'_, T> {
    /// Two rows by four columns of a block at a time.
    #[inline(always)]
    unsafe fn blocks<S: Isa>(&self, simd: S, block_row: usize) {
        const ROWS: usize = 2;
        const COLS: usize = 4;
        let Blocks { shape, size, offsets, columns, .. } = self.pattern;
        let (size, columns) = (*size, columns.as_slice());
        let inside = |block: usize, extent: usize| block * size..extent.min((block + 1) * size);
        let rows = inside(block_row, shape.rows());
        // Past the last row or column a tile repeats it, and those sums are dropped.
        let line = |packed: Shared<T::Accumulator>, lines: &Range<usize>, offset: usize| {
            packed.at((lines.start + offset).min(lines.end - 1) * self.pitch)
        };
        for block in offsets[block_row] as usize..offsets[block_row + 1] as usize {
            let cols = inside(columns[block] as usize, shape.cols());
            let next_block = *columns.get(block + 1).unwrap_or(&0) as usize * size;
            for col in (0..cols.len()).step_by(COLS) {
                let right = [0, 1, 2, 3].map(|offset| line(self.right, &cols, col + offset));
                let next =
                    if col + COLS < cols.len() { cols.start + col + COLS } else { next_block };
                for row in (0..rows.len()).step_by(ROWS) {
                    let left = [0, 1].map(|offset| line(self.left, &rows, row + offset));
                    // The first two tiles each prefetch half of the next four rows of R.
                    let later = (
                        self.right.at((next + row.min(ROWS)) * self.pitch),
                        usize::from(row <= ROWS),
                    );
                    let extents = (ROWS.min(rows.len() - row), COLS.min(cols.len() - col));
                    // SAFETY: `line` keeps to the packed rows, and `extents` to this block's values.
                    unsafe {
                        let sums = self.dots(simd, left, right, later);
                        self.store::<S, ROWS, COLS>(
                            simd,
                            sums,
                            (block * size + row) * size + col,
                            extents,
                        );
                    }
                }
            }
            if rows.len() < size || cols.len() < size {
                // SAFETY: `Sample::check` counted this block's values, and our caller gave us its row.
                let values = unsafe {
                    std::slice::from_raw_parts_mut(self.values.at(block * size * size), size * size)
                };
                for (row, line) in values.chunks_exact_mut(size).enumerate() {
                    line[if row < rows.len() { cols.len() } else { 0 }..].fill(T::default());
                }
            }
        }
    }

    /// The dot product of each left row with each right one, row-major in the lanes. Each step also
    /// prefetches at `later`, which moves on by that many pairs of vectors.
    #[inline(always)]
    unsafe fn dots<S: Isa, const ROWS: usize, const COLS: usize>(
        &self,
        simd: S,
        left: [*mut T::Accumulator; ROWS],
        right: [*mut T::Accumulator; COLS],
        (mut later, pace): (*mut T::Accumulator, usize),
    ) -> Octet<T, S> {
        let (mut sums, lanes) = ([Vector::<T, S>::zeros(simd); OCTET], simd.lanes::<T>());
        for step in 0..self.pitch / lanes {
            prefetch(later);
            later = later.wrapping_add(pace * 2 * lanes);
            for (place, sum) in sums.iter_mut().enumerate() {
                // SAFETY: our caller gave us rows that `sample` packed, each `pitch` long.
                let (left, right) = unsafe {
                    (
                        *left[place / COLS].add(step * lanes).cast(),
                        *right[place % COLS].add(step * lanes).cast(),
                    )
                };
                *sum = Vector::<T, S>::load_array(simd, left)
                    .mul_add(Vector::<T, S>::load_array(simd, right), *sum);
            }
        }
        simd.totals::<T::Accumulator>(to_octets(simd, sums))
    }

    /// Finishes the first `rows` x `cols` of a tile, whose first value is at `first`.
    #[inline(always)]
    unsafe fn store<S: Isa, const ROWS: usize, const COLS: usize>(
        &self,
        simd: S,
        sums: Octet<T, S>,
        first: usize,
        (rows, cols): (usize, usize),
    ) {
        let place =
            |lane: usize| self.values.at(first + lane / COLS * self.pattern.size + lane % COLS);
        let is_kept = |lane: usize| lane / COLS < rows && lane % COLS < cols;
        let mut results = sums * self.alpha;
        // SAFETY: our caller vouches for the kept values.
        unsafe {
            if !self.beta.is_zero() {
                let mut old = [T::default(); OCTET];
                (0..OCTET).filter(|&lane| is_kept(lane)).for_each(|lane| old[lane] = *place(lane));
                results += T::load(simd, &old) * self.beta;
            }
            let results = T::round(simd, results);
            if (rows, cols) == (ROWS, COLS) {
                for (row, &line) in results.as_chunks::<COLS>().0.iter().enumerate() {
                    *place(row * COLS).cast() = line;
                }
            } else {
                (0..OCTET)
                    .filter(|&lane| is_kept(lane))
                    .for_each(|lane| *place(lane) = results[lane]);
            }
        }
    }
}
