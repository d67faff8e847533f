//! What all matrix-vector kernels share: threads, split rows, scaling and staged operands.
//!
//! A kernel sees X and Y as contiguous vectors of the accumulator type. Any other operand is
//! copied through scratch, one column at a time.

use std::marker::PhantomData;
use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::{Csr, Element, Product, Shape};
use tile_layout::DenseRef;

use crate::kernel::Prepared;
use crate::output::{Output, own_y};
use crate::partition::Partition;
use crate::simd::{LANES, Level, Stored, Sum, gather, on_simd};
use crate::{Cpu, Kernel, Scratch, pool};

/// A kernel for one column of X.
pub(crate) trait Spmv: Send + Sync {
    type Value: Stored;

    fn new(csr: Arc<Csr<Self::Value>>, partition: &Partition) -> Self;

    fn bytes(&self) -> usize;

    /// Writes the rows and pieces of one task.
    ///
    /// # Safety
    /// `partition` is the one given to `new`, `x` has an element for each column, `out` has one for
    /// each row and piece, and no other thread is running this task on `out`.
    unsafe fn run<S: Simd>(
        &self,
        simd: S,
        partition: &Partition,
        task: usize,
        x: &[Accumulator<Self>],
        out: VectorOutput<'_, Accumulator<Self>>,
    );
}

type Accumulator<K> = <<K as Spmv>::Value as Element>::Accumulator;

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
pub(crate) struct ByColumn<K> {
    kernel: K,
    shape: Shape,
    partition: Partition,
    level: Level,
}

impl<K: Spmv> ByColumn<K> {
    pub fn new(cpu: &Cpu, csr: Arc<Csr<K::Value>>) -> Self {
        let partition = Partition::splitting_rows(csr.pattern(), cpu.threads());
        Self { shape: csr.shape(), kernel: K::new(csr, &partition), partition, level: cpu.level }
    }

    fn multiply_vector(
        &self,
        [alpha, beta]: [Accumulator<K>; 2],
        x: &[Accumulator<K>],
        y: &mut [Accumulator<K>],
        piece_sums: &mut [Accumulator<K>],
    ) {
        let Partition { threads, tasks, pieces } = &self.partition;
        let lengths = [self.shape.cols(), self.shape.rows(), pieces.len()];
        assert_eq!([x.len(), y.len(), piece_sums.len()], lengths);
        let (y, sums) = (y.as_mut_ptr(), piece_sums.as_mut_ptr());
        let out = VectorOutput { y, piece_sums: sums, alpha, beta, borrow: PhantomData };
        pool::run(*threads, tasks.len(), &|task| {
            // SAFETY: the lengths were asserted above, and the pool runs each task once.
            on_simd!(self.level, simd => unsafe {
                self.kernel.run(simd, &self.partition, task, x, out)
            });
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

impl<K: Spmv> Prepared<K::Value> for ByColumn<K> {
    fn bytes(&self, _: Kernel) -> usize {
        self.kernel.bytes()
    }

    fn scratch_bytes(&self, _width: usize) -> usize {
        let padded_rows = self.shape.rows().next_multiple_of(LANES);
        (self.partition.pieces.len() + self.shape.cols() + padded_rows)
            * size_of::<Accumulator<K>>()
    }

    unsafe fn multiply(
        &self,
        _: Kernel,
        mut product: Product<'_, K::Value>,
        scratch: &mut Scratch,
    ) {
        let rows = self.shape.rows();
        let (piece_sums, rest) = scratch.as_mut_slice().split_at_mut(self.partition.pieces.len());
        let (staged_x, sums) = rest.split_at_mut(self.shape.cols());
        let scales = [product.alpha(), product.beta()];
        let is_own_accumulator = K::Value::DTYPE == Accumulator::<K>::DTYPE;
        let only_scales = !product.has_epilogue();
        for col in 0..product.width() {
            let x = match product.x().column_slice(col) {
                Some(x) if is_own_accumulator => bytemuck::cast_slice(x),
                _ => stage(product.x(), col, staged_x),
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

fn stage<'a, T: Element>(
    view: DenseRef<'_, T>,
    col: usize,
    staged: &'a mut [T::Accumulator],
) -> &'a [T::Accumulator] {
    for (row, wide) in staged.iter_mut().enumerate() {
        *wide = view.get(row, col).expect("the operand's shape was checked").widen();
    }
    staged
}
