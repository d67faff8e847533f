//! The SpMM kernels, on the edges of their groups, tiles, stages and vectors.

use sparse_format::{Activation, Csr, Element, Product, bf16, f16};
use sparse_kernels::{Cuda, CudaMatrix};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use crate::problem::{kernel, matrix, scalar_product, vector, with_row_lengths};

pub type Layout = fn(usize, usize) -> DenseLayout;

pub const ROWS: Layout = DenseLayout::row_major;
pub const COLUMNS: Layout = DenseLayout::col_major;
/// Aligned rows, with a gap after each.
pub const PADDED: Layout =
    |rows, cols| DenseLayout::strided(rows, cols, (cols + 1).next_multiple_of(8), 1);

/// An operand's buffer, with NaN in its gaps.
pub fn lay_out<T: Element>(layout: DenseLayout, value: impl Fn(usize, usize) -> f64) -> Vec<T> {
    let place = |row, col| row * layout.row_stride() + col * layout.col_stride();
    let mut buffer = vec![T::from_f64(f64::NAN); place(layout.rows() - 1, layout.cols() - 1) + 1];
    for (row, col) in (0..layout.rows()).flat_map(|row| (0..layout.cols()).map(move |c| (row, c))) {
        buffer[place(row, col)] = T::from_f64(value(row, col));
    }
    buffer
}

/// X's first row is NaN. An odd width has every part of the epilogue, and an even one none.
#[track_caller]
fn check<T: Element>(name: &str, a: &Csr<f64>, width: usize, x_layout: Layout, y_layout: Layout) {
    let (rows, cols, has_epilogue) = (a.shape().rows(), a.shape().cols(), width % 2 == 1);
    let (x_layout, y_layout) = (x_layout(cols, width), y_layout(rows, width));
    let input =
        |row, col| if row == 0 { f64::NAN } else { ((row * 3 + col * 5) % 11) as f64 - 5.0 };
    let column = |col| (0..cols).map(|row| input(row, col)).collect::<Vec<_>>();
    let sums: Vec<_> = (0..width).map(|col| scalar_product(a, &column(col))).collect();
    let factors = vector(rows.max(width));
    let old = |row, col| if has_epilogue { ((row + col) % 3) as f64 } else { f64::NAN };
    let expected = lay_out::<T>(y_layout, |row, col| {
        let sum = sums[col][row];
        let finished = factors[row] * factors[col] * sum + factors[row] + old(row, col);
        if !has_epilogue {
            sum
        } else if finished < 0.0 {
            0.0
        } else {
            finished
        }
    });

    let (cuda, kernel) = (Cuda::new(0).unwrap(), kernel(name));
    let on_device =
        CudaMatrix::new(&cuda, &a.clone().cast::<T>().unwrap().into(), &[kernel]).unwrap();
    let x = cuda.upload(&lay_out::<T>(x_layout, input)).unwrap();
    let mut y = cuda.upload(&lay_out::<T>(y_layout, old)).unwrap();
    let first = |len| (DenseLayout::vector(len), |row: usize, _| factors[row]);
    let scales = |(layout, value)| cuda.upload(&lay_out::<T::Accumulator>(layout, value)).unwrap();
    let (row_scales, column_scales) = (scales(first(rows)), scales(first(width)));
    let bias = cuda.upload(&lay_out::<T>(first(rows).0, first(rows).1)).unwrap();
    let x = DenseRef::new(&x, x_layout).unwrap();
    let mut output = DenseMut::new(&mut y, y_layout).unwrap();
    let mut product = Product::new(&x, &mut output);
    if has_epilogue {
        product = (product.with_row_scales(&row_scales).with_column_scales(&column_scales))
            .with_beta(Element::from_f64(1.0))
            .with_bias(&bias)
            .with_activation(Activation::Relu);
    }
    on_device.multiply(kernel, product, &mut on_device.scratch(width).unwrap()).unwrap();
    for (index, (found, expected)) in cuda.download(&y).unwrap().iter().zip(expected).enumerate() {
        let (found, expected) = (found.to_f64(), expected.to_f64());
        assert!(
            found == expected || (found.is_nan() && expected.is_nan()),
            "{name}, {}, X {x_layout}, Y {y_layout}: element {index} is {found}, not {expected}",
            T::DTYPE
        );
    }
}

#[test]
fn groups_of_every_size_take_skewed_rows() {
    let mut rng = fastrand::Rng::with_seed(4);
    let lengths: Vec<_> = (0..400).map(|_| rng.usize(..2048) >> rng.u32(..40)).collect();
    let a = with_row_lengths(&[lengths, vec![1; 300]].concat());
    for (index, width) in [4, 7, 12, 32, 37, 132].into_iter().enumerate() {
        let layouts = [ROWS, COLUMNS, PADDED];
        check::<f32>("csr-wide", &a, width, layouts[index % 3], layouts[index / 2]);
    }
    check::<f64>("csr-wide", &a, 67, COLUMNS, PADDED);
    check::<f16>("csr-wide", &a, 136, ROWS, ROWS);
    check::<bf16>("csr-wide", &a, 5, PADDED, COLUMNS);
}

#[test]
fn the_kernels_for_vectors_take_whole_and_ragged_panels() {
    let mut rng = fastrand::Rng::with_seed(6);
    let lengths: Vec<_> = (0..100).map(|_| rng.usize(..64) >> rng.u32(..7)).collect();
    let a = with_row_lengths(&[lengths, vec![1400, 0, 0, 9]].concat());
    for name in ["sell-32", "ell-thread", "hyb-segmented", "csr5-32x8"] {
        check::<f64>(name, &a, 2, ROWS, COLUMNS);
        check::<f32>(name, &a, 9, COLUMNS, PADDED);
        check::<f16>(name, &a, 4, PADDED, ROWS);
        check::<bf16>(name, &a, 7, ROWS, ROWS);
    }
}

#[test]
fn short_and_long_split_rows_are_finished_together() {
    let a = matrix(40, 90_001, |row| (1..=if row == 37 { 90_000 } else { 1100 }).collect());
    check::<f32>("csr-wide", &a, 36, ROWS, COLUMNS);
    check::<f16>("csr-wide", &a, 3, COLUMNS, ROWS);
}

#[test]
fn an_x_too_large_to_copy_at_once_goes_in_batches() {
    let a = matrix(3, 140_000, |row| vec![1 + row, 139_999]);
    // Rows that overlap, and agree where they do, keep X itself small.
    let repeating: Layout = |rows, cols| DenseLayout::strided(rows, cols, 5, 1);
    let (cuda, wide) = (Cuda::new(0).unwrap(), kernel("csr-wide"));
    let on_device = CudaMatrix::new(&cuda, &a.clone().into(), &[wide]).unwrap();
    assert!(on_device.fits(&on_device.scratch(32).unwrap(), 1000));
    check::<f64>("csr-wide", &a, 33, repeating, ROWS);
}

#[test]
fn a_mask_goes_through_more_tiles_than_it_has_blocks() {
    let a = matrix(300, 90, |row| (1..90).filter(|col| (row + col) % 3 != 0).collect());
    let (cuda, dense) = (Cuda::new(0).unwrap(), kernel("dense-general"));
    let masked = CudaMatrix::new(&cuda, &a.clone().into(), &[dense]).unwrap();
    let masked = masked.masked_by(&a.clone().into()).unwrap();
    let mut column = vector(90);
    column[0] = f64::NAN;
    let (x, mut y) = (cuda.upload(&column.repeat(9)).unwrap(), cuda.zeros(300 * 9).unwrap());
    let x = DenseRef::new(&x, COLUMNS(90, 9)).unwrap();
    let mut output = DenseMut::new(&mut y, COLUMNS(300, 9)).unwrap();
    masked.multiply(dense, Product::new(&x, &mut output), &mut masked.scratch(9).unwrap()).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), scalar_product(&a, &column).repeat(9));
}

#[test]
fn stages_run_out_of_lines_or_of_room_for_entries() {
    let mut rng = fastrand::Rng::with_seed(5);
    // Panels that are sparse, empty, dense and cut short.
    let a = matrix(200, 330, |row| {
        let density = [0.05, 0.0, 0.6, 0.1][row / 64];
        (0..330).filter(|_| rng.f64() < density).collect()
    });
    check::<f32>("csr-wide-staged", &a, 132, ROWS, ROWS);
    check::<f64>("csr-wide-staged", &a, 67, COLUMNS, COLUMNS);
    check::<f16>("csr-wide-staged", &a, 259, PADDED, PADDED);
    check::<bf16>("csr-wide-staged", &a, 16, ROWS, COLUMNS);
}

#[test]
fn one_column_and_a_mask_reserve_no_copy_of_x() {
    let (cuda, dense, wide) = (Cuda::new(0).unwrap(), kernel("dense-general"), kernel("csr-wide"));
    let prepared = |cols: usize, kernel| {
        let a = matrix(3, cols, |row| vec![1 + row, cols - 1]).into();
        let alone = CudaMatrix::new(&cuda, &a, &[kernel]).unwrap();
        if kernel == dense { alone.masked_by(&a).unwrap() } else { alone }
    };
    assert!(prepared(100_000, wide).fits(&prepared(9, wide).scratch(1).unwrap(), 1));
    assert!(prepared(100_000, dense).fits(&prepared(9, dense).scratch(1).unwrap(), 64));
    let a = with_row_lengths(&[3, 0, 2000, 9]);
    check::<f32>("csr-wide", &a, 1, PADDED, ROWS);
    check::<f16>("csr-wide", &a, 1, COLUMNS, PADDED);
}

#[test]
fn a_mask_finds_a_nan_in_any_place_of_a_vector_or_after_the_last() {
    let (cuda, dense) = (Cuda::new(0).unwrap(), kernel("dense-narrow"));
    // Column 0 is the only entry, so only the fill meets the others.
    let a = matrix(1, 19, |_| vec![0]);
    let halves = a.clone().cast::<f16>().unwrap().into();
    let masked = CudaMatrix::new(&cuda, &halves, &[dense]).unwrap().masked_by(&halves).unwrap();
    let (mut scratch, expected) = (masked.scratch(1).unwrap(), f16::from_f64(a.values()[0]));
    for place in 1..19 {
        let mut x = [f16::ONE; 19];
        x[place] = f16::NAN;
        let (x, mut y) = (cuda.upload(&x).unwrap(), cuda.zeros::<f16>(1).unwrap());
        masked.multiply(dense, Product::new(&x, &mut y), &mut scratch).unwrap();
        assert_eq!(cuda.download(&y).unwrap(), [expected], "{place}");
    }
}
