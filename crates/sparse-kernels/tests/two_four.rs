//! What is particular to the 2:4 products: tile edges, the ring of stages, splits and load forms.
//!
//! Small integers sum exactly in any order, so no tolerance hides a lost entry.

#![cfg(feature = "cuda")]

use sparse_format::{Activation, Dtype, E4m3, Element, Format, Gives, Product, TwoFour, bf16, f16};
use sparse_kernels::{Cuda, CudaMatrix, Kernel};
use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef};

/// How an operand lies in a buffer that ends with its last element.
#[derive(Clone, Copy, Debug)]
struct Lie {
    by_rows: bool,
    /// Lines start at multiples of this.
    multiple: usize,
    step: usize,
    offset: usize,
}

const ROWS: Lie = Lie { by_rows: true, multiple: 16, step: 1, offset: 0 };
const COLS: Lie = Lie { by_rows: false, ..ROWS };

impl Lie {
    /// Fills the gaps with NaN, or with -100 in an integer type.
    fn place<T: Element>(
        self,
        (rows, cols): (usize, usize),
        value: impl Fn(usize, usize) -> f64,
    ) -> (Vec<T>, DenseLayout) {
        let pitch = |length: usize| (length * self.step).next_multiple_of(self.multiple);
        let (down, across) =
            if self.by_rows { (pitch(cols), self.step) } else { (self.step, pitch(rows)) };
        let span = if rows == 0 { 0 } else { (rows - 1) * down + (cols - 1) * across + 1 };
        let gap = if matches!(T::DTYPE, Dtype::I8 | Dtype::I32) { -100.0 } else { f64::NAN };
        let mut buffer = vec![T::from_f64(gap); self.offset + span];
        for (row, col) in (0..rows).flat_map(|row| (0..cols).map(move |col| (row, col))) {
            buffer[self.offset + row * down + col * across] = T::from_f64(value(row, col));
        }
        (buffer, DenseLayout::strided(rows, cols, down, across))
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    rows: usize,
    depth: usize,
    width: usize,
    x: Lie,
    y: Lie,
    /// With an activation come alpha, beta, both scales and a bias.
    epilogue: Option<Activation>,
    /// Puts one NaN or infinity in each column of X.
    is_poisoned: bool,
    /// Whether it must need scratch, or must not.
    is_split: Option<bool>,
}

fn case(rows: usize, depth: usize, width: usize, both: Lie) -> Case {
    Case {
        rows,
        depth,
        width,
        x: both,
        y: both,
        epilogue: None,
        is_poisoned: false,
        is_split: None,
    }
}

fn integers(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f64::from(random.i8(-2..=2))).collect()
}

fn cast<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

fn matrix<T: Element>(rows: usize, depth: usize) -> TwoFour<T> {
    let mut random = fastrand::Rng::with_seed(1);
    let scores: Vec<_> = (0..rows * depth).map(|_| random.f32()).collect();
    let (dense, layout) =
        (cast::<T>(&integers(2, rows * depth)), DenseLayout::row_major(rows, depth));
    let (dense, scores) = (DenseRef::new(&dense, layout), DenseRef::new(&scores, layout));
    TwoFour::prune_by(&dense.unwrap(), &scores.unwrap()).unwrap()
}

/// `x` and the result are row-major.
fn exact_product<T: Element>(a: &TwoFour<T>, x: &[f64], width: usize) -> Vec<f64> {
    let mut sums = vec![0.0; a.shape().rows() * width];
    for (row, col, value) in a.to_csr().unwrap().triplets() {
        let pairs = sums[row * width..][..width].iter_mut().zip(&x[col * width..]);
        pairs.for_each(|(sum, x)| *sum += value.to_f64() * x);
    }
    sums
}

/// From 64 on, GELU is ReLU to the last bit, so alpha and the other terms are multiples of that.
const UNIT: f64 = 64.0;

fn check<T: Element>(cuda: &Cuda, kernel: Kernel, case: Case) {
    check_into::<T, T>(cuda, kernel, case);
}

fn check_into<T: Gives<Y>, Y: Element>(cuda: &Cuda, kernel: Kernel, case: Case) {
    let Case { rows, depth, width, epilogue, .. } = case;
    let a = matrix::<T>(rows, depth);
    let mut x = integers(3, depth * width);
    for col in (0..width).filter(|_| case.is_poisoned) {
        x[(depth - 1 - col % depth) * width + col] = [f64::NAN, f64::INFINITY][col % 3 % 2];
    }
    let x: Vec<_> = cast::<T>(&x).iter().map(|x| x.to_f64()).collect();
    let (sums, column_scales) = (exact_product(&a, &x, width), integers(7, width));
    let (scales, bias, old) = (integers(4, rows), integers(5, rows), integers(6, rows * width));
    let bias: Vec<_> = bias.iter().map(|bias| UNIT * bias).collect();
    let expected = |row: usize, col: usize| {
        let (sum, old) = (sums[row * width + col], old[row * width + col]);
        let full = UNIT * (scales[row] * column_scales[col] * sum - old) + bias[row];
        epilogue.map_or(sum, |last| if last == Activation::Identity { full } else { full.max(0.0) })
    };
    let before = |row, col| epilogue.map_or(f64::NAN, |_| old[row * width + col]);

    let (x, x_layout) = case.x.place::<T>((depth, width), |row, col| x[row * width + col]);
    let (y, y_layout) = case.y.place::<Y>((rows, width), before);
    let (x, mut y) = (cuda.upload(&x).unwrap(), cuda.upload(&y).unwrap());
    let (x_len, y_len) = (x.len(), y.len());
    let x_part = x.as_dense().block(case.x.offset..x_len, 0..1).unwrap();
    let mut y_part = y.as_dense_mut().block(case.y.offset..y_len, 0..1).unwrap();
    let x_view = DenseRef::new(&x_part, x_layout).unwrap();
    let mut y_view = DenseMut::new(&mut y_part, y_layout).unwrap();
    let scales_there = cuda.upload(&cast::<T::Accumulator>(&scales)).unwrap();
    let bias_there = cuda.upload(&cast::<Y>(&bias)).unwrap();
    let column_scales_there = cuda.upload(&cast::<T::Accumulator>(&column_scales)).unwrap();
    let mut product = Product::new(&x_view, &mut y_view);
    if let Some(activation) = epilogue {
        let [alpha, beta] = [UNIT, -UNIT].map(T::Accumulator::from_f64);
        product = product.with_alpha(alpha).with_beta(beta).with_activation(activation);
        product = product.with_row_scales(&scales_there).with_bias(&bias_there);
        product = product.with_column_scales(&column_scales_there);
    }
    let a = CudaMatrix::new(cuda, &a.into(), &[kernel]).unwrap();
    if let Some(is_split) = case.is_split {
        assert_eq!(!a.fits(&a.scratch(0).unwrap(), width), is_split, "{kernel:?}, {case:?}");
    }
    a.multiply(kernel, product, &mut a.scratch(width).unwrap()).unwrap();

    let (expected, _) = case.y.place::<Y>((rows, width), expected);
    for (index, (found, expected)) in cuda.download(&y).unwrap().iter().zip(expected).enumerate() {
        let (found, expected) = (found.to_f64(), expected.to_f64());
        assert!(
            found == expected || (found.is_nan() && expected.is_nan()),
            "{kernel:?}, {}, {case:?}: Y's buffer has {found} at {index}, not {expected}",
            T::DTYPE
        );
    }
}

/// The rows, columns and depth of a kernel's tile, and the least depth that it splits.
#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    cols: usize,
    depth: usize,
    split_from: usize,
}

fn check_type<T: Gives<Y>, Y: Element>(cases: &impl Fn(Tile) -> Vec<Case>) {
    let (cuda, size) = (Cuda::new(0).unwrap(), size_of::<T>());
    let stage = if T::DTYPE == Dtype::I8 { 128 } else { 64 };
    let unlimited = sparse_kernels::kernels().filter(|kernel| !kernel.name().contains("wgmma"));
    for kernel in unlimited.filter(|kernel| kernel.supports(Format::TwoFour, T::DTYPE)) {
        let (rows, cols, depth, split_from) = match kernel.name() {
            "2:4-narrow" => (32, if size <= 2 { 16 } else { 8 }, 256 / size, 16384 / size),
            "2:4-fma" => (128, 512 / size, 32, 256),
            "2:4-mma-128x64" => (128, 64, stage, 16 * stage),
            "2:4-mma-128x128" => (128, 128, stage, 16 * stage),
            "2:4-mma-256x128" if cuda.info().shared_memory_per_block() < 138 << 10 => continue,
            "2:4-mma-256x128" => (256, 128, 64, 1024),
            other => panic!("{other} has no tile here"),
        };
        let cases = cases(Tile { rows, cols, depth, split_from });
        cases.into_iter().for_each(|case| check_into::<T, Y>(&cuda, kernel, case));
    }
}

/// bf16 differs from f16 only in an opcode, which the conformance suite covers.
fn check_all(cases: impl Fn(Tile) -> Vec<Case>) {
    check_type::<f64, f64>(&cases);
    check_type::<f32, f32>(&cases);
    check_type::<f16, f16>(&cases);
    check_type::<i8, f32>(&cases);
    check_type::<E4m3, f16>(&cases);
}

#[test]
fn two_four_tiles_are_right_at_every_edge() {
    check_all(|Tile { rows, cols, depth, .. }| {
        let shapes = [
            (1, 0, 3),
            (1, 4, 1),
            (rows - 1, depth - 4, cols - 1),
            (rows, depth, cols),
            (rows + 1, depth + 4, cols + 1),
            (rows + 36, 36, cols + 8),
        ];
        let both = |(rows, depth, width)| [ROWS, COLS].map(|lie| case(rows, depth, width, lie));
        shapes.into_iter().flat_map(both).collect()
    });
}

#[test]
fn two_four_blocks_cover_a_partial_group_of_tiles() {
    check_all(|Tile { rows, cols, .. }| vec![case(2048 + rows + 1, 4, cols + 1, COLS)]);
}

#[test]
fn two_four_stages_wrap_round_and_drain() {
    let cases = |Tile { rows, cols, depth, split_from }| {
        // Whole tiles take the loop without branches. The last depth gives narrow warps two steps.
        let depths = [2 * depth, 3 * depth, 4 * depth + 8, (9 * depth).min(split_from - depth)];
        let lies = [ROWS, COLS, COLS, ROWS];
        let whole = |(depth, lie)| Case { is_split: Some(false), ..case(rows, depth, cols, lie) };
        let mut cases: Vec<_> = depths.into_iter().zip(lies).map(whole).collect();
        cases.push(case(5, depths[3] - 4, 3, COLS));
        cases
    };
    check_all(cases);
    check_type::<bf16, bf16>(&cases);
}

#[test]
fn two_four_splits_add_up_before_the_epilogue() {
    check_all(|Tile { rows, cols, split_from, .. }| {
        let split = |case, epilogue| Case { is_split: Some(true), epilogue, ..case };
        vec![
            split(case(rows, split_from, cols, COLS), None),
            split(case(7, split_from * 3 / 2 + 4, 5, COLS), Some(Activation::Relu)),
            split(case(rows + 3, split_from + 36, 3, ROWS), Some(Activation::Identity)),
        ]
    });
}

#[test]
fn two_four_operands_may_have_any_alignment_and_strides() {
    check_all(|Tile { depth, .. }| {
        let forms = [
            (1, 1, 0),
            (2, 1, 0),
            (4, 1, 0),
            (8, 1, 0),
            (8, 1, 1),
            (8, 1, 2),
            (8, 1, 4),
            (1, 3, 0),
        ];
        let lies = forms.into_iter().flat_map(|(multiple, step, offset)| {
            [true, false].map(|by_rows| Lie { by_rows, multiple, step, offset })
        });
        let crossed =
            |x: Lie| Case { y: Lie { by_rows: !x.by_rows, ..x }, ..case(20, depth + 4, 9, x) };
        lies.map(crossed).collect()
    });
}

#[test]
fn two_four_epilogues_are_fused_in_each_way_of_storing() {
    check_all(|_| {
        let lies = [ROWS, COLS, Lie { offset: 1, ..ROWS }, Lie { offset: 1, ..COLS }];
        let activations = [Activation::Identity, Activation::Relu, Activation::Gelu];
        let each =
            |y| activations.map(|last| Case { y, epilogue: Some(last), ..case(44, 8, 20, COLS) });
        lies.into_iter().flat_map(each).collect()
    });
}

#[test]
fn two_four_dropped_positions_and_padding_never_meet_x() {
    let cases = |Tile { depth, .. }| {
        let poisoned = |lie| Case { is_poisoned: true, ..case(35, depth + 12, 19, lie) };
        [ROWS, COLS].map(poisoned).to_vec()
    };
    check_type::<f64, f64>(&cases);
    check_type::<f32, f32>(&cases);
    check_type::<f16, f16>(&cases);
    check_type::<bf16, bf16>(&cases);
    check_type::<E4m3, f32>(&cases);
}

#[test]
fn two_four_values_are_replaced_on_the_device_for_every_kernel() {
    let cuda = Cuda::new(0).unwrap();
    let kernels: Vec<_> = sparse_kernels::kernels()
        .filter(|kernel| kernel.supports(Format::TwoFour, f16::DTYPE))
        .take(3)
        .collect();
    let mut a = matrix::<f16>(37, 140);
    let mut on_device = CudaMatrix::new(&cuda, &a.clone().into(), &kernels).unwrap();
    a.values_mut().reverse();
    on_device.set_values(&cuda.upload(a.values()).unwrap()).unwrap();

    let x = integers(3, 140);
    let x_there = cuda.upload(&cast::<f16>(&x)).unwrap();
    for kernel in kernels {
        let (mut y, mut scratch) = (cuda.zeros(37).unwrap(), on_device.scratch(1).unwrap());
        on_device.multiply(kernel, Product::new(&x_there, &mut y), &mut scratch).unwrap();
        assert_eq!(
            cuda.download(&y).unwrap(),
            cast::<f16>(&exact_product(&a, &x, 1)),
            "{kernel:?}"
        );
    }
}

#[test]
fn two_four_narrow_copies_rows_of_x_that_are_shorter_than_its_panel() {
    let cuda = Cuda::new(0).unwrap();
    let narrow = sparse_kernels::kernels().find(|kernel| kernel.name() == "2:4-narrow").unwrap();
    for width in [2, 3, 4, 6, 8, 9, 18] {
        for (multiple, offset) in [(1, 0), (2, 2), (4, 1)] {
            let case = case(33, 132, width, Lie { multiple, offset, ..ROWS });
            check::<f16>(&cuda, narrow, case);
            check::<f32>(&cuda, narrow, case);
            check::<f64>(&cuda, narrow, case);
            check_into::<i8, i32>(&cuda, narrow, case);
        }
    }
}
