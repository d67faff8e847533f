//! The edges of the 2:4 kernels' tiles, panels and tasks, in each form of load and store.

use sparse_cpu::{Cpu, CpuMatrix, Kernel};
use sparse_format::{Activation, E4m3, Element, Format, Gives, Product, TwoFour, bf16, f16};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

type Form = fn(usize, usize) -> DenseLayout;

/// Contiguous rows without gaps and with them, contiguous columns, and neither.
const FORMS: [Form; 4] = [
    DenseLayout::row_major,
    |rows, cols| DenseLayout::strided(rows, cols, cols + 3, 1),
    |rows, cols| DenseLayout::strided(rows, cols, 1, rows + 1),
    |rows, cols| DenseLayout::strided(rows, cols, 2 * cols + 1, 2),
];

fn kernels<T: Element>() -> Vec<Kernel> {
    let kernels: Vec<_> =
        sparse_cpu::kernels().filter(|k| k.supports(Format::TwoFour, T::DTYPE)).collect();
    assert!(!kernels.is_empty());
    kernels
}

/// Small integers sum exactly in any order, so no tolerance can hide a lost entry.
fn integers<T: Element>(len: usize, seed: u64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| T::from_f64(random.i8(-3..=3).into())).collect()
}

fn matrix<T: Element>(rows: usize, cols: usize, masks: &[u32]) -> TwoFour<T> {
    let mut random = fastrand::Rng::with_seed(1);
    let mut words = vec![0; rows * cols.div_ceil(32)];
    for (row, group) in positions(rows, cols / 4) {
        let mask = masks[random.usize(..masks.len())];
        words[row * cols.div_ceil(32) + group / 8] |= mask << (group % 8 * 4);
    }
    TwoFour::new((rows, cols), words, integers(rows * cols / 2, 2)).unwrap()
}

fn random_matrix<T: Element>(rows: usize, cols: usize) -> TwoFour<T> {
    matrix(rows, cols, &[0x3, 0x5, 0x6, 0x9, 0xA, 0xC])
}

fn positions(rows: usize, cols: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..rows).flat_map(move |row| (0..cols).map(move |col| (row, col)))
}

/// Lays row-major values out, with NaN in every gap.
fn spread<T: Element>(values: &[T], layout: DenseLayout) -> Vec<T> {
    let len = layout.rows() * layout.row_stride() + layout.cols() * layout.col_stride();
    let mut data = vec![T::from_f64(f64::NAN); len];
    for ((row, col), &value) in positions(layout.rows(), layout.cols()).zip(values) {
        data[row * layout.row_stride() + col * layout.col_stride()] = value;
    }
    data
}

/// The exact product with a row-major X.
fn product<T: Element>(a: &TwoFour<T>, x: &[T], width: usize) -> Vec<f64> {
    let (a, x): (_, Vec<_>) = (a.to_csr().unwrap(), x.iter().map(|x| x.to_f64()).collect());
    let mut y = vec![0.0; a.shape().rows() * width];
    for (row, sums) in y.chunks_mut(width).enumerate() {
        let (columns, values) = a.row(row);
        for (&k, value) in columns.iter().zip(values) {
            let (value, x) = (value.to_f64(), &x[k as usize * width..]);
            sums.iter_mut().zip(x).for_each(|(sum, x)| *sum += value * x);
        }
    }
    y
}

fn rounded<T: Element>(exact: &[f64]) -> Vec<T> {
    exact.iter().map(|&value| T::from_f64(value)).collect()
}

fn assert_same<T: Element>(found: &[T], expected: &[T], case: std::fmt::Arguments<'_>) {
    let is_nan = |value: &T| value.to_f64().is_nan();
    let wrong = found.iter().zip(expected).position(|(f, e)| f != e && !(is_nan(f) && is_nan(e)));
    assert_eq!(wrong, None, "{case} in {}", T::DTYPE);
}

fn check<T: Element>(a: &TwoFour<T>, x: &[T], width: usize, threads: usize) {
    check_into::<T, T>(a, x, width, threads);
}

/// Checks every kernel, instruction set and form, and that the gaps in Y are left alone.
fn check_into<T: Gives<Y>, Y: Element>(a: &TwoFour<T>, x: &[T], width: usize, threads: usize) {
    let shape = a.shape();
    let expected = rounded::<Y>(&product(a, x, width));
    for cpu in Cpu::new().with_threads(threads).unwrap().each_instruction_set() {
        let prepared = CpuMatrix::new(&cpu, &a.clone().into(), &kernels::<T>()).unwrap();
        let mut scratch = prepared.scratch(width).unwrap();
        for (kernel, form) in kernels::<T>().into_iter().flat_map(|k| FORMS.map(|form| (k, form))) {
            let (x_layout, y_layout) = (form(shape.cols(), width), form(shape.rows(), width));
            let (x, mut y) = (spread(x, x_layout), spread::<Y>(&[], y_layout));
            let x = DenseRef::new(&x, x_layout).unwrap();
            let mut view = DenseMut::new(&mut y, y_layout).unwrap();
            prepared.multiply(kernel, Product::new(&x, &mut view), &mut scratch).unwrap();
            let case = format_args!("{kernel:?} of {shape} by {x_layout} on {cpu:?}");
            assert_same(&y, &spread(&expected, y_layout), case);
        }
    }
}

fn check_random<T: Element>(rows: usize, cols: usize, width: usize, threads: usize) {
    check::<T>(&random_matrix(rows, cols), &integers(cols * width, 3), width, threads);
}

fn check_each_type(rows: usize, cols: usize, width: usize) {
    check_random::<f64>(rows, cols, width, 1);
    check_random::<f32>(rows, cols, width, 1);
    check_random::<f16>(rows, cols, width, 1);
    check_random::<bf16>(rows, cols, width, 1);
}

#[test]
fn every_width_up_to_a_second_panel() {
    (1..=66).chain([129]).for_each(|width| check_each_type(11, 44, width));
}

#[test]
fn every_count_of_rows_in_a_round_of_strips() {
    for (rows, width) in positions(41, 4) {
        check_random::<f32>(rows + 1, 36, [1, 2, 4, 17][width], 1);
    }
}

#[test]
fn columns_end_around_each_tile_and_slice() {
    for cols in [0, 4, 8, 28, 32, 36, 92, 96, 100, 128, 132, 192, 196, 384, 388, 772] {
        [1, 16, 32, 48, 64].into_iter().for_each(|width| check_each_type(9, cols, width));
    }
}

#[test]
fn tasks_cover_every_strip_and_panel() {
    for threads in [1, 2, 3, 7] {
        check_random::<f32>(1555, 100, 70, threads);
        check_random::<f32>(1027, 2052, 1, threads);
        check_random::<f32>(9, 4100, 131, threads);
    }
}

#[test]
fn dropped_positions_and_padding_ignore_what_x_holds() {
    fn with<T: Element>(width: usize) {
        let (rows, cols) = (10, 108);
        for (masks, dropped) in [([6, 10, 12], 0), ([5, 9, 12], 1), ([3, 9, 10], 2), ([3, 5, 6], 3)]
        {
            let mut x = integers(cols * width, 3);
            for (row, col) in positions(cols, width).filter(|(row, _)| row % 4 == dropped) {
                x[row * width + col] = T::from_f64([f64::NAN, f64::INFINITY][(row / 4 + col) % 2]);
            }
            check::<T>(&matrix(rows, cols, &masks), &x, width, 1);
        }
    }
    for width in [1, 7, 64] {
        with::<f64>(width);
        with::<f32>(width);
        with::<bf16>(width);
    }
}

#[test]
fn the_epilogue_meets_each_row_once_after_all_slices() {
    let (rows, cols) = (21, 420);
    let a = random_matrix::<f32>(rows, cols);
    let prepared = CpuMatrix::new(&Cpu::new(), &a.clone().into(), &kernels::<f32>()).unwrap();
    let (scales, bias) = (integers::<f32>(rows, 4), integers::<f32>(rows, 5));
    for (width, form) in [3, 75].into_iter().flat_map(|width| FORMS.map(|form| (width, form))) {
        let (x, old) = (integers(cols * width, 3), integers::<f32>(rows * width, 6));
        let mut expected = rounded::<f32>(&product(&a, &x, width));
        for (index, y) in expected.iter_mut().enumerate() {
            let row = index / width;
            *y = (2.0 * scales[row] * *y - old[index] + bias[row]).max(0.0);
        }
        let x = DenseRef::new(&x, DenseLayout::row_major(cols, width)).unwrap();
        let layout = form(rows, width);
        for kernel in kernels::<f32>() {
            let mut y = spread(&old, layout);
            let mut view = DenseMut::new(&mut y, layout).unwrap();
            let product = Product::new(&x, &mut view).with_alpha(2.0).with_beta(-1.0);
            let product = product.with_row_scales(&scales).with_bias(&bias);
            let product = product.with_activation(Activation::Relu);
            prepared.multiply(kernel, product, &mut prepared.scratch(width).unwrap()).unwrap();
            assert_same(&y, &spread(&expected, layout), format_args!("{kernel:?} into {layout}"));
        }
    }
}

#[test]
fn the_bits_depend_on_neither_kernel_nor_threads() {
    let (rows, cols, width) = (333, 500, 67);
    let mut a = random_matrix::<f32>(rows, cols);
    a.values_mut().iter_mut().zip(1_u32..).for_each(|(value, i)| *value = (i as f32).sin());
    let x: Vec<_> = (0..cols * width).map(|i| (i as f32).cos()).collect();
    let x = DenseRef::new(&x, DenseLayout::col_major(cols, width)).unwrap();
    let mut results = Vec::new();
    for threads in [1, 2, 5] {
        let cpu = Cpu::new().with_threads(threads).unwrap();
        let prepared = CpuMatrix::new(&cpu, &a.clone().into(), &kernels::<f32>()).unwrap();
        for kernel in kernels::<f32>() {
            let mut y = vec![f32::NAN; rows * width];
            let mut view = DenseMut::new(&mut y, DenseLayout::col_major(rows, width)).unwrap();
            let mut scratch = prepared.scratch(width).unwrap();
            prepared.multiply(kernel, Product::new(&x, &mut view), &mut scratch).unwrap();
            results.push(y);
        }
    }
    assert!(results.iter().all(|y| *y == results[0]));
}

#[test]
fn new_values_reach_every_kernel() {
    let (rows, cols) = (403, 708);
    let mut a = random_matrix::<bf16>(rows, cols);
    let mut prepared = CpuMatrix::new(&Cpu::new(), &a.clone().into(), &kernels::<bf16>()).unwrap();
    a.values_mut().copy_from_slice(&integers(rows * cols / 2, 7));
    prepared.set_values(a.values()).unwrap();
    let x = integers(cols, 3);
    for kernel in kernels::<bf16>() {
        let (mut y, mut scratch) = (vec![bf16::NAN; rows], prepared.scratch(1).unwrap());
        prepared.multiply(kernel, Product::new(&x, &mut y), &mut scratch).unwrap();
        assert_eq!(y, rounded::<bf16>(&product(&a, &x, 1)), "{kernel:?}");
    }
}

fn check_bytes(rows: usize, cols: usize, width: usize, threads: usize) {
    let mut random = fastrand::Rng::with_seed(8);
    let mut any = || if random.u8(..4) == 0 { i8::MIN } else { random.i8(..) };
    let mut a = random_matrix::<i8>(rows, cols);
    a.values_mut().fill_with(&mut any);
    let x: Vec<_> = std::iter::repeat_with(any).take(cols * width).collect();
    check_into::<i8, i32>(&a, &x, width, threads);
}

#[test]
fn eight_bit_takes_every_width_up_to_a_third_panel() {
    for width in 1..=50 {
        check_bytes(11, 100, width, 1);
        check_into::<E4m3, f32>(&random_matrix(11, 68), &integers(68 * width, 3), width, 1);
    }
}

#[test]
fn eight_bit_streams_cover_every_count_of_strips() {
    positions(11, 3).for_each(|(strips, width)| check_bytes(8 * strips + 3, 36, width + 1, 1));
}

#[test]
fn eight_bit_columns_end_around_each_batch_and_slice() {
    for (cols, width) in [(384, 24), (388, 24), (772, 12), (1156, 8), (3076, 3), (9220, 1)] {
        check_bytes(17, cols, width, 1);
    }
}

#[test]
fn eight_bit_tasks_cover_every_strip_and_panel() {
    for threads in [1, 2, 7] {
        check_bytes(1555, 100, 29, threads);
        check_bytes(1027, 2052, 1, threads);
    }
}
