//! What all matrix-vector kernels share: threads, split rows, scaling and staged operands.
//!
//! A kernel sees X and Y as contiguous vectors of the accumulator type. Any other operand is
//! copied through scratch, one column at a time.

use std::marker::PhantomData;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::{Element, Product, Shape};

use crate::blocks::widen;
use crate::kernel::Prepared;
use crate::output::{Output, own_y};
use crate::partition::Partition;
use crate::simd::{LANES, Level, Stored, Sum, gather, on_simd};
use crate::{Cpu, Kernel, Scratch, pool};

/// A kernel for one column of X.
pub(crate) trait Spmv<T: Stored>: Send + Sync {
    fn bytes(&self) -> usize;

    /// Writes the rows and pieces of one task.
    ///
    /// # Safety
    /// `partition` is the one it was made for, `x` has an element for each column, `out` has one for
    /// each row and piece, and no other thread is running this task on `out`.
    unsafe fn run(
        &self,
        level: Level,
        partition: &Partition,
        task: usize,
        x: &[T::Accumulator],
        out: VectorOutput<'_, T::Accumulator>,
    );

    /// As for [`Prepared::set_values`].
    fn set_values(&mut self, _values: &[T]) -> bool {
        false
    }
}

/// Where sums go. Tasks share it, and each writes only its own rows and pieces.
#[derive(Clone, Copy)]
pub(crate) struct VectorOutput<'a, A> {
    y: *mut A,
    piece_sums: *mut A,
    alpha: A,
    beta: A,
    borrow: PhantomData<&'a mut [A]>,
}

// SAFETY: it writes only through unsafe methods, whose callers keep to their own elements.
unsafe impl<A: Send + Sync> Sync for VectorOutput<'_, A> {}

impl<A: Sum> VectorOutput<'_, A> {
    /// # Safety
    /// The row must exist, and be the calling task's own. The other setters ask the same.
    #[inline(always)]
    pub unsafe fn set_row(self, row: usize, sum: A) {
        // SAFETY: the caller vouches for the row.
        let y = unsafe { &mut *self.y.add(row) };
        *y = if self.beta.is_zero() { self.alpha * sum } else { self.alpha * sum + self.beta * *y };
    }

    /// For the rows at the end of a task that do not fill a vector or a block.
    #[inline(never)]
    pub unsafe fn set_few_rows(self, first: usize, sums: &[A]) {
        // SAFETY: the caller vouches for a row for each sum.
        (first..).zip(sums).for_each(|(row, &sum)| unsafe { self.set_row(row, sum) });
    }

    /// An output whose rows are this one's pieces.
    pub fn pieces_as_rows(self) -> Self {
        Self { y: self.piece_sums, alpha: A::one(), beta: A::zero(), ..self }
    }

    #[inline(always)]
    pub unsafe fn set_piece(self, piece: usize, sum: A) {
        // SAFETY: the caller vouches for the piece.
        unsafe { *self.piece_sums.add(piece) = sum };
    }

    #[inline(always)]
    pub unsafe fn set_adjacent_rows<S: Simd>(self, simd: S, first: usize, sums: A::Vector<S>) {
        // SAFETY: the caller vouches for all eight rows.
        let y = unsafe { &mut *self.y.add(first).cast::<[A; LANES]>() };
        let mut scaled = sums * self.alpha;
        if !self.beta.is_zero() {
            scaled += A::Vector::load_array_ref(simd, y) * self.beta;
        }
        scaled.store_array(y);
    }

    #[inline(always)]
    pub unsafe fn set_rows<S: Simd>(
        self,
        simd: S,
        base: usize,
        rows: &[u16; LANES],
        sums: A::Vector<S>,
    ) {
        // SAFETY: the caller vouches for all eight rows, and `base` is at most the least of them.
        unsafe {
            let y = self.y.add(base);
            let mut scaled = sums * self.alpha;
            if !self.beta.is_zero() {
                scaled += gather::<A, S, _>(simd, y, rows) * self.beta;
            }
            for (&row, value) in rows.iter().zip(scaled.to_array()) {
                *y.add(row.into()) = value;
            }
        }
    }
}

/// Runs an [`Spmv`] kernel on each column of the operands.
pub(crate) struct ByColumn<T> {
    kernel: Box<dyn Spmv<T>>,
    shape: Shape,
    partition: Partition,
    level: Level,
}

impl<T: Stored> ByColumn<T> {
    /// `kernel` was made for `partition`, from a matrix of this shape.
    pub fn boxed(
        cpu: &Cpu,
        shape: Shape,
        partition: Partition,
        kernel: Box<dyn Spmv<T>>,
    ) -> Box<dyn Prepared<T>> {
        Box::new(Self { kernel, shape, partition, level: cpu.level })
    }

    fn multiply_vector(
        &self,
        [alpha, beta]: [T::Accumulator; 2],
        x: &[T::Accumulator],
        y: &mut [T::Accumulator],
        piece_sums: &mut [T::Accumulator],
    ) {
        let Partition { threads, tasks, pieces } = &self.partition;
        let lengths = [self.shape.cols(), self.shape.rows(), pieces.len()];
        assert_eq!([x.len(), y.len(), piece_sums.len()], lengths);
        let (y, sums) = (y.as_mut_ptr(), piece_sums.as_mut_ptr());
        let out = VectorOutput { y, piece_sums: sums, alpha, beta, borrow: PhantomData };
        pool::run(*threads, tasks.len(), &|task| {
            // SAFETY: the lengths were asserted above, and the pool runs each task once.
            unsafe { self.kernel.run(self.level, &self.partition, task, x, out) };
        });
        // Pieces are added in a fixed order, so the result does not depend on the scheduling.
        let mut sums = piece_sums.iter().copied();
        for row in pieces.chunk_by(|left, right| left.row == right.row) {
            let sum = sums.by_ref().take(row.len()).fold(Default::default(), |a, b| a + b);
            // SAFETY: the partition names only rows of the matrix, and the tasks have ended.
            unsafe { out.set_row(row[0].row, sum) };
        }
    }
}

impl<T: Stored> Prepared<T> for ByColumn<T> {
    fn bytes(&self, _: Kernel) -> usize {
        self.kernel.bytes()
    }

    fn scratch_bytes(&self, _width: usize) -> usize {
        let padded = [self.shape.cols(), self.shape.rows()].map(|len| len.next_multiple_of(LANES));
        (padded[0] + padded[1] + self.partition.pieces.len()) * size_of::<T::Accumulator>()
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        self.kernel.set_values(values)
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let (rows, cols) = (self.shape.rows(), self.shape.cols());
        let (staged_x, rest) = scratch.as_mut_slice().split_at_mut(cols.next_multiple_of(LANES));
        let (sums, rest) = rest.split_at_mut(rows.next_multiple_of(LANES));
        let piece_sums = &mut rest[..self.partition.pieces.len()];
        let scales = [product.alpha(), product.beta()];
        let is_own_accumulator = T::DTYPE == T::Accumulator::DTYPE;
        let only_scales = !product.has_epilogue();
        for col in 0..product.width() {
            let x = match product.x().column_slice(col) {
                Some(x) if is_own_accumulator => bytemuck::cast_slice(x),
                _ => {
                    let (from, to) = ((col..col + 1, 0..staged_x.len()), staged_x.as_mut_ptr());
                    // SAFETY: this writes one row, as long as `staged_x`.
                    unsafe { widen(self.level, product.x().transposed(), from, (to, 0)) };
                    &staged_x[..cols]
                }
            };
            if is_own_accumulator
                && only_scales
                && let Some(y) = own_y(&mut product).column_slice_mut(col)
            {
                self.multiply_vector(scales, x, bytemuck::cast_slice_mut(y), piece_sums);
                continue;
            }
            self.multiply_vector([One::one(), Zero::zero()], x, &mut sums[..rows], piece_sums);
            let out = Output::new(&mut product);
            on_simd!(self.level, simd => {
                for (row, sums) in (0..rows).step_by(LANES).zip(sums.as_chunks().0) {
                    let sums = SimdBase::load_array_ref(simd, sums);
                    // SAFETY: our caller checked that Y has these rows, and no task is running.
                    unsafe { out.store_along_column(simd, (row, col), LANES.min(rows - row), sums) };
                }
            });
        }
    }
}
