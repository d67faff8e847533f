//! Every kernel against the oddest views that safe code can make.
//!
//! Each buffer ends with its view, so that a memory checker sees a step past it.

use sparse_cpu::reference::Expected;
use sparse_cpu::{Cpu, CpuError, CpuMatrix, Kernel};
use sparse_format::{Coo, Csr, E4m3, Element, Matrix, Product, bf16};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

/// Small enough to sum exactly in any order.
fn integer<T: Element>(place: usize) -> T {
    T::from_f64((place * 7 % 5) as f64 - 2.0)
}

/// Half full, so that every format takes it.
fn matrix<T: Element>(rows: usize, cols: usize) -> Csr<T> {
    let kept = (0..rows * cols).filter(|place| (place + place / cols).is_multiple_of(2));
    let triplets = kept.map(|place| (place / cols, place % cols, integer(place)));
    Coo::from_triplets((rows, cols), triplets).unwrap().to_csr().unwrap()
}

fn laid_out<T: Element>(a: &Csr<T>, threads: usize) -> Vec<(Kernel, CpuMatrix<T>)> {
    let (cpu, a) = (Cpu::new().with_threads(threads).unwrap(), Matrix::from(a.clone()));
    let lay_out = |kernel: Kernel| {
        let format = kernel.format();
        let a = if format.is_structured() { a.convert(format).unwrap() } else { a.clone() };
        (kernel, CpuMatrix::new(&cpu, &a, &[kernel]).unwrap())
    };
    sparse_cpu::kernels()
        .filter(|kernel| kernel.supports(kernel.format(), T::DTYPE))
        .map(lay_out)
        .collect()
}

/// Gives an extent that is never stepped along the largest stride.
fn layout(rows: usize, cols: usize, [down, across]: [usize; 2]) -> DenseLayout {
    let stride = |extent, stride| if extent > 1 { stride } else { usize::MAX };
    DenseLayout::strided(rows, cols, stride(rows, down), stride(cols, across))
}

/// One element, which puts the view off any vector's alignment, and then the view's span.
fn buffer<T: Element>(layout: DenseLayout) -> Box<[T]> {
    let last =
        || (layout.rows() - 1) * layout.row_stride() + (layout.cols() - 1) * layout.col_stride();
    (0..if layout.is_empty() { 1 } else { last() + 2 }).map(integer).collect()
}

fn assert_exact<T: Element>(
    (a, kernels): (&Csr<T>, &[(Kernel, CpuMatrix<T>)]),
    x_layout: DenseLayout,
    y_layout: DenseLayout,
) {
    let (x, old, width) = (buffer::<T>(x_layout), buffer::<T>(y_layout), x_layout.cols());
    let (x, one) = (DenseRef::new(&x[1..], x_layout).unwrap(), T::from_f64(1.0).widen());
    let mut wanted = old.clone();
    let mut y = DenseMut::new(&mut wanted[1..], y_layout).unwrap();
    let expected = Expected::new(a, &Product::new(&x, &mut y).with_beta(one)).unwrap();
    for (place, value) in expected.values().enumerate() {
        *y.get_mut(place / width, place % width).unwrap() = T::from_f64(value);
    }
    for (kernel, matrix) in kernels {
        let (mut found, mut scratch) = (old.clone(), matrix.scratch(width).unwrap());
        let mut y = DenseMut::new(&mut found[1..], y_layout).unwrap();
        matrix.multiply(*kernel, Product::new(&x, &mut y).with_beta(one), &mut scratch).unwrap();
        assert!(found == wanted, "{kernel:?}, {matrix:?}, from {x_layout} to {y_layout}");
    }
}

fn assert_odd_views<T: Element>() {
    for (rows, cols) in [(0, 4), (3, 0), (1, 4), (9, 36)] {
        let a = matrix::<T>(rows, cols);
        let kernels = laid_out(&a, 1);
        for width in [0, 1, 3, 17] {
            let outputs = [[width, 1], [1, rows], [2 * width + 1, 2]].into_iter().cycle();
            for (x, y) in [[0, 0], [0, 1], [1, 0], [1, 1], [3, 2], [width, 1]].iter().zip(outputs) {
                assert_exact((&a, &kernels), layout(cols, width, *x), layout(rows, width, y));
            }
        }
    }
}

#[test]
fn zero_overlapping_and_unused_strides_are_exact() {
    assert_odd_views::<f64>();
    assert_odd_views::<bf16>();
    assert_odd_views::<i8>();
    assert_odd_views::<E4m3>();
}

#[test]
fn columns_staged_by_several_threads_are_exact() {
    let (size, width) = (8301, 11);
    let triplets = (0..2 * size).map(|place| (place / 2, place * 31 % size, integer::<f32>(place)));
    let a = Coo::from_triplets((size, size), triplets).unwrap().to_csr().unwrap();
    let kernel = sparse_cpu::kernels().find(|kernel| kernel.name() == "csr-simd").unwrap();
    let matrix = CpuMatrix::new(&Cpu::new().with_threads(2).unwrap(), &a.clone().into(), &[kernel]);
    let kernels = [(kernel, matrix.unwrap())];
    let [across, down] = [[width, 1], [1, size]].map(|strides| layout(size, width, strides));
    for (x, y) in [(across, across), (across, down), (down, across)] {
        assert_exact((&a, &kernels), x, y);
    }
}

#[test]
fn no_width_overflows_a_size() {
    for rows in [0, 9] {
        for (kernel, matrix) in laid_out(&matrix::<f32>(rows, 36), 3) {
            for width in [usize::MAX, usize::MAX / 4 + 1] {
                let scratch = matrix.scratch(width);
                assert!(matches!(scratch, Ok(_) | Err(CpuError::OutOfMemory { .. })), "{kernel:?}");
                let (Ok(mut scratch), 0) = (scratch, rows) else { continue };
                let x = DenseRef::new(&[1.0], DenseLayout::strided(36, width, 0, 0)).unwrap();
                let mut y = [0.0_f32; 0];
                let mut y = DenseMut::new(&mut y, DenseLayout::row_major(0, width)).unwrap();
                matrix.multiply(kernel, Product::new(&x, &mut y), &mut scratch).unwrap();
            }
        }
    }
}
