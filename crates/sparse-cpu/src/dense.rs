//! `dense-gemm`: every position stored, for a matrix that is nearly full.
//!
//! Suits    any X and Y.
//! Layout   that of `bsr-8` with every block present, and it runs that kernel's code.
//! Numerics the zeros that were filled in meet X like any entry, so a plan masks them.

use sparse_format::internal::check_padding;
use sparse_format::{Csr, Format};

use crate::blocks::{Blocks, Values};
use crate::kernel::Preparation;
use crate::memory::{collect, zeroed};
use crate::simd::Stored;
use crate::{Cpu, pool};

/// Larger blocks are no faster, and pad more.
const SIZE: usize = 8;

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation<T> {
    let shape = csr.shape();
    let (down, across) = (shape.rows().div_ceil(SIZE), shape.cols().div_ceil(SIZE));
    let (blocks, band) = (down * across, across * SIZE * SIZE);
    check_padding(Format::Dense, csr.nnz(), down * band, size_of::<T>())?;
    let offsets = collect((0..down + 1).map(|block_row| (block_row * across) as u32))?;
    let columns = collect((0..blocks).map(|block| (block % across) as u32))?;
    let grid = Csr::<i8>::new((down, across), offsets, columns, zeroed(blocks)?)?;

    let mut values = Values::zeros(SIZE, blocks)?;
    let threads = pool::threads_for(down * band, cpu.threads());
    let bands_each = down.div_ceil(threads);
    let parts = values.as_mut_slice().chunks_mut((bands_each * band).max(1));
    pool::for_each(threads, parts.enumerate(), |(part, values)| {
        for (values, block_row) in values.chunks_exact_mut(band).zip(part * bands_each..) {
            let lines = values.as_chunks_mut::<SIZE>().0;
            for (within, row) in (0..SIZE).zip(block_row * SIZE..shape.rows()) {
                let (columns, entries) = csr.row(row);
                for (&col, &value) in columns.iter().zip(entries) {
                    lines[col as usize][within] = value;
                }
            }
        }
    });
    Ok(Box::new(Blocks::new(cpu, shape, grid.pattern(), values)?))
}

#[cfg(test)]
mod tests {
    use sparse_format::{Coo, FormatError, Product, bf16};
    use tile_layout::{DenseLayout, DenseMut, DenseRef};

    use super::*;
    use crate::reference::Expected;
    use crate::{CpuMatrix, Kernel};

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
    fn edges_of_blocks_and_bands_are_exact() {
        for (rows, cols, width) in
            [(301, 259, 1), (37, 1030, 2), (1, 13, 25), (13, 1, 7), (5, 0, 30)]
        {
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
