//! The block kernels and the sampler, on the edges of their tiles, pipelines and load forms.
//!
//! Small integers sum exactly in any order, so no tolerance hides a lost block.
#![cfg(feature = "cuda")]

use std::ops::Range;

use fastrand::Rng;
use sparse_format::{Activation, Bsr, Coo, Element, Format, Matrix, Product, Sample, bf16, f16};
use sparse_kernels::{Cuda, CudaError, CudaMatrix, CudaSampler, DeviceBuffer, Kernel};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

const SIZES: [usize; 5] = [4, 8, 16, 32, 64];

/// How an operand lies in its buffer. The rest of the buffer is NaN.
#[derive(Clone, Copy, Debug)]
enum Form {
    /// Lines padded to 16 elements, so they are aligned whatever their length.
    Rows,
    Columns,
    /// The same, one element into the buffer.
    ShiftedRows,
    ShiftedColumns,
    Strided,
}

const FORMS: [Form; 5] =
    [Form::Rows, Form::Columns, Form::ShiftedRows, Form::ShiftedColumns, Form::Strided];

struct Operand<T> {
    host: Vec<f64>,
    device: DeviceBuffer<T>,
    /// One row and column larger than the operand, if it is shifted.
    layout: DenseLayout,
    rows: Range<usize>,
    cols: Range<usize>,
}

impl<T: Element> Operand<T> {
    fn new(
        (rows, cols): (usize, usize),
        form: Form,
        mut value: impl FnMut(usize, usize) -> f64,
    ) -> Self {
        let pitch = |length: usize| (length + 1).next_multiple_of(16);
        let (top, left, row_stride, col_stride) = match form {
            Form::Rows => (0, 0, pitch(cols), 1),
            Form::Columns => (0, 0, 1, pitch(rows)),
            Form::ShiftedRows => (0, 1, pitch(cols), 1),
            Form::ShiftedColumns => (1, 0, 1, pitch(rows)),
            Form::Strided => (0, 0, 2 * cols + 1, 2),
        };
        let (rows, cols) = (top..top + rows, left..left + cols);
        let mut host = vec![f64::NAN; rows.end * row_stride + cols.end * col_stride];
        for (row, col) in rows.clone().flat_map(|row| cols.clone().map(move |col| (row, col))) {
            host[row * row_stride + col * col_stride] = value(row - top, col - left);
        }
        let layout = DenseLayout::strided(rows.end, cols.end, row_stride, col_stride);
        Self { device: upload(&host), host, layout, rows, cols }
    }

    fn offset(&self, row: usize, col: usize) -> usize {
        (self.rows.start + row) * self.layout.row_stride()
            + (self.cols.start + col) * self.layout.col_stride()
    }

    fn at(&self, row: usize, col: usize) -> f64 {
        self.host[self.offset(row, col)]
    }

    fn view(&self) -> DenseRef<'_, T, sparse_kernels::Device> {
        let whole = DenseRef::new(&self.device, self.layout).unwrap();
        whole.block(self.rows.clone(), self.cols.clone()).unwrap()
    }

    fn view_mut(&mut self) -> DenseMut<'_, T, sparse_kernels::Device> {
        let whole = DenseMut::new(&mut self.device, self.layout).unwrap();
        whole.block(self.rows.clone(), self.cols.clone()).unwrap()
    }
}

fn cuda() -> Cuda {
    Cuda::new(0).unwrap()
}

fn rounded<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

fn upload<T: Element>(values: &[f64]) -> DeviceBuffer<T> {
    cuda().upload(&rounded(values)).unwrap()
}

fn integers(seed: u64) -> impl FnMut(usize, usize) -> f64 {
    let mut rng = Rng::with_seed(seed);
    move |_, _| f64::from(rng.i32(-2..=2))
}

#[track_caller]
fn assert_holds<T: Element>(found: &DeviceBuffer<T>, expected: &[f64], case: &str) {
    let found = cuda().download(found).unwrap();
    for (index, (found, expected)) in found.iter().zip(rounded::<T>(expected)).enumerate() {
        let (found, expected) = (found.to_f64(), expected.to_f64());
        let agrees = found == expected || (found.is_nan() && expected.is_nan());
        assert!(agrees, "{case}, {}: element {index} is {found}, not {expected}", T::DTYPE);
    }
}

/// The row and column of each stored value.
fn positions(a: &Bsr<f64>) -> impl Iterator<Item = (usize, usize)> {
    let (size, pattern) = (a.block_size(), a.pattern());
    let blocks = (0..pattern.shape().rows()).flat_map(move |row| {
        pattern.columns()[pattern.row_range(row)].iter().map(move |&col| (row, col as usize))
    });
    blocks.flat_map(move |(row, col)| {
        (0..size * size).map(move |index| (row * size + index / size, col * size + index % size))
    })
}

/// A matrix whose edge blocks hold NaN outside it.
fn matrix(
    (rows, cols): (usize, usize),
    size: usize,
    mut has_block: impl FnMut(usize, usize) -> bool,
) -> Bsr<f64> {
    let (mut offsets, mut columns) = (vec![0], Vec::new());
    for row in 0..rows.div_ceil(size) {
        columns.extend((0..cols.div_ceil(size) as u32).filter(|&col| has_block(row, col as usize)));
        offsets.push(columns.len() as u32);
    }
    let values = vec![0.0; columns.len() * size * size];
    let mut a = Bsr::new((rows, cols), size, offsets, columns, values).unwrap();
    let mut integer = integers(1);
    let value = |(row, col)| if row < rows && col < cols { integer(row, col) } else { f64::NAN };
    let values: Vec<_> = positions(&a).map(value).collect();
    a.values_mut().copy_from_slice(&values);
    a
}

/// Random blocks, with the second block row empty and the last block present.
fn scattered(shape: (usize, usize), size: usize, density: f64) -> Bsr<f64> {
    let (mut rng, last) = (Rng::with_seed(2), ((shape.0 - 1) / size, (shape.1 - 1) / size));
    matrix(shape, size, |row, col| (row, col) == last || (row != 1 && rng.f64() < density))
}

fn cast<T: Element>(a: &Bsr<f64>) -> Matrix<T> {
    Matrix::from(a.clone()).with_values(rounded(a.values())).unwrap()
}

fn kernels<T: Element>(size: usize) -> Vec<Kernel> {
    let unlimited = sparse_kernels::kernels().filter(|kernel| !kernel.name().contains("wgmma"));
    unlimited.filter(|kernel| kernel.supports(Format::Bsr(size), T::DTYPE)).collect()
}

/// Checks each kernel that takes `a`, and that nothing around Y is written.
fn check_on<T: Element>(
    on_device: &CudaMatrix<T>,
    a: &Bsr<f64>,
    x: &Operand<T>,
    y_form: Form,
    has_epilogue: bool,
) {
    let (rows, width) = (a.shape().rows(), x.cols.len());
    let mut sums = vec![0.0; rows * width];
    for ((row, k), value) in positions(a).zip(a.values()) {
        if row < rows && k < a.shape().cols() {
            (0..width).for_each(|col| sums[row * width + col] += value * x.at(k, col));
        }
    }
    let scales: Vec<_> = (0..rows).map(|row| (row % 3 + 1) as f64).collect();
    let biases: Vec<_> = (0..rows).map(|row| (row % 5) as f64).collect();
    let (row_scales, bias) = (upload::<T::Accumulator>(&scales), upload::<T>(&biases));
    let mut scratch = on_device.scratch(width).unwrap();

    for kernel in sparse_kernels::kernels().filter(|&kernel| on_device.bytes(kernel).is_some()) {
        let mut old = integers(3);
        let old = |row, col| if has_epilogue { old(row, col) } else { f64::NAN };
        let mut y = Operand::<T>::new((rows, width), y_form, old);
        let mut expected = y.host.clone();
        for (index, &sum) in sums.iter().enumerate() {
            let (row, col) = (index / width, index % width);
            let finished = (2.0 * scales[row] * sum - y.at(row, col) + biases[row]).max(0.0);
            expected[y.offset(row, col)] = if has_epilogue { finished } else { sum };
        }
        let (input, mut output) = (x.view(), y.view_mut());
        let mut product = Product::new(&input, &mut output);
        if has_epilogue {
            product = (product.with_alpha(Element::from_f64(2.0)))
                .with_beta(Element::from_f64(-1.0))
                .with_row_scales(&row_scales)
                .with_bias(&bias)
                .with_activation(Activation::Relu);
        }
        on_device.multiply(kernel, product, &mut scratch).unwrap();
        let case = format!("{kernel:?}, {}, X {}, Y {y_form:?}", a.shape(), input.layout());
        assert_holds(&y.device, &expected, &case);
    }
}

fn prepared<T: Element>(a: &Bsr<f64>) -> CudaMatrix<T> {
    CudaMatrix::new(&cuda(), &cast(a), &kernels::<T>(a.block_size())).unwrap()
}

fn check<T: Element>(a: &Bsr<f64>, width: usize, x: Form, y: Form, has_epilogue: bool) {
    let x = Operand::new((a.shape().cols(), width), x, integers(4));
    check_on::<T>(&prepared(a), a, &x, y, has_epilogue);
}

/// Checks two columns with the kernels whose names contain `part`.
fn check_named<T: Element>(a: &Bsr<f64>, part: &str, form: Form) {
    let mut named = kernels::<T>(a.block_size());
    named.retain(|kernel| kernel.name().contains(part));
    assert!(!named.is_empty());
    let on_device = CudaMatrix::new(&cuda(), &cast::<T>(a), &named).unwrap();
    check_on(&on_device, a, &Operand::new((a.shape().cols(), 2), form, integers(4)), form, true);
}

#[test]
fn every_load_and_store_form() {
    for size in SIZES {
        let (ragged, even) = (scattered((133, 147), size, 0.3), scattered((72, 136), size, 0.3));
        for (index, x) in FORMS.into_iter().enumerate() {
            check::<f16>(&ragged, 19, x, FORMS[(index + 1) % 5], index % 2 == 0);
            check::<f32>(&ragged, 19, x, FORMS[(index + 2) % 5], index % 2 == 1);
        }
        for form in [Form::Rows, Form::Columns] {
            check::<bf16>(&even, 24, form, form, true);
            check::<f32>(&even, 24, form, form, true);
            check::<f16>(&even, 1, form, form, false);
        }
    }
}

#[test]
fn several_bands_and_column_tiles() {
    for size in SIZES {
        let (a, width) = (scattered((530, 70), size, 0.05), if size > 8 { 260 } else { 132 });
        check::<f16>(&a, width, Form::Rows, Form::Columns, false);
        check::<f32>(&a, width, Form::Columns, Form::Rows, false);
    }
}

#[test]
fn stages_that_run_out_of_room_for_pieces() {
    for size in [4, 8, 16] {
        let a = matrix((512, 52), size, |_, _| true);
        check::<f16>(&a, 8, Form::Columns, Form::Rows, false);
        check::<f32>(&a, 8, Form::Rows, Form::Rows, false);
    }
}

#[test]
fn pipelines_of_every_length_up_to_two_turns_of_the_ring() {
    for size in SIZES {
        let stage_depth = if size > 16 { 32 } else { 128 };
        for stages in 1..=7 {
            let a = matrix((size, stages * stage_depth), size, |_, _| true);
            check::<f16>(&a, 8, FORMS[stages % 2], Form::Rows, false);
        }
    }
}

#[test]
fn a_long_row_among_short_ones_is_split() {
    for size in SIZES {
        let a = matrix((2 * size + 1, 8300), size, |row, col| row == 1 || col == 3);
        for kernel in kernels::<f16>(size) {
            let alone = CudaMatrix::<f16>::new(&cuda(), &cast(&a), &[kernel]).unwrap();
            let nothing = prepared::<f16>(&matrix((1, 1), size, |_, _| false)).scratch(3).unwrap();
            assert!(!alone.fits(&nothing, 3), "{kernel:?} keeps no partial sums");
        }
        check::<f16>(&a, 3, Form::Columns, Form::Rows, true);
        check::<f32>(&a, 4, Form::Rows, Form::Columns, true);
    }
}

#[test]
fn absent_blocks_and_padding_never_meet_x() {
    for size in SIZES {
        let a = matrix((9 * size, 5 * size), size, |row, col| ((row * 7) >> col) & 1 == 1);
        let (of_f16, of_f32) = (prepared::<f16>(&a), prepared::<f32>(&a));
        let value = |row, col| match (row / size, row % size, col) {
            (0, 0, 0 | 3) | (2, 1, 5) => f64::NAN,
            (4, 3, 6) => f64::INFINITY,
            _ => 1.0,
        };
        for form in [Form::Rows, Form::Columns] {
            check_on(&of_f16, &a, &Operand::new((5 * size, 8), form, value), form, false);
            check_on(&of_f32, &a, &Operand::new((5 * size, 8), form, value), form, false);
        }
    }
}

#[test]
fn a_closed_gate_stops_every_kernel() {
    for size in [4, 32] {
        // One long row, whose fill would turn X's NaN into a NaN of Y.
        let a = matrix((1, 8300), size, |_, _| true);
        let exact = Coo::from_triplets((1, 8300), [(0, 0, f16::ONE)]).unwrap().to_csr().unwrap();
        let masked = prepared::<f16>(&a).masked_by(&exact.clone().into()).unwrap();
        let x = upload::<f16>(&[vec![5.0, f64::NAN], vec![0.0; 8298]].concat());
        for kernel in kernels::<f16>(size) {
            let mut y = upload::<f16>(&[2.0]);
            let product = Product::new(&x, &mut y).with_beta(1.0);
            masked.multiply(kernel, product, &mut masked.scratch(1).unwrap()).unwrap();
            assert_holds(&y, &[7.0], kernel.name());
        }
    }
}

#[test]
fn no_blocks_and_zero_extents() {
    for size in SIZES {
        for shape in [(0, 5), (5, 0), (70, 9)] {
            check::<f16>(&matrix(shape, size, |_, _| false), 3, Form::Rows, Form::Rows, true);
        }
    }
}

#[test]
fn other_block_sizes_and_f64() {
    for (size, width) in [(1, 1), (2, 5), (3, 130), (7, 17), (12, 1), (16, 33), (100, 2)] {
        let a = scattered((45, 150), size, 0.4);
        check::<f64>(&a, width, Form::Rows, Form::Columns, true);
        check::<bf16>(&a, width, Form::Columns, Form::Strided, false);
    }
}

#[test]
fn the_largest_block_size_needs_no_blocks() {
    let a = matrix((9, 5), sparse_format::MAX_EXTENT, |_, _| false);
    check::<f32>(&a, 3, Form::Rows, Form::Rows, true);
}

#[test]
fn small_blocks_against_a_vector() {
    for size in [2, 3, 4, 6] {
        // Block rows that get one lane each, several, and a whole warp.
        let many = matrix((4200 * size, 6 * size), size, |row, col| (row + col) % 3 == 0);
        let ragged = scattered((150 * size - 1, 40 * size + 1), size, 0.4);
        let long = matrix((3 * size, 1500 * size), size, |row, col| row == 1 || col == 3);
        check_named::<f32>(&many, "spmv", Form::Columns);
        for a in [&ragged, &long] {
            check_named::<f64>(a, "spmv", Form::Columns);
            check_named::<f32>(a, "spmv", Form::ShiftedColumns);
            check_named::<f16>(a, "spmv", Form::Columns);
            check_named::<bf16>(a, "spmv", Form::Rows);
        }
    }
}

#[test]
fn new_values_are_repacked_for_every_kernel() {
    for size in [2, 3, 6].into_iter().chain(SIZES) {
        let mut a = scattered((70, 99), size, 0.5);
        let mut on_device = prepared::<f16>(&a);
        a.values_mut().iter_mut().for_each(|value| *value = 1.0 - *value);
        assert_eq!(on_device.set_values(&upload::<f16>(a.values())), Ok(()));
        let x = Operand::new((99, 8), Form::Rows, integers(4));
        check_on(&on_device, &a, &x, Form::Rows, false);
    }
}

/// Samples the pattern of `a`, given as `given`.
fn check_sample<T: Element>(a: &Bsr<f64>, given: &Matrix<T>, width: usize, forms: [Form; 2]) {
    let (rows, cols) = (a.shape().rows(), a.shape().cols());
    let left = Operand::<T>::new((rows, width), forms[0], integers(5));
    let mut integer = integers(6);
    let with_nan = |row, col| if (row, col) == (2, 1) { f64::NAN } else { integer(row, col) };
    let right = Operand::<T>::new((cols, width), forms[1], with_nan);
    let sampler = CudaSampler::new(&cuda(), given).unwrap();
    let mut scratch = sampler.scratch(width).unwrap();
    assert!(sampler.fits(&scratch, width));

    let beta = if width.is_multiple_of(2) { 0.0 } else { 3.0 };
    let old = if beta == 0.0 { &vec![f64::NAN; a.values().len()] } else { a.values() };
    let value = |((row, col), old): (_, &f64)| {
        if row >= rows || col >= cols {
            return 0.0;
        }
        let sum: f64 = (0..width).map(|k| left.at(row, k) * right.at(col, k)).sum();
        2.0 * sum + if beta == 0.0 { 0.0 } else { beta * old }
    };
    let expected: Vec<_> = positions(a).zip(old).map(value).collect();
    let (left, right, mut values) = (left.view(), right.view(), upload::<T>(old));
    let sample = Sample::new(&left, &right, &mut values).with_alpha(Element::from_f64(2.0));
    sampler.sample(sample.with_beta(Element::from_f64(beta)), &mut scratch).unwrap();
    assert_holds(&values, &expected, &format!("{}, width {width}, {forms:?}", given.format()));
}

#[test]
fn samples_on_tensor_cores() {
    for size in SIZES {
        let a = scattered((2 * size + 3, 301), size, 0.7);
        for (index, width) in [135, 40, 33, 8, 1].into_iter().enumerate() {
            check_sample::<f16>(&a, &cast(&a), width, [FORMS[index], FORMS[(index + 1) % 5]]);
        }
        check_sample::<bf16>(&a, &cast(&a), 69, [Form::Columns, Form::Rows]);
        check_sample::<bf16>(&a, &cast(&a), 0, [Form::Rows, Form::Rows]);
    }
}

#[test]
fn samples_on_cuda_cores() {
    for (index, (size, width)) in [(1, 300), (2, 0), (3, 9), (7, 70), (16, 33)].iter().enumerate() {
        let (a, forms) = (scattered((21, 37), *size, 0.4), [FORMS[index], FORMS[4 - index]]);
        check_sample::<f64>(&a, &cast(&a), *width, forms);
        check_sample::<f32>(&a, &cast(&a), *width, [Form::Columns; 2]);
    }
    for (size, form) in [(6, Form::Rows), (12, Form::Rows), (12, Form::Columns)] {
        let a = scattered((21, 37), size, 0.4);
        check_sample::<f64>(&a, &cast(&a), 39, [form; 2]);
        check_sample::<f32>(&a, &cast(&a), 22, [form; 2]);
        check_sample::<bf16>(&a, &cast(&a), 39, [form; 2]);
    }
    let (entries, empty) = (scattered((21, 37), 1, 0.2), matrix((3, 3), 2, |_, _| false));
    let csr = cast::<f16>(&entries).convert(Format::Csr).unwrap();
    check_sample(&entries, &csr, 21, [Form::Rows; 2]);
    check_sample::<f32>(&empty, &cast(&empty), 2, [Form::Rows; 2]);
}

#[test]
fn samples_at_single_entries() {
    let a = matrix((30, 41), 1, |row, col| (col * 7 + row) % 41 < row);
    for (index, width) in [0, 1, 8, 72, 135].into_iter().enumerate() {
        let forms = [FORMS[index], FORMS[(index + 2) % 5]];
        check_sample::<f64>(&a, &cast(&a), width, forms);
        check_sample::<f32>(&a, &cast(&a), width, [Form::Rows; 2]);
        check_sample::<bf16>(&a, &cast(&a).convert(Format::Csr).unwrap(), width, forms);
    }

    let sampler = CudaSampler::<f32>::new(&cuda(), &cast(&a)).unwrap();
    let (left, right, mut values) = (upload(&[1.0; 30]), upload(&[1.0; 41]), upload(a.values()));
    let mut none = sampler.scratch(0).unwrap();
    let error = sampler.sample(Sample::new(&left, &right, &mut values), &mut none).unwrap_err();
    assert!(
        matches!(error, CudaError::Operand(sparse_format::OperandError::ScratchTooSmall { .. }))
            && !sampler.fits(&none, 1)
    );
}

#[test]
fn a_sample_of_the_wrong_shape_is_refused() {
    let sampler = CudaSampler::<f32>::new(&cuda(), &cast(&scattered((4, 4), 4, 1.0))).unwrap();
    let (factor, mut values) = (upload(&[1.0; 4]), upload(&[0.0; 15]));
    let sample = Sample::new(&factor, &factor, &mut values);
    let error = sampler.sample(sample, &mut sampler.scratch(1).unwrap()).unwrap_err();
    assert!(matches!(error, CudaError::Operand(_)), "{error}");
}
