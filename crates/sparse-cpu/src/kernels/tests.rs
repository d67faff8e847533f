//! Holds any kernel to the reference. Small integers sum exactly in any order.

use sparse_format::{Bsr, Coo, Csr, Element, Format, Kernel, Matrix, Product, TwoFour};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use crate::reference::Expected;
use crate::{Cpu, CpuMatrix};

pub(crate) fn integers<T: Element>(
    rows: usize,
    cols: usize,
    keeps: fn(usize, usize) -> bool,
) -> Csr<T> {
    let mut random = fastrand::Rng::with_seed(1);
    let places = (0..rows * cols).map(|place| (place / cols, place % cols));
    let kept = places.filter(|&(row, col)| keeps(row, col));
    let triplets = kept.map(|(row, col)| (row, col, T::from_f64(random.i8(-3..=3).into())));
    Coo::from_triplets((rows, cols), triplets).unwrap().to_csr().unwrap()
}

pub(crate) fn in_format<T: Element>(a: &Csr<T>, format: Format) -> Matrix<T> {
    match format {
        Format::TwoFour => TwoFour::from_csr(a).unwrap().into(),
        Format::Bsr(size) => Bsr::from_csr(a, size).unwrap().into(),
        _ => a.clone().into(),
    }
}

/// By rows and by columns, each with an epilogue and without.
pub(crate) fn assert_exact<T: Element>(cpu: &Cpu, kernel: Kernel, a: &Csr<T>, width: usize) {
    let (rows, cols) = (a.shape().rows(), a.shape().cols());
    let [x, old, bias] = [cols * width, rows * width, rows]
        .map(|len| integers::<T>(1, len, |_, _| true).values().to_vec());
    let matrix = CpuMatrix::new(cpu, &in_format(a, kernel.format()), &[kernel]).unwrap();
    let layouts = [DenseLayout::row_major, DenseLayout::col_major];
    for (layout, is_plain) in layouts.iter().flat_map(|layout| [(layout, true), (layout, false)]) {
        let (x, mut y) = (DenseRef::new(&x, layout(cols, width)).unwrap(), old.clone());
        let mut y = DenseMut::new(&mut y, layout(rows, width)).unwrap();
        let mut product = Product::new(&x, &mut y);
        if !is_plain {
            product = product.with_beta(T::from_f64(-1.0).widen()).with_bias(&bias);
        }
        let expected = Expected::new(a, &product).unwrap();
        matrix.multiply(kernel, product, &mut matrix.scratch(width).unwrap()).unwrap();
        for (place, value) in expected.values().enumerate() {
            let found = *y.get_mut(place / width, place % width).unwrap();
            assert_eq!(found, T::from_f64(value), "{kernel:?} by {}, at {place}", x.layout());
        }
    }
}
