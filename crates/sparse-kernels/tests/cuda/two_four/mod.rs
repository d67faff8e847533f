//! What is particular to the 2:4 products: tile edges, the ring of stages, splits and load forms.

mod prune;

use sparse_format::{
    Activation, Dtype, E4m3, Element, Format, Gives, PackedMatrix, Product, Takes, bf16, f16,
};
use sparse_kernels::{Cuda, CudaMatrix, Kernel};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use crate::case::{self, COLS, Lie, ROWS, check_on, matrix, replace_values};
use crate::problem::kernel;

#[derive(Clone, Copy, Debug)]
struct Case {
    rows: usize,
    depth: usize,
    product: case::Case,
    /// Whether it must need scratch, or must not.
    is_split: Option<bool>,
}

fn case(rows: usize, depth: usize, width: usize, both: Lie) -> Case {
    Case { rows, depth, product: case::case(width, both, both), is_split: None }
}

impl Case {
    fn with_y(mut self, y: Lie) -> Self {
        self.product.y = y;
        self
    }

    /// With the activation come alpha, beta, both scales and a bias.
    fn with_epilogue(self, last: Activation) -> Self {
        let (activation, scales_columns, adds) = (Some(last), true, true);
        Self { product: case::Case { activation, scales_columns, adds, ..self.product }, ..self }
    }
}

fn check<W: Takes<T>, T: Gives<Y>, Y: Element>(cuda: &Cuda, kernel: Kernel, case: Case) {
    let a = matrix::<T>(kernel, case.rows, case.depth);
    let weights = matrix::<W>(kernel, case.rows, case.depth);
    let there = PackedMatrix::<W, _, T>::new(cuda, &weights, &[kernel]).unwrap();
    if let Some(is_split) = case.is_split {
        let needs_none = there.fits(&there.scratch(0).unwrap(), case.product.width);
        assert_eq!(!needs_none, is_split, "{kernel:?}, {case:?}");
    }
    check_on::<T, Y>(cuda, kernel, &there, &a, case.product);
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
    check_pair::<T, T, Y>(cases);
}

fn check_pair<W: Takes<T>, T: Gives<Y>, Y: Element>(cases: &impl Fn(Tile) -> Vec<Case>) {
    let (cuda, size) = (Cuda::new(0).unwrap(), size_of::<T>());
    let stage = if T::DTYPE == Dtype::I8 { 128 } else { 64 };
    let step = if W::DTYPE == T::DTYPE { 256 / size } else { 128 };
    let unlimited = sparse_kernels::kernels().filter(|kernel| !kernel.name().contains("wgmma"));
    for kernel in
        unlimited.filter(|kernel| kernel.supports_mixed(Format::TwoFour, W::DTYPE, T::DTYPE))
    {
        let (rows, cols, depth, split_from) = match kernel.name() {
            _ if !cuda.info().runs(kernel) => continue,
            "2:4-native-128x128" => (128, 128, 128, 16 * 128),
            "2:4-narrow" | "2:4-native-narrow" => {
                (128, if size <= 2 { 16 } else { 8 }, step, 8 * step)
            }
            "2:4-fma" => (128, 512 / size, 32, 256),
            "2:4-mma-128x64" => (128, 64, stage, 16 * stage),
            "2:4-mma-128x128" | "2:4-mma-128x128-8warps" => (128, 128, stage, 16 * stage),
            "2:4-mma-256x128" => (256, 128, 64, 1024),
            other => panic!("{other} has no tile here"),
        };
        let cases = cases(Tile { rows, cols, depth, split_from });
        cases.into_iter().for_each(|case| check::<W, T, Y>(&cuda, kernel, case));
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

/// One pair for each layout of the weights.
fn check_mixed(cases: impl Fn(Tile) -> Vec<Case>) {
    check_pair::<f16, f32, f32>(&cases);
    check_pair::<i8, f32, f32>(&cases);
    check_pair::<i8, bf16, f32>(&cases);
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
        // Whole tiles take the loop without branches.
        let depths = [2 * depth, 3 * depth, 4 * depth + 8, (9 * depth).min(split_from - depth)];
        let lies = [ROWS, COLS, COLS, ROWS];
        let whole = |(depth, lie)| Case { is_split: Some(false), ..case(rows, depth, cols, lie) };
        let mut cases: Vec<_> = depths.into_iter().zip(lies).map(whole).collect();
        cases.push(case(5, depths[3] - 4, 3, COLS));
        cases
    };
    check_all(cases);
    check_mixed(cases);
    check_type::<bf16, bf16>(&cases);
}

#[test]
fn two_four_splits_add_up_before_the_epilogue() {
    let cases = |Tile { rows, cols, split_from, .. }| {
        let split = |case| Case { is_split: Some(true), ..case };
        vec![
            split(case(rows, split_from, cols, COLS)),
            split(case(7, split_from * 3 / 2 + 4, 5, COLS).with_epilogue(Activation::Relu)),
            split(case(rows + 3, split_from + 36, 3, ROWS).with_epilogue(Activation::Identity)),
        ]
    };
    check_all(cases);
    check_mixed(cases);
}

/// The emulator has four multiprocessors. Each of them takes a whole tile, after a share of three
/// tiles that starts in one and may end in the next.
#[test]
fn two_four_narrow_blocks_share_out_the_last_round() {
    let (cuda, narrow) = (Cuda::new(0).unwrap(), kernel("2:4-narrow"));
    check::<f16, f16, f16>(&cuda, narrow, case(6 * 128 + 1, 9 * 128 - 4, 2, COLS));
    check::<f64, f64, f64>(&cuda, narrow, case(33, 9 * 32, 6 * 8 + 3, ROWS));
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
        let crossed = |x: Lie| case(20, depth + 4, 9, x).with_y(Lie { by_rows: !x.by_rows, ..x });
        lies.map(crossed).collect()
    });
}

#[test]
fn two_four_epilogues_are_fused_in_each_way_of_storing() {
    check_all(|_| {
        let lies = [ROWS, COLS, Lie { offset: 1, ..ROWS }, Lie { offset: 1, ..COLS }];
        let activations = [Activation::Identity, Activation::Relu, Activation::Gelu];
        let each = |y| activations.map(|last| case(44, 8, 20, COLS).with_y(y).with_epilogue(last));
        let gated = |(y, multiplier)| {
            let mut gated = case(44, 8, 20, COLS).with_y(y).with_epilogue(Activation::Silu);
            gated.product.multiplier = Some(multiplier);
            gated
        };
        let gates = lies.into_iter().zip([ROWS, lies[2], COLS, COLS]).map(gated);
        lies.into_iter().flat_map(each).chain(gates).collect()
    });
}

#[test]
fn two_four_dropped_positions_and_padding_never_meet_x() {
    let cases = |Tile { depth, .. }| {
        let poisoned = |lie| {
            let mut case = case(35, depth + 12, 19, lie);
            case.product.is_poisoned = true;
            case
        };
        [ROWS, COLS].map(poisoned).to_vec()
    };
    check_type::<f64, f64>(&cases);
    check_type::<f32, f32>(&cases);
    check_type::<f16, f16>(&cases);
    check_type::<bf16, bf16>(&cases);
    check_type::<E4m3, f32>(&cases);
}

fn check_new_values<T: Gives<Y>, Y: Element>(names: [&str; 2]) {
    let (cuda, kernels) = (Cuda::new(0).unwrap(), names.map(kernel));
    let mut a = matrix::<T>(kernels[0], 37, 140);
    let mut there = CudaMatrix::new(&cuda, &a, &kernels).unwrap();
    replace_values(&cuda, &mut a, &mut there);
    for kernel in kernels {
        check_on::<T, Y>(&cuda, kernel, &there, &a, case::case(1, COLS, COLS));
    }
}

#[test]
fn two_four_values_are_replaced_on_the_device_for_every_kernel() {
    check_new_values::<f32, f32>(["2:4-narrow", "2:4-fma"]);
    check_new_values::<f16, f16>(["2:4-narrow", "2:4-mma-128x64"]);
    check_new_values::<i8, i32>(["2:4-narrow", "2:4-mma-128x128"]);
}

/// Y is empty, so the other extent can be as large as a matrix's may be.
#[test]
fn two_four_matrices_without_entries_may_be_as_long_as_any() {
    let (cuda, longest) = (Cuda::new(0).unwrap(), i32::MAX as usize / 4 * 4);
    let takes =
        |kernel: &Kernel| kernel.supports(Format::TwoFour, Dtype::F16) && cuda.info().runs(*kernel);
    let kernels: Vec<_> = sparse_kernels::kernels().filter(takes).collect();
    let (x, mut y) = (cuda.zeros::<f16>(0).unwrap(), cuda.zeros::<f16>(0).unwrap());
    for (rows, depth) in [(0, longest), (longest, 0)] {
        let dense = DenseRef::new(&x, DenseLayout::row_major(rows, depth)).unwrap();
        let pruned = cuda.prune_two_four(&dense).unwrap();
        let a = CudaMatrix::from_device(&cuda, &pruned, &kernels).unwrap();
        let x = DenseRef::new(&x, DenseLayout::col_major(depth, 0)).unwrap();
        let mut y = DenseMut::new(&mut y, DenseLayout::col_major(rows, 0)).unwrap();
        let mut scratch = a.scratch(usize::MAX).unwrap();
        for &kernel in &kernels {
            assert_eq!(a.bytes(kernel), Some(0));
            a.multiply(kernel, Product::new(&x, &mut y), &mut scratch).unwrap();
        }
    }
}

#[test]
fn two_four_narrow_copies_rows_of_x_that_are_shorter_than_its_panel() {
    let cuda = Cuda::new(0).unwrap();
    let narrow = kernel("2:4-narrow");
    for width in [2, 3, 4, 6, 8, 9, 18] {
        for (multiple, offset) in [(1, 0), (2, 2), (4, 1)] {
            let case = case(33, 132, width, Lie { multiple, offset, ..ROWS });
            check::<f16, f16, f16>(&cuda, narrow, case);
            check::<f32, f32, f32>(&cuda, narrow, case);
            check::<f64, f64, f64>(&cuda, narrow, case);
            check::<i8, i8, i32>(&cuda, narrow, case);
        }
    }
}
