//! `dense-gemm`: every position stored, for a matrix that is nearly full.
//!
//! Suits    any X and Y. Up to 24 columns stream A once, and more go to the `matrixmultiply`
//!          library, which allocates its packing buffers anew in each call.
//! Layout   row-major, with each row filled out to whole vectors.
//! Numerics the zeros that were filled in meet X like any entry, so a plan masks them. The order of
//!          each sum is fixed by the shape and the width.

mod narrow;
mod wide;

use std::sync::Mutex;

use sparse_format::internal::check_padding;
use sparse_format::{Csr, Format, Product, Shape};

use crate::kernel::{Preparation, Prepared};
use crate::memory::with_huge_pages;
use crate::output::Output;
use crate::pool::threads_for;
use crate::simd::{LANES, Slot, Stored};
use crate::{Cpu, Kernel, Scratch, pool};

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
    check_padding(Format::Dense, csr.nnz(), vectors.saturating_mul(LANES), size_of::<T>())?;
    let mut values = with_huge_pages(vectors)?;
    let blank = &mut values.spare_capacity_mut()[..vectors];
    let threads = threads_for(vectors * LANES, cpu.threads());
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

#[cfg(test)]
mod tests {
    use sparse_format::{Coo, FormatError, bf16};
    use tile_layout::{DenseLayout, DenseMut, DenseRef};

    use super::*;
    use crate::CpuMatrix;
    use crate::reference::Expected;

    fn laid_out<T: Stored>(a: &Csr<T>) -> (Kernel, Result<CpuMatrix<T>, crate::CpuError>) {
        let kernel = crate::kernels().find(|kernel| kernel.format() == Format::Dense).unwrap();
        (kernel, CpuMatrix::new(&Cpu::new().with_threads(3).unwrap(), &a.clone().into(), &[kernel]))
    }

    fn assert_exact<T: Stored>(rows: usize, cols: usize, width: usize) {
        let mut random = fastrand::Rng::with_seed(1);
        let mut integer = || T::from_f64(random.i8(-3..=3).into());
        let triplets = (0..rows * cols).map(|place| (place / cols, place % cols, integer()));
        let a = Coo::from_triplets((rows, cols), triplets).unwrap().to_csr().unwrap();
        let [x, old, bias] = [cols * width, rows * width, rows]
            .map(|len| (0..len).map(|_| integer()).collect::<Vec<_>>());
        let (kernel, matrix) = laid_out(&a);
        let matrix = matrix.unwrap();
        for layout in [DenseLayout::row_major, DenseLayout::col_major] {
            let (x, mut y) = (DenseRef::new(&x, layout(cols, width)).unwrap(), old.clone());
            let mut y = DenseMut::new(&mut y, layout(rows, width)).unwrap();
            let product =
                Product::new(&x, &mut y).with_beta(T::from_f64(-1.0).widen()).with_bias(&bias);
            let expected = Expected::new(&a, &product).unwrap();
            matrix.multiply(kernel, product, &mut matrix.scratch(width).unwrap()).unwrap();
            for (place, value) in expected.values().enumerate() {
                let found = *y.get_mut(place / width, place % width).unwrap();
                assert_eq!(found, T::from_f64(value), "{rows} x {cols} by {width}, at {place}");
            }
        }
    }

    #[test]
    fn edges_of_passes_tiles_and_steps_are_exact() {
        let narrow = [1, 2, 3, 7, 22, narrow::MAX_WIDTH].map(|width| (301, 259, width));
        let wide = [(1030, 13, 25), (9, 13, 1030), (70, 523, 51), (5, 0, 30)];
        for (rows, cols, width) in narrow.into_iter().chain(wide) {
            assert_exact::<f64>(rows, cols, width);
            assert_exact::<bf16>(rows, cols, width);
        }
    }

    #[test]
    fn a_large_and_nearly_empty_matrix_is_refused() {
        let a = Coo::from_triplets((8200, 4096), [(0, 0, 1.0)]).unwrap().to_csr().unwrap();
        let refusal = laid_out::<f64>(&a).1.unwrap_err();
        assert!(matches!(
            refusal,
            crate::CpuError::Format(FormatError::TooMuchPadding { bytes: 268_697_600, .. })
        ));
    }
}
