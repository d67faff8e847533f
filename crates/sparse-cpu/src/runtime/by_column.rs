//! What all matrix-vector kernels share: threads, split rows, scaling and staged operands.
//!
//! A kernel sees X and Y as contiguous vectors of the accumulator type. Any other operand is
//! copied through scratch. A wide X is [scattered](super::scatter), which reads the matrix once for
//! many columns.

use std::ops::Range;

use num_traits::{One, Zero};
use sparse_format::backend::AnyDense;
use sparse_format::{Element, Shape};

use crate::kernels::Prepared;
use crate::runtime::entries::{Entries, Take};
use crate::runtime::epilogue::Output;
use crate::runtime::memory::{Shared, held};
use crate::runtime::partition::{Partition, aligned_share, steps};
use crate::runtime::pool;
use crate::runtime::scatter::Scatter;
use crate::runtime::slots::Visit;
use crate::runtime::vector_output::VectorOutput;
use crate::runtime::widen::widen_at;
use crate::simd::{Level, MAX_LANES, Stored, Sum};
use crate::{Cpu, Kernel, Scratch};

/// A kernel for one column of X.
pub(crate) trait Spmv<T: Stored>: Sync {
    /// How many rows of the matrix each of its partition's stands for.
    fn rows_per_unit(&self) -> usize {
        1
    }

    /// From this width, one reading of the entries beats one for each column (`cargo xtask bench jobs/forced`).
    fn least_scattered_width(&self) -> usize {
        4
    }

    /// Lists the entries of one task's rows and pieces, as [`Entries::list`] does.
    fn list(&self, level: Level, partition: &Partition, task: usize, take: Take<'_>);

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
}

/// An [`Spmv`] kernel that owns its layout. The methods are those of [`Prepared`].
pub(crate) trait OwnedSpmv<T: Stored>: Spmv<T> + Send {
    fn bytes(&self) -> usize;

    fn held_bytes(&self) -> usize;

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool;

    fn set_values(&mut self, _values: &[T]) {
        unreachable!("it has slots");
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

/// Runs an [`Spmv`] kernel, which was made for its partition, on each column of the operands.
pub(crate) struct ByColumn {
    cpu: Cpu,
    shape: Shape,
    nnz: usize,
    partition: Partition,
}

/// How one product uses the scratch.
#[derive(Clone, Copy)]
struct Staging<A> {
    /// The columns that are staged together.
    pass: usize,
    stages_x: bool,
    /// `alpha` and `beta`, if the kernel can write Y itself.
    factors: Option<[A; 2]>,
}

impl ByColumn {
    pub fn new(cpu: &Cpu, shape: Shape, nnz: usize, partition: Partition) -> Self {
        Self { cpu: cpu.clone(), shape, nnz, partition }
    }

    pub fn with<T: Stored>(self, kernel: impl OwnedSpmv<T> + 'static) -> Box<dyn Prepared> {
        Box::new(Owned { by_column: self, kernel: Box::new(kernel) })
    }

    pub fn held_bytes(&self) -> usize {
        held(&self.partition.tasks) + held(&self.partition.pieces)
    }

    fn multiply_vector<T: Stored>(
        &self,
        kernel: &dyn Spmv<T>,
        factors: [T::Accumulator; 2],
        x: &[T::Accumulator],
        y: &mut [T::Accumulator],
        piece_sums: &mut [T::Accumulator],
    ) {
        let Partition { threads, tasks, pieces } = &self.partition;
        let lengths = [self.shape.cols(), self.shape.rows(), pieces.len()];
        assert_eq!([x.len(), y.len(), piece_sums.len()], lengths);
        let out = VectorOutput::new(factors, y, piece_sums.as_mut_ptr());
        pool::run(*threads, tasks.len(), &|task| {
            // SAFETY: the lengths were asserted above, and the pool runs each task once.
            unsafe {
                kernel.run(Job { level: self.cpu.level, partition: &self.partition, task, x, out })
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

    fn with_scatter<T: Stored, R>(
        &self,
        kernel: &dyn Spmv<T>,
        run: impl FnOnce(Scatter<'_>) -> R,
    ) -> R {
        let edge = |unit: usize| self.shape.rows().min(unit * kernel.rows_per_unit());
        let rows_of = &|task| {
            edge(self.partition.rows_of(task).start)..edge(self.partition.rows_of(task).end)
        };
        let entries = &Borrowed { by_column: self, kernel };
        run(Scatter { cpu: &self.cpu, entries, shape: self.shape, rows_of: Some(rows_of) })
    }

    fn staging<T: Stored>(
        &self,
        kernel: &dyn Spmv<T>,
        x: AnyDense<'_>,
        out: &Output<'_>,
    ) -> Staging<T::Accumulator> {
        let has_columns = [x.layout(), out.layout()].map(|of| of.has_contiguous_columns());
        let writes_y = out.dtype() == T::Accumulator::DTYPE && has_columns[1];
        Staging {
            // A line of a row-major operand holds several columns, so those share their trips to it.
            pass: if has_columns == [true; 2] { 1 } else { x.layout().cols() },
            stages_x: x.dtype() != T::Accumulator::DTYPE || !has_columns[0],
            factors: (out.only_factors::<T::Accumulator>())
                .filter(|[alpha, _]| writes_y && (alpha.is_one() || !kernel.adds_up_rows())),
        }
    }

    /// The accumulators of the staged X, of the staged Y, and of the pieces.
    fn lens<A>(&self, Staging { pass, stages_x, factors }: Staging<A>) -> [usize; 3] {
        let len = |is_staged: bool, rows| usize::from(is_staged) * pass * pitch(rows);
        [
            len(stages_x, self.shape.cols()),
            len(factors.is_none(), self.shape.rows()),
            self.partition.pieces.len(),
        ]
    }

    /// Enough for any operands of up to this width.
    pub fn scratch_bytes<T: Stored>(&self, kernel: &dyn Spmv<T>, width: usize) -> usize {
        let (size, least) = (size_of::<T::Accumulator>(), kernel.least_scattered_width());
        let lens =
            self.lens::<()>(Staging { pass: width.min(least - 1), stages_x: true, factors: None });
        let scattered = || self.with_scatter(kernel, |scatter| scatter.scratch_bytes(width, size));
        (lens.iter().sum::<usize>() * size).max(if width < least { 0 } else { scattered() })
    }

    /// Enough for these operands.
    pub fn scratch_bytes_for<T: Stored>(
        &self,
        kernel: &dyn Spmv<T>,
        x: AnyDense<'_>,
        out: &Output<'_>,
    ) -> usize {
        assert!(x.layout().cols() < kernel.least_scattered_width());
        self.lens(self.staging(kernel, x, out)).iter().sum::<usize>() * size_of::<T::Accumulator>()
    }

    /// # Safety
    /// As for [`Prepared::multiply`], and the kernel was made for this partition and shape.
    pub unsafe fn multiply<T: Stored>(
        &self,
        kernel: &dyn Spmv<T>,
        x: AnyDense<'_>,
        out: Output<'_>,
        scratch: &mut Scratch,
    ) {
        let (rows, cols) = (self.shape.rows(), self.shape.cols());
        let (width, x_pitch, y_pitch) = (x.layout().cols(), pitch(cols), pitch(rows));
        if width >= kernel.least_scattered_width() {
            // SAFETY: our caller vouches for the operands.
            return self
                .with_scatter(kernel, |scatter| unsafe { scatter.multiply(x, out, scratch) });
        }
        let staging @ Staging { pass, stages_x, factors } = self.staging(kernel, x, &out);
        let [x_len, y_len, pieces] = self.lens(staging);
        let (staged_x, rest) = scratch.as_mut_slice().split_at_mut(x_len);
        let (sums, rest) = rest.split_at_mut(y_len);
        let piece_sums = &mut rest[..pieces];
        let own_x = x.typed::<T::Accumulator>().filter(|_| !stages_x);
        for own in steps(0..width, pass) {
            if stages_x {
                self.stage(x, own.clone(), staged_x);
            }
            for (place, col) in own.clone().enumerate() {
                let x = own_x.and_then(|x| x.column_slice(col));
                let x = x.unwrap_or_else(|| &staged_x[place * x_pitch..][..cols]);
                let y = match factors {
                    // SAFETY: `staging` found a contiguous column of this type, and our caller
                    // checked that Y has the matrix's rows and X's columns.
                    Some(_) => unsafe {
                        std::slice::from_raw_parts_mut(out.at(0, col).cast(), rows)
                    },
                    None => &mut sums[place * y_pitch..][..rows],
                };
                self.multiply_vector(
                    kernel,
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

impl ByColumn {
    /// Shares `len` rows of `width` columns among threads, in whole vectors that may pass the end.
    fn for_rows(&self, len: usize, width: usize, task: &(dyn Fn(Range<usize>) + Sync)) {
        let threads = pool::threads_for(len * width, self.partition.threads);
        let lanes = self.cpu.level.lanes_of::<f32>();
        let len = len.next_multiple_of(lanes);
        pool::run(threads, threads, &|index| task(aligned_share(len, lanes, threads, index)));
    }

    /// Copies these columns of X, each to its own `pitch` of `staged`.
    fn stage<A: Sum>(&self, x: AnyDense<'_>, cols: Range<usize>, staged: &mut [A]) {
        let (len, pitch) = (self.shape.cols(), pitch(self.shape.cols()));
        let staged = Shared(staged[..cols.len() * pitch].as_mut_ptr());
        self.for_rows(len, cols.len(), &|rows| {
            let to = (staged.at(rows.start), pitch);
            // SAFETY: `staged` was cut to these columns, and `for_rows` parts the tasks' rows.
            unsafe { widen_at(self.cpu.level, x.transposed(), (cols.clone(), rows), to) };
        });
    }

    /// Takes staged columns of sums into Y.
    ///
    /// # Safety
    /// Y has the matrix's rows, and these columns.
    unsafe fn finish<A: Sum>(&self, sums: &[A], cols: Range<usize>, out: Output<'_>) {
        let (len, pitch) = (self.shape.rows(), pitch(self.shape.rows()));
        self.for_rows(len, cols.len(), &|rows| {
            let (sums, rows) = (&sums[rows.start..], rows.start..rows.end.min(len));
            // SAFETY: our caller vouches for Y, `for_rows` parts the tasks' rows, and `pitch` leaves
            // whole vectors.
            unsafe {
                out.store_columns(self.cpu.level, (rows, cols.clone()), (sums.as_ptr(), pitch))
            }
        });
    }
}

/// A kernel's tasks, as the parts of its entries.
struct Borrowed<'a, T> {
    by_column: &'a ByColumn,
    kernel: &'a dyn Spmv<T>,
}

struct Owned<T> {
    by_column: ByColumn,
    kernel: Box<dyn OwnedSpmv<T>>,
}

macro_rules! entries {
    ($($type:ty),*) => {$(
        impl<T: Stored> Entries for $type {
            fn count(&self) -> usize {
                self.by_column.nnz
            }

            fn parts(&self) -> usize {
                self.by_column.partition.tasks.len()
            }

            fn list(&self, part: usize, take: Take<'_>) {
                self.kernel.list(self.by_column.cpu.level, &self.by_column.partition, part, take);
            }
        }
    )*};
}

entries!(Borrowed<'_, T>, Owned<T>);

impl<T: Stored> Prepared for Owned<T> {
    fn bytes(&self) -> usize {
        self.kernel.bytes()
    }

    fn held_bytes(&self) -> usize {
        self.kernel.held_bytes() + self.by_column.held_bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.by_column.scratch_bytes(&*self.kernel, width)
    }

    unsafe fn multiply(&self, _: Kernel, x: AnyDense<'_>, out: Output<'_>, scratch: &mut Scratch) {
        // SAFETY: the kernel was made for this partition, and our caller vouches for the rest.
        unsafe { self.by_column.multiply(&*self.kernel, x, out, scratch) }
    }

    fn visit_slots(&mut self, visit: Visit<'_>) -> bool {
        self.kernel.visit_slots(visit)
    }

    fn set_values(&mut self, values: &[u8]) {
        self.kernel.set_values(bytemuck::cast_slice(values));
    }
}
