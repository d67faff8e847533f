//! `csr-wide`: a stretch of one output row in registers, gaining a row of X for each entry.
//!
//! Suits    an X of several columns whose rows are contiguous. Other strides take a scalar path.
//! Numerics sums in entry order.

use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::{Csr, Product};
use tile_layout::DenseRef;

use crate::kernel::Prepared;
use crate::output::Output;
use crate::partition::RowTasks;
use crate::simd::{LANES, Level, Stored, Vector, on_simd, prefetch, zeros};
use crate::{Cpu, Kernel, Scratch, pool};

/// Far enough ahead to hide a last-level cache hit behind the entries between.
const PREFETCH_ENTRIES: usize = 12;
const CACHE_LINE: usize = 64;

pub(crate) struct CsrSpmm<T> {
    csr: Arc<Csr<T>>,
    level: Level,
    threads: usize,
}

impl<T: Stored> CsrSpmm<T> {
    pub fn new(cpu: &Cpu, csr: Arc<Csr<T>>) -> Self {
        Self { csr, level: cpu.level, threads: cpu.threads() }
    }
}

impl<T: Stored> Prepared<T> for CsrSpmm<T> {
    fn bytes(&self, _: Kernel) -> usize {
        crate::csr::bytes(&self.csr)
    }

    fn scratch_bytes(&self, _width: usize) -> usize {
        0
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, _: &mut Scratch) {
        let tasks = RowTasks::new(self.csr.pattern(), 1 + product.width() / 4, self.threads);
        let job = Job { csr: &self.csr, x: product.x(), out: Output::new(&mut product) };
        pool::run(tasks.threads, tasks.tasks, &|task| {
            // SAFETY: our caller checked the shapes, and tasks have disjoint rows.
            on_simd!(self.level, simd => unsafe { job.run(simd, tasks.rows(task)) });
        });
    }
}

struct Job<'a, T: Stored> {
    csr: &'a Csr<T>,
    x: DenseRef<'a, T>,
    out: Output<'a, T>,
}

impl<T: Stored> Job<'_, T> {
    /// # Safety
    /// X and Y fit the matrix, and no other thread is running these rows. The methods below ask
    /// that too, and that the columns they are given exist.
    #[inline(always)]
    unsafe fn run<S: Simd>(&self, simd: S, rows: Range<usize>) {
        let width = self.out.layout().cols();
        let vector_width = if self.x.layout().col_stride() == 1 { width } else { 0 };
        for row in rows {
            let mut col = 0;
            // SAFETY: each loop's condition keeps its columns within the width.
            unsafe {
                while col + 4 * LANES <= vector_width {
                    self.vectors::<S, 4>(simd, row, col);
                    col += 4 * LANES;
                }
                while col + LANES <= vector_width {
                    self.vectors::<S, 1>(simd, row, col);
                    col += LANES;
                }
                while col + 4 <= width {
                    self.scalars::<S, 4>(simd, row, col);
                    col += 4;
                }
                for col in col..width {
                    self.scalars::<S, 1>(simd, row, col);
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn vectors<S: Simd, const N: usize>(&self, simd: S, row: usize, first: usize) {
        let x_row = |col: u32| {
            self.x.as_ptr().wrapping_add(col as usize * self.x.layout().row_stride() + first)
        };
        let (columns, values) = (self.csr.pattern().columns(), self.csr.values());
        let mut sums = [zeros::<T::Accumulator, S>(simd); N];
        for entry in self.csr.pattern().row_range(row) {
            if let Some(&ahead) = columns.get(entry + PREFETCH_ENTRIES) {
                for offset in (0..N * LANES).step_by(CACHE_LINE / size_of::<T>()) {
                    prefetch(x_row(ahead).wrapping_add(offset));
                }
            }
            let value = Vector::<T, S>::splat(simd, values[entry].widen());
            // SAFETY: each column is a row of X, and `run` saw that X's rows are contiguous.
            let x = unsafe { &*x_row(columns[entry]).cast::<[[T; LANES]; N]>() };
            for (sum, x) in sums.iter_mut().zip(x) {
                *sum = value.mul_add(T::load(simd, x), *sum);
            }
        }
        for (index, sum) in sums.into_iter().enumerate() {
            // SAFETY: these are the columns our caller vouches for.
            unsafe { self.out.store_along_row(simd, (row, first + index * LANES), LANES, sum) };
        }
    }

    #[inline(always)]
    unsafe fn scalars<S: Simd, const N: usize>(&self, simd: S, row: usize, first: usize) {
        let layout = self.x.layout();
        let (columns, values) = self.csr.row(row);
        let mut sums = [T::Accumulator::zero(); LANES];
        for (&col, value) in columns.iter().zip(values) {
            for (sum, x_col) in sums[..N].iter_mut().zip(first..) {
                let offset = col as usize * layout.row_stride() + x_col * layout.col_stride();
                // SAFETY: each column is a row of X, and our caller vouches for `x_col`.
                *sum += value.widen() * unsafe { *self.x.as_ptr().add(offset) }.widen();
            }
        }
        // SAFETY: these are the columns our caller vouches for.
        unsafe {
            self.out.store_along_row(simd, (row, first), N, SimdBase::load_array(simd, sums))
        };
    }
}
