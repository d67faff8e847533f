//! One product on the caller's own list of entries, which are scattered as they come.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use sparse_format::backend::{AnyDense, Words};
use sparse_format::{Dtype, Element, MAX_EXTENT, Product, Shape};

use crate::runtime::entries::{BATCH, Batch, Entries, Take};
use crate::runtime::epilogue::Output;
use crate::runtime::partition::{MIN_THREAD_COST, steps};
use crate::runtime::pool;
use crate::runtime::scatter::Scatter;
use crate::simd::on_octets;
use crate::{Cpu, CpuError, Scratch};

/// The transpose of a list whose indices have been checked, since that is what a scatter reads.
struct Transposed<'a> {
    indices: [Words<'a>; 2],
    values: &'a [u8],
    value_size: usize,
    parts: usize,
}

impl Entries for Transposed<'_> {
    fn count(&self) -> usize {
        self.indices[0].count()
    }

    fn parts(&self) -> usize {
        self.parts
    }

    fn list(&self, part: usize, take: Take<'_>) {
        fn narrow<'a>(words: Words<'a>, room: &'a mut [u32; BATCH]) -> &'a [u32] {
            match words {
                Words::Narrow(words) => words,
                Words::Wide(words) => {
                    room.iter_mut().zip(words).for_each(|(to, &word)| *to = word as u32);
                    &room[..words.len()]
                }
            }
        }
        let [first, second] = &mut [[0; BATCH]; 2];
        for own in steps(pool::share(self.count(), self.parts, part), BATCH) {
            take(Batch {
                values: &self.values[own.start * self.value_size..own.end * self.value_size],
                columns: narrow(self.indices[0].slice(own.clone()), first),
                rows: narrow(self.indices[1].slice(own), second),
            });
        }
    }
}

impl Cpu {
    /// Multiplies by the matrix with these rows, columns and values. It gives `None` unless they are
    /// a valid matrix of `f32` or `f64`, and the product is not transposed. It is not API.
    #[doc(hidden)]
    pub fn multiply_list<T: Element>(
        &self,
        shape: Shape,
        indices: [Words<'_>; 2],
        values: &[T],
        mut product: Product<'_, T>,
    ) -> Option<Result<(), CpuError>> {
        let (count, limits) = (values.len(), [shape.rows(), shape.cols()]);
        let is_plain = matches!(T::DTYPE, Dtype::F32 | Dtype::F64) && !product.is_transposed();
        let fits = indices.iter().all(|words| words.count() == count)
            && limits.iter().all(|&limit| limit <= MAX_EXTENT);
        let parts = (count / MIN_THREAD_COST).clamp(1, self.threads());
        (is_plain && fits && self.are_below(indices, limits, parts)).then(|| {
            product.check(shape)?;
            let (x, out) = (AnyDense::new(product.x()), Output::new(&mut product));
            let (values, value_size) = (bytemuck::cast_slice(values), size_of::<T>());
            let entries = &Transposed { indices, values, value_size, parts };
            let scatter = Scatter { cpu: self, entries, shape, rows_of: None };
            if out.layout().rows() > 0 && out.layout().cols() > 0 {
                let scratch = &mut Scratch::new(scatter.scratch_bytes_for(x, &out))?;
                // SAFETY: the indices and the operands were checked, and the scratch is made for them.
                unsafe { scatter.multiply(x, out, scratch) };
            }
            Ok(())
        })
    }

    fn are_below(&self, indices: [Words<'_>; 2], limits: [usize; 2], threads: usize) -> bool {
        let are_below = AtomicBool::new(true);
        pool::run(threads, threads, &|task| {
            for (words, limit) in indices.into_iter().zip(limits) {
                let own = words.slice(pool::share(words.count(), threads, task));
                are_below.fetch_and(on_octets!(self.level, _simd => own.are_below(limit)), Relaxed);
            }
        });
        are_below.into_inner()
    }
}
