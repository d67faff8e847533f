//! `dense-gemm`: every position stored, for a matrix that is nearly full.
//!
//! Suits    any X and Y. A few columns stream A once, and more go to the `matrixmultiply` library,
//!          which allocates its packing buffers anew in each call.
//! Layout   row-major, with each row filled out to whole vectors.
//! Numerics the zeros that were filled in meet X like any entry, so a plan masks them. The order of
//!          each sum is fixed by the shape and the width.

mod narrow;
mod wide;

use std::sync::Mutex;

use sparse_format::{Csr, Format, Product, Shape};

use crate::blocks::threads_for;
use crate::kernel::{Preparation, Prepared};
use crate::output::Output;
use crate::pages::prefer_huge_pages;
use crate::simd::{LANES, Slot, Stored};
use crate::{Cpu, CpuError, Kernel, Scratch, pool};

struct Dense<T: Stored> {
    cpu: Cpu,
    shape: Shape,
    /// The vectors in a row.
    pitch: usize,
    values: Vec<Slot<T>>,
}

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation<T> {
    let (shape, pitch) = (csr.shape(), csr.shape().cols().div_ceil(LANES));
    let vectors = shape.rows().saturating_mul(pitch);
    Format::Dense.check_padding(csr.nnz(), vectors.saturating_mul(LANES), size_of::<T>())?;
    let mut values = Vec::new();
    let bytes = vectors * size_of::<Slot<T>>();
    values.try_reserve_exact(vectors).map_err(|_| CpuError::OutOfMemory { bytes })?;
    let blank = &mut values.spare_capacity_mut()[..vectors];
    prefer_huge_pages(blank);
    let threads = threads_for(cpu, vectors * LANES);
    let band = shape.rows().div_ceil(threads);
    let bands: Vec<_> = blank.chunks_mut((band * pitch).max(1)).map(Mutex::new).collect();
    pool::run(threads, bands.len(), &|task| {
        let mut lines = bands[task].lock().expect("one task takes each lock");
        for (row, line) in (task * band..).zip(lines.chunks_mut(pitch)) {
            line.fill(std::mem::MaybeUninit::new(Slot::zeros()));
            // SAFETY: the line was just filled.
            let line = unsafe { line.assume_init_mut() };
            let (columns, values) = csr.row(row);
            for (&col, &value) in columns.iter().zip(values) {
                line[col as usize / LANES].0[col as usize % LANES] = value;
            }
        }
    });
    drop(bands);
    // SAFETY: the bands cover this many vectors, and the pool has filled each of them.
    unsafe { values.set_len(vectors) };
    Ok(Box::new(Dense { cpu: cpu.clone(), shape, pitch, values }))
}

impl<T: Stored> Prepared<T> for Dense<T> {
    fn bytes(&self, _: Kernel) -> usize {
        size_of_val(&*self.values)
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let wide = if width > narrow::MAX_WIDTH { wide::scratch_len(self, width) } else { 0 };
        narrow::scratch_len(self, width).max(wide) * size_of::<T::Accumulator>()
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let is_narrow = product.width() <= narrow::MAX_WIDTH;
        let multiply = if is_narrow { narrow::multiply } else { wide::multiply };
        // SAFETY: our caller checked the operands and the scratch.
        unsafe { multiply(self, product.x(), Output::new(&mut product), scratch.as_mut_slice()) }
    }
}
