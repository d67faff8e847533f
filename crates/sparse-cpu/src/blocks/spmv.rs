//! `bsr-spmv-2` to `bsr-spmv-6`: small blocks against one column of X at a time.
//!
//! Suits    full blocks, as in finite elements: one index serves a block, and X needs no gathers.
//! Layout   the [`Bsr`] itself, shared and not converted. A block's values are read four at a time,
//!          whichever rows they fall in, against its stretch of X repeated to match.
//! Numerics each position of a block has its own sum, and a row's are added in the end.

use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::Bsr;

use super::CACHE_LINE;
use crate::Cpu;
use crate::kernel::Prepared;
use crate::partition::Partition;
use crate::simd::{Level, QUAD, Quad, Stored, on_simd, prefetch};
use crate::spmv::{ByColumn, Spmv, VectorOutput};

const MAX_SIZE: usize = 6;
const MAX_AREA: usize = MAX_SIZE * MAX_SIZE;
const PREFETCH_BYTES: usize = 2048;

struct BlockSpmv<T> {
    matrix: Arc<Bsr<T>>,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, matrix: Arc<Bsr<T>>) -> Box<dyn Prepared<T>> {
    // A value of a block takes about half the time of an entry that is gathered.
    let weight = matrix.block_size().pow(2) / 2;
    let partition = Partition::whole_rows(matrix.pattern(), weight, 1, cpu.threads());
    ByColumn::boxed(cpu, matrix.shape(), partition, Box::new(BlockSpmv { matrix }))
}

impl<T: Stored> Spmv<T> for BlockSpmv<T> {
    fn bytes(&self) -> usize {
        let pattern = self.matrix.pattern();
        size_of_val(pattern.offsets())
            + size_of_val(pattern.columns())
            + size_of_val(self.matrix.values())
    }

    unsafe fn run(
        &self,
        level: Level,
        partition: &Partition,
        task: usize,
        x: &[T::Accumulator],
        out: VectorOutput<'_, T::Accumulator>,
    ) {
        let (matrix, block_rows) = (&*self.matrix, partition.tasks[task].rows.clone());
        // SAFETY: each arm has the matrix's block size, and our caller vouches for the rest.
        unsafe {
            match matrix.block_size() {
                2 => on_simd!(level, simd => run::<T, _, 2>(simd, matrix, block_rows, x, out)),
                3 => on_simd!(level, simd => run::<T, _, 3>(simd, matrix, block_rows, x, out)),
                4 => on_simd!(level, simd => run::<T, _, 4>(simd, matrix, block_rows, x, out)),
                6 => on_simd!(level, simd => run::<T, _, 6>(simd, matrix, block_rows, x, out)),
                size => unreachable!("no such kernel takes blocks of {size}"),
            }
        }
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        Arc::make_mut(&mut self.matrix).values_mut().copy_from_slice(values);
        true
    }
}

/// # Safety
/// The blocks are `B` x `B`, `x` has an element for each column, and these block rows of `out` exist
/// and belong to this thread.
#[inline(always)]
unsafe fn run<T: Stored, S: Simd, const B: usize>(
    simd: S,
    matrix: &Bsr<T>,
    block_rows: std::ops::Range<usize>,
    x: &[T::Accumulator],
    out: VectorOutput<'_, T::Accumulator>,
) {
    let (pattern, rows) = (matrix.pattern(), matrix.shape().rows());
    let blocks = matrix.values().as_chunks::<B>().0.as_chunks::<B>().0;
    let (x, edge_x) = x.as_chunks::<B>();
    let spans = pattern.offsets()[block_rows.start..=block_rows.end].windows(2);
    for (block_row, span) in block_rows.zip(spans) {
        let span = span[0] as usize..span[1] as usize;
        // SAFETY: `Bsr::new` checked the offsets and columns. Only a row's last block can reach past
        // the last column, and it is set aside. Our caller vouches for the rows.
        unsafe {
            let (columns, blocks) =
                (pattern.columns().get_unchecked(span.clone()), blocks.get_unchecked(span));
            let has_edge = columns.last().is_some_and(|&last| last as usize == x.len());
            let whole = columns.len() - usize::from(has_edge);
            let mut sums = row_sums(simd, &columns[..whole], blocks, x);
            if has_edge {
                sums = with_edge_block(sums, &blocks[whole], edge_x);
            }
            let first = block_row * B;
            if first + B <= rows {
                (first..).zip(sums).for_each(|(row, sum)| out.set_row(row, sum));
            } else {
                out.set_few_rows(first, &{ sums }[..rows - first]);
            }
        }
    }
}

/// # Safety
/// Each column indexes `x`.
#[inline(always)]
unsafe fn row_sums<T: Stored, S: Simd, const B: usize>(
    simd: S,
    columns: &[u32],
    blocks: &[[[T; B]; B]],
    x: &[[T::Accumulator; B]],
) -> [T::Accumulator; B] {
    let (zero, quads) = (T::Accumulator::zero(), B * B / QUAD);
    let mut sums = [Quad::<T, S>::splat(simd, zero); MAX_AREA / QUAD];
    // A block of 3 x 3 has one value more than its quads.
    let mut last = zero;
    // Blocks of 2 x 2 take turns between two sums, so that they do not wait for each other.
    let mut resting = sums[0];
    for (&col, block) in columns.iter().zip(blocks) {
        // SAFETY: the caller vouches for the column.
        let (x, values) = (unsafe { x.get_unchecked(col as usize) }, block.as_flattened());
        for line in 0..size_of_val(block).div_ceil(CACHE_LINE) {
            prefetch(values.as_ptr().wrapping_byte_add(PREFETCH_BYTES + line * CACHE_LINE));
        }
        for (quad, values) in values.as_chunks::<QUAD>().0.iter().enumerate() {
            let at = |lane| x[(quad * QUAD + lane) % B];
            let x = Quad::<T, S>::load_array(simd, [at(0), at(1), at(2), at(3)]);
            sums[quad] = T::load_quad(simd, values).mul_add(x, sums[quad]);
        }
        if B == 2 {
            std::mem::swap(&mut sums[0], &mut resting);
        } else if B == 3 {
            let value = values[B * B - 1];
            last += if const { size_of::<T>() == 2 } {
                T::load_quad(simd, &[value; QUAD]).to_array()[0]
            } else {
                value.widen()
            } * x[B - 1];
        }
    }
    if B == 2 {
        sums[0] += resting;
    }
    let mut positions = [last; MAX_AREA];
    for (to, sum) in positions.as_chunks_mut().0.iter_mut().zip(&sums[..quads]) {
        *to = sum.to_array();
    }
    let mut row_sums = [zero; B];
    for (sum, row) in row_sums.iter_mut().zip(positions.as_chunks::<B>().0) {
        *sum = row[1..].iter().fold(row[0], |sum, &term| sum + term);
    }
    row_sums
}

/// Adds the columns of a block that `x` reaches, whatever the others hold.
#[inline(never)]
fn with_edge_block<T: Stored, const B: usize>(
    mut sums: [T::Accumulator; B],
    block: &[[T; B]; B],
    x: &[T::Accumulator],
) -> [T::Accumulator; B] {
    for (sum, row) in sums.iter_mut().zip(block) {
        row.iter().zip(x).for_each(|(value, &x)| *sum += value.widen() * x);
    }
    sums
}
