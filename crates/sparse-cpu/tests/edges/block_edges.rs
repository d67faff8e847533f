//! The block kernels at the edges of their panels, tiles and work lists, and the sampled product.
//!
//! The operands are small integers, which sum exactly in any order.

use sparse_cpu::reference::Expected;
use sparse_cpu::{Cpu, CpuError, CpuMatrix, CpuSampler, Kernel};
use sparse_format::{Activation, Bsr, Element, Format, Matrix, Product, Sample, bf16, f16};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

type Layout = fn(usize, usize) -> DenseLayout;

const LAYOUTS: [Layout; 3] = [DenseLayout::row_major, DenseLayout::col_major, gapped];

fn gapped(rows: usize, cols: usize) -> DenseLayout {
    DenseLayout::strided(rows, cols, 2 * cols + 1, 2)
}

fn integers<T: Element>(len: usize, seed: u64) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| T::from_f64(random.i8(-3..=3).into())).collect()
}

/// Enough for any of `LAYOUTS`.
fn operand<T: Element>(rows: usize, cols: usize, seed: u64) -> Vec<T> {
    integers(rows * (2 * cols + 1), seed)
}

/// The blocks that `keeps` names, with NaN wherever they reach outside the matrix.
fn matrix<T: Element>(
    (rows, cols): (usize, usize),
    size: usize,
    seed: u64,
    keeps: impl Fn(usize, usize) -> bool,
) -> Matrix<T> {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for down in 0..rows.div_ceil(size) {
        for across in (0..cols.div_ceil(size)).filter(|&across| keeps(down, across)) {
            let block = integers(size * size, seed + columns.len() as u64);
            values.extend(block.into_iter().enumerate().map(|(place, value)| {
                let is_inside =
                    down * size + place / size < rows && across * size + place % size < cols;
                if is_inside { value } else { T::from_f64(f64::NAN) }
            }));
            columns.push(across as u32);
        }
        offsets.push(columns.len() as u32);
    }
    Bsr::new((rows, cols), size, offsets, columns, values).unwrap().into()
}

/// Leaves every third block row empty.
fn scattered(down: usize, across: usize) -> bool {
    down % 3 != 1 && (down + across) % 4 != 1
}

fn kernels<T: Element>(a: &Matrix<T>) -> Vec<Kernel> {
    sparse_cpu::kernels().filter(|kernel| kernel.supports(a.format(), T::DTYPE)).collect()
}

fn threads(count: usize) -> Cpu {
    Cpu::new().with_threads(count).unwrap()
}

fn prepare<T: Element>(cpu: &Cpu, a: &Matrix<T>) -> CpuMatrix<T> {
    CpuMatrix::new(cpu, a, &kernels(a)).unwrap()
}

fn with_epilogue<'a, T: Element>(product: Product<'a, T>, bias: Option<&'a [T]>) -> Product<'a, T> {
    match bias {
        Some(bias) => product.with_beta(T::from_f64(-1.0).widen()).with_bias(bias),
        None => product,
    }
}

/// Compares all of Y's buffer, so a store into a gap fails too.
fn assert_exact<T: Element>(
    prepared: &CpuMatrix<T>,
    a: &Matrix<T>,
    width: usize,
    layouts: &[Layout],
) {
    let (rows, cols, csr) = (a.shape().rows(), a.shape().cols(), a.to_csr().unwrap());
    let (x, bias) = (operand::<T>(cols, width, 1), integers::<T>(rows, 2));
    let mut scratch = prepared.scratch(width).unwrap();
    for (layout, is_plain) in layouts.iter().flat_map(|layout| [(layout, true), (layout, false)]) {
        let bias = (!is_plain).then_some(&bias[..]);
        let x = DenseRef::new(&x, layout(cols, width)).unwrap();
        let mut wanted = operand::<T>(rows, width, 3);
        let old = wanted.clone();
        let mut y = DenseMut::new(&mut wanted, layout(rows, width)).unwrap();
        let product = with_epilogue(Product::new(&x, &mut y), bias);
        for (place, value) in Expected::new(&csr, &product).unwrap().values().enumerate() {
            *y.get_mut(place / width, place % width).unwrap() = T::from_f64(value);
        }
        for kernel in kernels(a) {
            let mut found = old.clone();
            let mut y = DenseMut::new(&mut found, layout(rows, width)).unwrap();
            let product = with_epilogue(Product::new(&x, &mut y), bias);
            prepared.multiply(kernel, product, &mut scratch).unwrap();
            assert!(found == wanted, "{kernel:?}, {}, {prepared:?}, {}", a.format(), x.layout());
        }
    }
}

fn assert_edges<T: Element>() {
    for cpu in threads(3).each_instruction_set() {
        for size in [1, 2, 3, 4, 6, 7, 8, 12, 16, 32, 64, 70] {
            let a = matrix::<T>((2 * size + 67, size + 69), size, 0, scattered);
            let prepared = prepare(&cpu, &a);
            for width in [1, 2, 3, 4, 5, 16, 24, 33] {
                assert_exact(&prepared, &a, width, &LAYOUTS);
            }
        }
    }
}

#[test]
fn edges_of_blocks_sheets_and_panels_are_exact() {
    assert_edges::<f32>();
    assert_edges::<f64>();
    assert_edges::<f16>();
    assert_edges::<bf16>();
}

#[test]
fn an_operand_too_wide_to_pack_at_once_is_exact() {
    let a = matrix::<f32>((30, 21), 4, 0, scattered);
    assert_exact(&prepare(&threads(2), &a), &a, 803, &LAYOUTS);
}

#[test]
fn a_matrix_too_large_for_one_band_is_exact() {
    let a = matrix::<f64>((1500, 1500), 16, 0, scattered);
    assert_exact(&prepare(&threads(2), &a), &a, 9, &LAYOUTS[..1]);
}

#[test]
fn split_rows_are_exact_on_any_number_of_threads() {
    for size in [3, 4, 16, 70] {
        let shape = (4 * size - 1, 30_000 / size + 1);
        let a = matrix::<f32>(shape, size, 0, |down, across| down % 2 == 1 || across == 1);
        for count in [1, 2, 5, 64] {
            for width in [1, 4, 29] {
                assert_exact(&prepare(&threads(count), &a), &a, width, &LAYOUTS[..1]);
            }
        }
    }
}

#[test]
fn split_rows_give_the_same_bits_on_every_run() {
    let a = matrix::<f32>((16, 8000), 8, 0, |_, _| true);
    let (prepared, kernel) = (prepare(&threads(4), &a), kernels(&a)[0]);
    let x: Vec<_> = (0..8000).map(|place| (place as f32).sin()).collect();
    let mut scratch = prepared.scratch(1).unwrap();
    let mut run = || {
        let mut y = [f32::NAN; 16];
        prepared.multiply(kernel, Product::new(&x, &mut y), &mut scratch).unwrap();
        y
    };
    let first = run();
    assert!((0..50).all(|_| run() == first));
}

#[test]
fn a_row_long_enough_for_several_streams_is_exact() {
    for (size, blocks) in [(3, 457), (8, 65), (8, 66), (16, 17), (16, 19), (16, 20)] {
        let a = matrix::<f32>((size, size * blocks), size, 0, |_, _| true);
        [1, 2].into_iter().for_each(|n| assert_exact(&prepare(&threads(1), &a), &a, n, &LAYOUTS));
    }
}

#[test]
fn a_stream_of_32_bit_words_is_exact() {
    let a = matrix::<f32>((8, 4 * 65_538), 4, 0, |down, across| across % 65_536 == down);
    for width in [1, 9] {
        assert_exact(&prepare(&threads(2), &a), &a, width, &LAYOUTS[..1]);
    }
}

#[test]
fn a_matrix_without_blocks_still_finishes_y() {
    for (shape, size) in [((70, 9), 4), ((5, 0), 8), ((3, 3), 1 << 30)] {
        let a = matrix::<f32>(shape, size, 0, |_, _| false);
        for width in [1, 9] {
            assert_exact(&prepare(&threads(2), &a), &a, width, &LAYOUTS[..1]);
        }
    }
}

#[test]
fn new_values_replace_the_old_and_their_edges_are_ignored() {
    for size in [4, 5, 16] {
        let [old, new] = [0, 99].map(|seed| matrix::<f32>((403, 401), size, seed, scattered));
        let mut prepared = prepare(&threads(2), &old);
        prepared.set_values(new.values()).unwrap();
        for width in [1, 9] {
            assert_exact(&prepared, &new, width, &LAYOUTS[..1]);
        }
    }
}

#[test]
fn an_infinite_value_stays_in_its_own_row() {
    let values = (0..18).map(|place| if place / 3 == 3 { f32::INFINITY } else { 1.0 }).collect();
    let a = Bsr::new((6, 3), 3, vec![0, 1, 2], vec![0, 0], values).unwrap().into();
    let prepared = prepare(&threads(1), &a);
    for width in [1, 9] {
        let (x, mut y) = (vec![1.0; 3 * width], vec![f32::NAN; 6 * width]);
        let x = DenseRef::new(&x, DenseLayout::col_major(3, width)).unwrap();
        let mut view = DenseMut::new(&mut y, DenseLayout::col_major(6, width)).unwrap();
        let product = Product::new(&x, &mut view).with_activation(Activation::Relu);
        prepared.multiply(kernels(&a)[0], product, &mut prepared.scratch(width).unwrap()).unwrap();
        assert_eq!(y, [3.0, 3.0, 3.0, f32::INFINITY, 3.0, 3.0].repeat(width));
    }
}

/// The row and column of each stored value.
fn positions<T: Element>(a: &Matrix<T>) -> Vec<(usize, usize)> {
    let (size, pattern) = match a {
        Matrix::Bsr(a) => (a.block_size(), a.pattern().clone()),
        other => (1, other.to_csr().unwrap().pattern().clone()),
    };
    let mut positions = Vec::new();
    for down in 0..pattern.shape().rows() {
        for &across in &pattern.columns()[pattern.row_range(down)] {
            let position =
                |place| (down * size + place / size, across as usize * size + place % size);
            positions.extend((0..size * size).map(position));
        }
    }
    positions
}

fn assert_sample_is_exact<T: Element>(cpu: &Cpu, a: &Matrix<T>, width: usize) {
    let (rows, cols, sampler) =
        (a.shape().rows(), a.shape().cols(), CpuSampler::new(cpu, a).unwrap());
    let (left, right) = (operand::<T>(rows, width, 1), operand::<T>(cols, width, 2));
    for (turn, beta) in [0.0, -1.0, 0.0].into_iter().enumerate() {
        let left = DenseRef::new(&left, LAYOUTS[turn](rows, width)).unwrap();
        let right = DenseRef::new(&right, LAYOUTS[(turn + 1) % 3](cols, width)).unwrap();
        let mut values = a.values().to_vec();
        let exact = |((row, col), old): ((usize, usize), &T)| {
            let term = |k| left.get(row, k).unwrap().to_f64() * right.get(col, k).unwrap().to_f64();
            let sum = || 2.0 * (0..width).map(term).sum::<f64>() + beta * old.to_f64();
            T::from_f64(if row < rows && col < cols { sum() } else { 0.0 })
        };
        let wanted: Vec<_> = positions(a).into_iter().zip(&values).map(exact).collect();
        if beta == 0.0 {
            values.fill(T::from_f64(f64::NAN));
        }
        let [alpha, beta] = [2.0, beta].map(|factor| T::from_f64(factor).widen());
        let sample = Sample::new(&left, &right, &mut values).with_alpha(alpha).with_beta(beta);
        sampler.sample(sample, &mut sampler.scratch(width).unwrap()).unwrap();
        assert!(values == wanted, "{sampler:?}, {}, {}", a.format(), left.layout());
    }
}

fn assert_samples<T: Element>() {
    for cpu in threads(3).each_instruction_set() {
        let shapes = [1, 2, 3, 4, 7, 16, 32].map(|size| matrix::<T>((67, 45), size, 0, scattered));
        let two_four = matrix::<T>((9, 24), 1, 0, |_, col| col % 2 == 0).convert(Format::TwoFour);
        let others = [shapes[2].convert(Format::Csr).unwrap(), two_four.unwrap()];
        for a in shapes.iter().chain(&others) {
            for width in [0, 1, 8, 27] {
                assert_sample_is_exact(&cpu, a, width);
            }
        }
    }
}

#[test]
fn samples_are_exact_and_zero_outside_the_matrix() {
    assert_samples::<f32>();
    assert_samples::<f64>();
    assert_samples::<f16>();
    assert_samples::<bf16>();
}

#[test]
fn a_sample_large_enough_for_several_threads_is_exact() {
    let a = matrix::<f32>((515, 509), 8, 0, |down, across| (down + across) % 16 == 0);
    assert_sample_is_exact(&threads(3), &a, 100);
}

#[test]
fn a_sample_refuses_wrong_operands_and_short_scratch() {
    let sampler = CpuSampler::new(&threads(1), &matrix::<f32>((2, 2), 2, 0, scattered)).unwrap();
    let (mut values, mut scratch) = ([7.0; 4], sampler.scratch(0).unwrap());
    assert!(!sampler.fits(&scratch, 1));
    let short = sampler.sample(Sample::new(&[1.0; 2], &[1.0; 2], &mut values), &mut scratch);
    assert!(matches!(
        short,
        Err(CpuError::Operand(sparse_format::OperandError::ScratchTooSmall { found: 0, .. }))
    ));
    let wrong = sampler.sample(Sample::new(&[1.0; 3], &[1.0; 2], &mut values), &mut scratch);
    assert!(matches!(wrong, Err(CpuError::Operand(_))));
    assert_eq!(values, [7.0; 4]);
}
