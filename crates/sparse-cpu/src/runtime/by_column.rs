//! What all matrix-vector kernels share: threads, split rows, scaling and staged operands.
//!
//! A kernel sees X and Y as contiguous vectors of the accumulator type. Any other operand is
//! copied through scratch, up to eight columns at a time.

use std::marker::PhantomData;
use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::backend::AnyDense;
use sparse_format::{Element, Shape};

use crate::kernels::Prepared;
use crate::runtime::epilogue::Output;
use crate::runtime::memory::Shared;
use crate::runtime::partition::{Partition, aligned_share, steps};
use crate::runtime::pool;
use crate::runtime::widen::widen_at;
use crate::simd::{Index, Isa, Level, MAX_LANES, OCTET, Stored, Sum, gather};
use crate::{Cpu, Kernel, Scratch};

const STAGED_COLUMNS: usize = 8;

/// A kernel for one column of X.
pub(crate) trait Spmv<T: Stored>: Send + Sync {
    fn bytes(&self) -> usize;

    /// Writes the rows and pieces of one task.
    ///
    /// # Safety
    /// `partition` is the one it was made for, `x` has an element for each column, `out` has one for
    /// each row and piece, and no other thread is running this task on `out`.
    unsafe fn run(&self, job: Job<'_, T::Accumulator>);

    /// Whether it writes a row several times. Scaling each part could then overflow, or meet a zero,
    /// where scaling their sum would not.
    fn adds_up_rows(&self) -> bool {
        false
    }

    /// As for [`Prepared::set_values`].
    fn set_values(&mut self, _values: &[T]) -> bool {
        false
    }
}

/// One task of a partition, and its operands.
pub(crate) struct Job<'a, A> {
    pub level: Level,
    pub partition: &'a Partition,
    pub task: usize,
    pub x: &'a [A],
    pub out: VectorOutput<'a, A>,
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

    /// An output whose rows are this one's from `first` on.
    #[inline(always)]
    pub fn starting_at(self, first: usize) -> Self {
        Self { y: self.y.wrapping_add(first), ..self }
    }

    /// An output that adds to what this one wrote.
    pub fn adding(self) -> Self {
        Self { beta: A::one(), ..self }
    }

    /// An output whose rows are this one's pieces.
    pub fn pieces_as_rows(self) -> Self {
        Self { y: self.piece_sums, alpha: A::one(), beta: A::zero(), ..self }
    }

    #[inline(always)]
    pub unsafe fn set_adjacent_rows<S: Isa>(self, simd: S, first: usize, sums: A::Octet<S>) {
        // SAFETY: the caller vouches for all eight rows.
        let y = unsafe { &mut *self.y.add(first).cast::<[A; OCTET]>() };
        let mut scaled = sums * self.alpha;
        if !self.beta.is_zero() {
            scaled += A::Octet::load_array_ref(simd, y) * self.beta;
        }
        scaled.store_array(y);
    }

    #[inline(always)]
    pub unsafe fn set_rows<S: Isa>(self, simd: S, rows: &[u16; OCTET], sums: A::Octet<S>) {
        let y = self.y;
        // SAFETY: the caller vouches for all eight rows.
        unsafe {
            let mut scaled = sums * self.alpha;
            if !self.beta.is_zero() {
                scaled += gather::<A, S, _>(simd, y, rows) * self.beta;
            }
            // Every row is read before the first store: where speculative store bypass is off, as
            // on many virtual machines, a load waits for the address of each earlier store.
            for (row, value) in Index::unpack(rows).into_iter().zip(scaled.to_array()) {
                *y.add(row) = value;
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
    ) -> Box<dyn Prepared> {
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
            unsafe {
                self.kernel.run(Job { level: self.level, partition: &self.partition, task, x, out })
            };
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

impl<T: Stored> Prepared for ByColumn<T> {
    fn bytes(&self) -> usize {
        self.kernel.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let staged =
            (pitch(self.shape.cols()) + pitch(self.shape.rows())) * width.min(STAGED_COLUMNS);
        (staged + self.partition.pieces.len()) * size_of::<T::Accumulator>()
    }

    fn set_values(&mut self, values: &[u8]) -> bool {
        self.kernel.set_values(bytemuck::cast_slice(values))
    }

    unsafe fn multiply(&self, _: Kernel, x: AnyDense<'_>, out: Output<'_>, scratch: &mut Scratch) {
        let (rows, cols) = (self.shape.rows(), self.shape.cols());
        let (width, x_pitch, y_pitch) = (x.layout().cols(), pitch(cols), pitch(rows));
        let has_columns = [x.layout(), out.layout()].map(|of| of.has_contiguous_columns());
        // A line of a row-major operand holds several columns, so those share their trips to it.
        let pass = if has_columns == [true; 2] { 1 } else { width.min(STAGED_COLUMNS) };
        let (staged_x, rest) = scratch.as_mut_slice().split_at_mut(pass * x_pitch);
        let (sums, rest) = rest.split_at_mut(pass * y_pitch);
        let piece_sums = &mut rest[..self.partition.pieces.len()];
        let own_x = x.typed::<T::Accumulator>().filter(|_| has_columns[0]);
        let writes_y = out.dtype() == T::Accumulator::DTYPE && has_columns[1];
        let factors = (out.only_factors::<T::Accumulator>())
            .filter(|[alpha, _]| writes_y && (alpha.is_one() || !self.kernel.adds_up_rows()));
        for own in steps(0..width, pass) {
            if own_x.is_none() {
                self.stage(x, own.clone(), staged_x);
            }
            for (place, col) in own.clone().enumerate() {
                let x = own_x.and_then(|x| x.column_slice(col));
                let x = x.unwrap_or_else(|| &staged_x[place * x_pitch..][..cols]);
                let y = match factors {
                    // SAFETY: `writes_y` found a contiguous column of this type, and our caller
                    // checked that Y has the matrix's rows and X's columns.
                    Some(_) => unsafe {
                        std::slice::from_raw_parts_mut(out.at(0, col).cast(), rows)
                    },
                    None => &mut sums[place * y_pitch..][..rows],
                };
                self.multiply_vector(
                    factors.unwrap_or([One::one(), Zero::zero()]),
                    x,
                    y,
                    piece_sums,
                );
            }
            if factors.is_none() {
                // SAFETY: our caller checked Y, as above.
                unsafe { self.finish(sums, own, out) };
            }
        }
    }
}

/// How far apart staged columns of this length are. The gap keeps them from sharing cache sets.
fn pitch(len: usize) -> usize {
    const { assert!(MAX_LANES <= 16) };
    len.next_multiple_of(16) | 16
}

impl<T: Stored> ByColumn<T> {
    /// Shares `len` rows of `width` columns among threads, in whole vectors that may pass the end.
    fn for_rows(&self, len: usize, width: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        let threads = pool::threads_for(len * width, self.partition.threads);
        let lanes = self.level.lanes::<T>();
        let len = len.next_multiple_of(lanes);
        pool::run(threads, threads, &|index| task(aligned_share(len, lanes, threads, index)));
    }

    /// Copies these columns of X, each to its own `pitch` of `staged`.
    fn stage(&self, x: AnyDense<'_>, cols: Range<usize>, staged: &mut [T::Accumulator]) {
        let (len, pitch) = (self.shape.cols(), pitch(self.shape.cols()));
        let staged = Shared(staged[..cols.len() * pitch].as_mut_ptr());
        self.for_rows(len, cols.len(), &|rows| {
            let to = (staged.at(rows.start), pitch);
            // SAFETY: `staged` was cut to these columns, and `for_rows` parts the tasks' rows.
            unsafe { widen_at(self.level, x.transposed(), (cols.clone(), rows), to) };
        });
    }

    /// Takes staged columns of sums into Y.
    ///
    /// # Safety
    /// Y has the matrix's rows, and these columns.
    unsafe fn finish(&self, sums: &[T::Accumulator], cols: Range<usize>, out: Output<'_>) {
        let (len, pitch) = (self.shape.rows(), pitch(self.shape.rows()));
        self.for_rows(len, cols.len(), &|rows| {
            let (sums, rows) = (&sums[rows.start..], rows.start..rows.end.min(len));
            // SAFETY: our caller vouches for Y, `for_rows` parts the tasks' rows, and `pitch` leaves
            // whole vectors.
            unsafe { out.store_columns(self.level, (rows, cols.clone()), (sums.as_ptr(), pitch)) }
        });
    }
}
