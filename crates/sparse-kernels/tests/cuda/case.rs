//! Runs one product and compares all of Y's buffer, gaps included.
//!
//! Small integers sum exactly in any order, so no tolerance hides a lost entry.

use std::sync::Arc;

use sparse_format::{
    Activation, Bsr, Dtype, Element, Format, Gives, Matrix, PackedMatrix, Product, Takes, TwoFour,
};
use sparse_kernels::{Cuda, CudaMatrix, Kernel};
use tile_layout::{AsDense, AsDenseMut, DenseLayout, DenseMut, DenseRef};

/// How an operand lies in a buffer that ends with its last element.
#[derive(Clone, Copy, Debug)]
pub struct Lie {
    pub by_rows: bool,
    /// Lines start at multiples of this.
    pub multiple: usize,
    pub step: usize,
    pub offset: usize,
}

pub const ROWS: Lie = Lie { by_rows: true, multiple: 16, step: 1, offset: 16 };
pub const COLS: Lie = Lie { by_rows: false, ..ROWS };

impl Lie {
    /// `values` is row-major.
    fn place<T: Element>(self, rows: usize, cols: usize, values: &[f64]) -> (Vec<T>, DenseLayout) {
        let gap =
            T::from_f64(if T::from_f64(f64::NAN).to_f64().is_nan() { f64::NAN } else { 77.0 });
        let pitch = |length: usize| (length * self.step).next_multiple_of(self.multiple);
        let (down, across) =
            if self.by_rows { (pitch(cols), self.step) } else { (self.step, pitch(rows)) };
        let span = if rows == 0 { 0 } else { (rows - 1) * down + (cols - 1) * across + 1 };
        let mut buffer = vec![gap; self.offset + span];
        for (index, &value) in values.iter().enumerate() {
            buffer[self.offset + index / cols * down + index % cols * across] = T::from_f64(value);
        }
        (buffer, DenseLayout::strided(rows, cols, down, across))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub width: usize,
    pub x: Lie,
    pub y: Lie,
    /// With an activation come alpha, row scales and a bias.
    pub activation: Option<Activation>,
    pub scales_columns: bool,
    /// Whether beta is not 0. It is then 1 for an `i32` Y, and otherwise -2.
    pub adds: bool,
    pub multiplier: Option<Lie>,
    /// Puts one NaN or infinity in each column of X.
    pub is_poisoned: bool,
}

pub fn case(width: usize, x: Lie, y: Lie) -> Case {
    let (activation, multiplier, scales_columns, adds, is_poisoned) = Default::default();
    Case { width, x, y, activation, scales_columns, adds, multiplier, is_poisoned }
}

pub fn integers(seed: u64, len: usize) -> Vec<f64> {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..len).map(|_| f64::from(random.i8(-2..=2))).collect()
}

pub fn cast<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

/// In the kernel's format. Of blocks, every third row is empty and the others differ in length.
pub fn matrix<T: Element>(kernel: Kernel, rows: usize, depth: usize) -> Matrix<T> {
    let Format::Bsr(side) = kernel.format() else {
        let mut random = fastrand::Rng::with_seed(1);
        let scores: Vec<_> = (0..rows * depth).map(|_| random.f32()).collect();
        let (dense, layout) =
            (cast(&integers(2, rows * depth)), DenseLayout::row_major(rows, depth));
        let (dense, scores) = (DenseRef::new(&dense, layout), DenseRef::new(&scores, layout));
        return TwoFour::prune_by(&dense.unwrap(), &scores.unwrap()).unwrap().into();
    };
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in 0..rows.div_ceil(side) {
        for col in (0..depth.div_ceil(side)).rev().step_by(row + 1).rev().filter(|_| row % 3 != 1) {
            columns.push(col as u32);
            let block = integers((row * depth + col) as u64, side * side).into_iter().enumerate();
            let is_inside = |at| row * side + at / side < rows && col * side + at % side < depth;
            values.extend(block.map(|(at, value)| if is_inside(at) { value } else { f64::NAN }));
        }
        offsets.push(columns.len() as u32);
    }
    Bsr::new((rows, depth), side, offsets, columns, cast(&values)).unwrap().into()
}

/// Gives `a` and `there` new values, from a device address that is aligned only to an element.
pub fn replace_values<T: Element>(cuda: &Cuda, a: &mut Matrix<T>, there: &mut CudaMatrix<T>) {
    let values = match a {
        Matrix::TwoFour(a) => Arc::make_mut(a).values_mut(),
        Matrix::Bsr(a) => Arc::make_mut(a).values_mut(),
        _ => unreachable!(),
    };
    let new = cast(&integers(9, 1 + values.len()));
    values.copy_from_slice(&new[1..]);
    let new = cuda.upload(&new).unwrap();
    there.set_values(&new.as_dense().block(1..new.len(), 0..1).unwrap()).unwrap();
}

/// From 64 on, GELU is ReLU to the last bit, so with an activation every term is a multiple of that.
const UNIT: f64 = 64.0;
/// More than SiLU, times a multiplier, then differs from ReLU.
const SILU_TAIL: f64 = 1e-25;

pub fn check<T: Gives<Y>, Y: Element>(cuda: &Cuda, kernel: Kernel, a: &Matrix<T>, case: Case) {
    check_on::<T, Y>(cuda, kernel, &CudaMatrix::new(cuda, a, &[kernel]).unwrap(), a, case);
}

/// Checks that `there` gives the product of `a`.
pub fn check_on<T: Gives<Y>, Y: Element>(
    cuda: &Cuda,
    kernel: Kernel,
    there: &PackedMatrix<impl Takes<T>, Cuda, T>,
    a: &Matrix<T>,
    case: Case,
) {
    let (rows, depth, width) = (a.shape().rows(), a.shape().cols(), case.width);
    let mut x = integers(3, depth * width);
    for col in (0..width).filter(|_| case.is_poisoned) {
        let poison = T::from_f64([f64::NAN, f64::INFINITY][col % 3 % 2]);
        x[(depth - 1 - col % depth) * width + col] = poison.to_f64();
    }
    let mut sums = vec![0.0; rows * width];
    for (row, col, value) in a.to_csr().unwrap().triplets() {
        let pairs = sums[row * width..][..width].iter_mut().zip(&x[col * width..]);
        pairs.for_each(|(sum, x)| *sum += value.to_f64() * x);
    }
    let units = |seed, len| {
        integers(seed, len).iter().map(|n| UNIT * n.clamp(-1.0, 1.0)).collect::<Vec<_>>()
    };
    let (row_scales, column_scales, bias) = (integers(4, rows), integers(5, width), units(6, rows));
    let beta = f64::from(case.adds) * if Y::DTYPE == Dtype::I32 { 1.0 } else { -2.0 };
    let old = if case.adds { units(7, rows * width) } else { vec![f64::NAN; rows * width] };
    let factors = integers(8, rows * width);
    for (index, sum) in sums.iter_mut().enumerate() {
        let (row, col) = (index / width, index % width);
        *sum *= if case.scales_columns { column_scales[col] } else { 1.0 };
        *sum = case.activation.map_or(*sum, |_| UNIT * row_scales[row] * *sum + bias[row]);
        *sum += if case.adds { beta * old[index] } else { 0.0 };
        if case.activation.is_some_and(|activation| activation != Activation::Identity) {
            *sum = sum.max(0.0);
        }
        *sum *= case.multiplier.map_or(1.0, |_| factors[index]);
    }

    let (x, x_layout) = case.x.place::<T>(depth, width, &x);
    let (y, y_layout) = case.y.place::<Y>(rows, width, &old);
    let (x, mut y) = (cuda.upload(&x).unwrap(), cuda.upload(&y).unwrap());
    let (x_len, y_len) = (x.len(), y.len());
    let x_part = x.as_dense().block(case.x.offset..x_len, 0..1).unwrap();
    let mut y_part = y.as_dense_mut().block(case.y.offset..y_len, 0..1).unwrap();
    let x_view = DenseRef::new(&x_part, x_layout).unwrap();
    let mut y_view = DenseMut::new(&mut y_part, y_layout).unwrap();
    let [row_scales, column_scales] =
        [row_scales, column_scales].map(|scales| cuda.upload(&cast(&scales)).unwrap());
    let bias = cuda.upload(&cast::<Y>(&bias)).unwrap();
    let lie = case.multiplier.unwrap_or(case.y);
    let (factors, layout) = lie.place::<Y>(rows, width, &factors);
    let factors = cuda.upload(&factors).unwrap();
    let factors = factors.as_dense().block(lie.offset..factors.len(), 0..1).unwrap();
    let multiplier = DenseRef::new(&factors, layout).unwrap();
    let mut product = Product::new(&x_view, &mut y_view).with_beta(T::Accumulator::from_f64(beta));
    if let Some(activation) = case.activation {
        product = product.with_alpha(T::Accumulator::from_f64(UNIT)).with_activation(activation);
        product = product.with_row_scales(&row_scales).with_bias(&bias);
    }
    if case.scales_columns {
        product = product.with_column_scales(&column_scales);
    }
    if case.multiplier.is_some() {
        product = product.with_multiplier(&multiplier);
    }
    there.multiply(kernel, product, &mut there.scratch(width).unwrap()).unwrap();

    let (expected, _) = case.y.place::<Y>(rows, width, &sums);
    for (index, (found, expected)) in cuda.download(&y).unwrap().iter().zip(expected).enumerate() {
        let (found, expected) = (found.to_f64(), expected.to_f64());
        assert!(
            found == expected
                || (found - expected).abs() < SILU_TAIL
                || (found.is_nan() && expected.is_nan()),
            "{kernel:?}, {} to {}, {}, {case:?}: Y's buffer has {found} at {index}, not {expected}",
            T::DTYPE,
            Y::DTYPE,
            a.shape(),
        );
    }
}
