//! `bsr-spmv-2` to `bsr-spmv-6`: small blocks against one column of X at a time.
//!
//! Suits    full blocks, as in finite elements: one index serves a block, and X needs no gathers.
//! Layout   the [`Bsr`] itself, shared and not converted. A block's values are read four at a time,
//!          whichever rows they fall in, against its stretch of X repeated to match. Blocks of 3 x 3
//!          take a quad for each row, since shuffling X costs more than a lane that is thrown away.
//! Numerics each position of a block has its own sum, and a row's are added in the end.

use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::Bsr;

use super::list::list_block;
use crate::Cpu;
use crate::kernels::{Preparation, csr};
use crate::runtime::by_column::{ByColumn, Job, OwnedSpmv, Spmv};
use crate::runtime::entries::{Room, Take};
use crate::runtime::memory::CACHE_LINE;
use crate::runtime::partition::Partition;
use crate::runtime::slots::Visit;
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Isa, Level, QUAD, Quad, Stored, on_octets, prefetch};

const MAX_SIZE: usize = 6;
const MAX_AREA: usize = MAX_SIZE * MAX_SIZE;
const PREFETCH_BYTES: usize = 2048;

/// It shares the matrix, unless it will write to it.
pub(crate) fn prepare<T: Stored>(
    cpu: &Cpu,
    matrix: &Arc<Bsr<T>>,
    changing_values: bool,
) -> Preparation {
    // A value of a block takes about half the time of an entry that is gathered.
    let weight = matrix.block_size().pow(2) / 2;
    let partition = Partition::whole_rows(matrix.pattern().as_rows(), weight, 1, cpu.threads());
    let own = if changing_values { Arc::new(matrix.try_clone()?) } else { Arc::clone(matrix) };
    Ok(ByColumn::new(cpu, matrix.shape(), matrix.values().len(), partition).with(own))
}

impl<T: Stored> OwnedSpmv<T> for Arc<Bsr<T>> {
    fn bytes(&self) -> usize {
        csr::plain::bytes(self.pattern(), self.values())
    }

    fn held_bytes(&self) -> usize {
        Bsr::held_bytes(self)
    }

    fn visit_slots(&mut self, _: Visit<'_>) -> bool {
        false
    }

    fn set_values(&mut self, values: &[T]) {
        Arc::make_mut(self).values_mut().copy_from_slice(values);
    }
}

impl<T: Stored> Spmv<T> for Arc<Bsr<T>> {
    /// Its partition counts block rows.
    fn rows_per_unit(&self) -> usize {
        self.block_size()
    }

    fn least_scattered_width(&self) -> usize {
        16
    }

    fn list(&self, _: Level, partition: &Partition, task: usize, take: Take<'_>) {
        let (pattern, size, mut room) = (self.pattern(), self.block_size(), Room::new());
        let mut batcher = room.batcher(take);
        for block_row in partition.tasks[task].rows.clone() {
            for block in pattern.row_range(block_row) {
                let (place, values) = (
                    [block_row, pattern.columns()[block] as usize],
                    &self.values()[block * size * size..],
                );
                list_block(
                    self.shape(),
                    (place, size),
                    |row, col| values[row * size + col],
                    &mut batcher,
                );
            }
        }
    }

    unsafe fn run(&self, Job { level, partition, task, x, out }: Job<'_, T::Accumulator>) {
        let (matrix, block_rows) = (&**self, partition.tasks[task].rows.clone());
        // SAFETY: each arm has the matrix's block size, and our caller vouches for the rest.
        unsafe {
            match matrix.block_size() {
                2 => on_octets!(level, simd => run::<T, _, 2>(simd, matrix, block_rows, x, out)),
                3 => on_octets!(level, simd => run::<T, _, 3>(simd, matrix, block_rows, x, out)),
                4 => on_octets!(level, simd => run::<T, _, 4>(simd, matrix, block_rows, x, out)),
                6 => on_octets!(level, simd => run::<T, _, 6>(simd, matrix, block_rows, x, out)),
                size => unreachable!("no such kernel takes blocks of {size}"),
            }
        }
    }
}

/// # Safety
/// The blocks are `B` x `B`, `x` has an element for each column, and these block rows of `out` exist
/// and belong to this thread.
#[inline(always)]
unsafe fn run<T: Stored, S: Isa, const B: usize>(
    simd: S,
    matrix: &Bsr<T>,
    block_rows: std::ops::Range<usize>,
    x: &[T::Accumulator],
    out: VectorOutput<'_, T::Accumulator>,
) {
    let (pattern, rows) = (matrix.pattern(), matrix.shape().rows());
    let blocks = matrix.values().as_chunks::<B>().0.as_chunks::<B>().0;
    // A row of three is read as a quad, which takes in one more element of X and of the values.
    let overreach = usize::from(B == 3);
    let inner_columns = x.len().saturating_sub(overreach) / B;
    let spans = pattern.offsets()[block_rows.start..=block_rows.end].windows(2);
    for (block_row, span) in block_rows.zip(spans) {
        let (start, end) = (span[0] as usize, span[1] as usize);
        // SAFETY: `Bsr::new` checked the offsets and columns. Only a row's last block can reach past
        // the end of X or of the values, and then it is set aside. Our caller vouches for the rows.
        unsafe {
            let columns = pattern.columns().get_unchecked(start..end);
            let edge = columns.last().map(|&last| last as usize);
            let edge = edge.filter(|&last| last >= inner_columns || end + overreach > blocks.len());
            let inner = columns.get_unchecked(..columns.len() - usize::from(edge.is_some()));
            let mut sums = row_sums(simd, inner, blocks.as_ptr().add(start), x.as_ptr());
            if let Some(last) = edge {
                sums = with_edge_block(sums, &blocks[end - 1], &x[last * B..]);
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
/// There is a block for each column, and X has its stretch. If `B` is 3, one more element can be read
/// after each.
#[inline(always)]
unsafe fn row_sums<T: Stored, S: Isa, const B: usize>(
    simd: S,
    columns: &[u32],
    blocks: *const [[T; B]; B],
    x: *const T::Accumulator,
) -> [T::Accumulator; B] {
    let zero = T::Accumulator::zero();
    // How far apart a block's quads start, and how many lanes of them belong to each row.
    let (step, pitch) = if B == 3 { (B, QUAD) } else { (QUAD, B) };
    let mut sums = [Quad::<T, S>::splat(simd, zero); MAX_AREA / QUAD];
    // Blocks of 2 x 2 take turns between two sums, so that they do not wait for each other.
    let mut resting = sums[0];
    for (block, &col) in columns.iter().enumerate() {
        let values = blocks.wrapping_add(block).cast::<T>();
        for line in 0..size_of::<[[T; B]; B]>().div_ceil(CACHE_LINE) {
            prefetch(values.wrapping_byte_add(PREFETCH_BYTES + line * CACHE_LINE));
        }
        for (quad, sum) in sums[..B * B / step].iter_mut().enumerate() {
            // SAFETY: the caller vouches for these elements.
            unsafe {
                let at = |lane| *x.add(col as usize * B + (quad * QUAD + lane) % pitch);
                let x = Quad::<T, S>::load_array(simd, [at(0), at(1), at(2), at(3)]);
                *sum = T::load_quad(simd, &*values.add(quad * step).cast()).mul_add(x, *sum);
            }
        }
        if B == 2 {
            std::mem::swap(&mut sums[0], &mut resting);
        }
    }
    if B == 2 {
        sums[0] += resting;
    }
    let mut lanes = [zero; MAX_AREA];
    for (to, sum) in lanes.as_chunks_mut().0.iter_mut().zip(sums) {
        *to = sum.to_array();
    }
    let mut row_sums = [zero; B];
    for (row, sum) in row_sums.iter_mut().enumerate() {
        let terms = &lanes[row * pitch..][..B];
        *sum = terms[1..].iter().fold(terms[0], |sum, &term| sum + term);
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
