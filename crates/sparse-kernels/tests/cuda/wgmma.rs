//! What is particular to the `wgmma` kernels: the ring, the persistent grid, clusters, the ways to
//! Y and the limits on X. On other devices than Hopper, only their refusal is left to test.

use sparse_format::{Activation, Dtype, E4m3, Element, Gives, Product, TwoFour, bf16, f16};
use sparse_kernels::{Cuda, CudaError, CudaMatrix, DeviceInfo, Kernel};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use crate::case::{
    COLS, Case, Lie, ROWS, case, cast, check, check_on, integers, matrix, replace_values,
};
use crate::problem::kernel;

fn wgmma_kernels() -> impl Iterator<Item = Kernel> {
    sparse_kernels::kernels().filter(|kernel| kernel.name().contains("wgmma"))
}

fn hopper() -> Option<Cuda> {
    Some(Cuda::new(0).unwrap()).filter(|cuda| cuda.info().compute_capability() == (9, 0))
}

/// A kernel's tile of Y, and the columns of A in a stage.
#[derive(Clone, Copy)]
struct Tile {
    rows: usize,
    cols: usize,
    step: usize,
}

/// Rows, depth and width.
type Size = (usize, usize, usize);

fn check_type<T: Gives<Y>, Y: Element>(sizes: &impl Fn(Tile) -> Vec<Size>) {
    let Some(cuda) = hopper() else { return };
    for kernel in wgmma_kernels().filter(|kernel| kernel.supports(kernel.format(), T::DTYPE)) {
        let (rows, cols) = kernel.name().split('-').find_map(|word| word.split_once('x')).unwrap();
        let (rows, cols, step) =
            (rows.parse().unwrap(), cols.parse().unwrap(), 128 / size_of::<T>());
        for (index, (rows, depth, width)) in
            sizes(Tile { rows, cols, step }).into_iter().enumerate()
        {
            // Neighbouring sizes, and f16 and bf16, take opposite layouts.
            let lie = [COLS, ROWS][(index + usize::from(T::DTYPE == Dtype::Bf16)) % 2];
            let x = if size_of::<T>() == 1 { COLS } else { lie };
            check::<T, Y>(&cuda, kernel, &matrix(kernel, rows, depth), case(width, x, lie));
        }
    }
}

fn check_all(sizes: impl Fn(Tile) -> Vec<Size>) {
    check_type::<f16, f16>(&sizes);
    check_type::<bf16, bf16>(&sizes);
    check_type::<i8, i32>(&sizes);
    check_type::<E4m3, f32>(&sizes);
}

#[test]
fn wgmma_tiles_are_right_at_every_edge() {
    check_all(|Tile { rows, cols, step }| {
        vec![(1, 0, 3), (rows, step, cols), (1, 4, 1), (rows - 1, step + 4, cols - 1)]
    });
}

/// The emulator has four multiprocessors. Three tiles down leave one block of a cluster without.
#[test]
fn wgmma_blocks_take_several_tiles_through_one_ring() {
    check_all(|Tile { rows, cols, step }| vec![(2 * rows + 8, 3 * step - 12, cols + 8)]);
}

/// A ring's stages share 227 KiB, so these steps go round it more than twice.
#[test]
fn wgmma_rings_wrap_round_and_drain() {
    check_all(|Tile { rows, cols, step }| vec![(9, (4200 / (rows / 2 + cols) + 1) * step, 72)]);
}

/// The tiles are cut into parts, the last of which is short.
#[test]
fn wgmma_adds_up_the_parts_of_a_tile_before_the_epilogue() {
    let Some(cuda) = hopper() else { return };
    let adding = Case { activation: Some(Activation::Relu), adds: true, ..case(8, COLS, COLS) };
    for kernel in wgmma_kernels() {
        let takes = |dtype| kernel.supports(sparse_format::Format::TwoFour, dtype);
        if takes(Dtype::F16) {
            check::<f16, f32>(&cuda, kernel, &matrix(kernel, 200, 17 * 64), adding);
        } else if takes(Dtype::E4m3) {
            check::<E4m3, f32>(&cuda, kernel, &matrix(kernel, 200, 17 * 128), adding);
        }
    }
    let kernel = kernel("2:4-wgmma-128x128-copy");
    check::<i8, i32>(&cuda, kernel, &matrix(kernel, 9, 17 * 128), case(3, ROWS, ROWS));
}

/// Of seven tiles, four are whole, and the shares of the others cross from one tile into the next.
#[test]
fn wgmma_shares_out_the_last_round_and_leaves_the_counters_at_zero() {
    let Some(cuda) = hopper() else { return };
    for (name, rows) in [("2:4-wgmma-64x128-turns", 7 * 64), ("2:4-wgmma-128x64", 7 * 128 - 3)] {
        let (kernel, depth) = (kernel(name), 17 * 64);
        let a = matrix::<f16>(kernel, rows, depth);
        let there = CudaMatrix::new(&cuda, &a, &[kernel]).unwrap();
        let (x, mut scratch) =
            (cuda.upload(&vec![f16::ONE; depth]).unwrap(), there.scratch(1).unwrap());
        let sum = |row: &[f16]| row.iter().map(|value| value.to_f32()).sum::<f32>();
        let expected: Vec<_> = a.values().chunks(depth / 2).map(sum).collect();
        for _ in 0..3 {
            let mut y = cuda.upload(&vec![f32::NAN; rows]).unwrap();
            there.multiply(kernel, Product::new(&x, &mut y), &mut scratch).unwrap();
            assert_eq!(cuda.download(&y).unwrap(), expected, "{name}");
        }
    }
}

/// Each block has three tiles or more, and a tile's steps do not divide the ring.
#[test]
fn wgmma_consumers_take_tiles_in_turns() {
    let Some(cuda) = hopper() else { return };
    for (name, rows) in
        [("2:4-wgmma-64x128-turns", 13 * 64), ("2:4-wgmma-128x128-turns-cluster", 13 * 128)]
    {
        let case = Case { adds: true, ..case(8, ROWS, COLS) };
        check::<f16, f16>(&cuda, kernel(name), &matrix(kernel(name), rows, 7 * 64), case);
    }
}

#[test]
fn wgmma_blocks_cover_a_partial_group_of_tiles() {
    let Some(cuda) = hopper() else { return };
    for (name, width) in [("2:4-wgmma-128x64", 65), ("2:4-wgmma-256x128-cluster", 129)] {
        let a = matrix(kernel(name), 2048 + 520, 4);
        check::<f16, f16>(&cuda, kernel(name), &a, case(width, COLS, COLS));
    }
}

/// An extent that is no multiple of 8 sends the warpgroups at that edge down the slow way.
fn check_epilogues<T: Gives<Y>, Y: Element>(name: &str, rows: usize, width: usize) {
    let Some(cuda) = hopper() else { return };
    let (kernel, a) = (kernel(name), matrix::<T>(kernel(name), rows, 32));
    let there = CudaMatrix::new(&cuda, &a, &[kernel]).unwrap();
    let odd = Lie { multiple: 1, offset: 1, ..COLS };
    for (y, activation, scales_columns, adds) in [
        (ROWS, Activation::Relu, size_of::<T>() == 1, false),
        (COLS, Activation::Identity, size_of::<T>() == 1, false),
        (ROWS, Activation::Identity, size_of::<T>() == 1, true),
        (COLS, Activation::Relu, size_of::<T>() == 1, true),
        (ROWS, Activation::Identity, true, true),
        (COLS, Activation::Gelu, true, false),
        (odd, Activation::Relu, true, false),
        (Lie { step: 3, ..ROWS }, Activation::Gelu, false, true),
    ] {
        let full =
            Case { activation: Some(activation), scales_columns, adds, ..case(width, COLS, y) };
        let case =
            if Y::DTYPE == Dtype::I32 { Case { adds, ..case(width, COLS, y) } } else { full };
        check_on::<T, Y>(&cuda, kernel, &there, &a, case);
    }
    let gates = [
        (ROWS, Activation::Silu, Some(Lie { multiple: 64, ..ROWS }), false),
        (COLS, Activation::Relu, Some(Lie { multiple: 64, ..COLS }), false),
        (COLS, Activation::Silu, None, false),
        (COLS, Activation::Silu, Some(COLS), true),
        (ROWS, Activation::Silu, Some(COLS), false),
        (COLS, Activation::Identity, Some(odd), false),
    ];
    for (y, last, multiplier, adds) in gates.into_iter().filter(|_| Y::DTYPE != Dtype::I32) {
        let case = Case { activation: Some(last), multiplier, adds, ..case(width, COLS, y) };
        check_on::<T, Y>(&cuda, kernel, &there, &a, case);
    }
}

#[test]
fn wgmma_epilogues_take_any_layout_and_type_of_y() {
    check_epilogues::<f16, f16>("2:4-wgmma-256x192-cluster", 203, 168);
    check_epilogues::<bf16, bf16>("bsr-wgmma-64x256", 136, 171);
    check_epilogues::<f16, f32>("2:4-wgmma-128x64", 75, 72);
    check_epilogues::<i8, i32>("2:4-wgmma-128x128", 75, 72);
    check_epilogues::<i8, bf16>("2:4-wgmma-256x128-cluster", 203, 72);
    check_epilogues::<i8, i8>("2:4-wgmma-128x128", 75, 40);
    check_epilogues::<E4m3, f16>("2:4-wgmma-128x192-cluster", 72, 171);
    check_epilogues::<E4m3, f32>("2:4-wgmma-128x128", 72, 75);
    check_epilogues::<E4m3, E4m3>("2:4-wgmma-128x128", 72, 40);
}

/// The bottom tiles take the slow way, between others that take the quick one. In the deeper
/// product, Y is prefetched after the first steps.
#[test]
fn wgmma_adds_to_y_whichever_way_the_last_tile_took() {
    let Some(cuda) = hopper() else { return };
    let kernel = kernel("2:4-wgmma-128x64");
    for (rows, depth, width) in [(2 * 128 + 3, 8, 4 * 64), (8, 19 * 64, 8)] {
        let case = Case { adds: true, ..case(width, COLS, COLS) };
        check::<f16, f16>(&cuda, kernel, &matrix(kernel, rows, depth), case);
    }
}

/// These matrices are small enough for a batch to be one tile wide.
#[test]
fn wgmma_copies_an_x_that_it_cannot_address_in_batches() {
    let Some(cuda) = hopper() else { return };
    let odd = Lie { multiple: 1, offset: 1, ..COLS };
    let gated = Case {
        activation: Some(Activation::Relu),
        scales_columns: true,
        multiplier: Some(ROWS),
        ..case(264, odd, ROWS)
    };
    for kernel in wgmma_kernels().filter(|kernel| kernel.name().ends_with("copy")) {
        check::<f16, f16>(&cuda, kernel, &matrix(kernel, 72, 140), gated);
        let adding = Case { adds: true, ..case(259, Lie { step: 2, ..ROWS }, COLS) };
        check::<bf16, f32>(&cuda, kernel, &matrix(kernel, 72, 36), adding);
    }
    let kernel = kernel("2:4-wgmma-128x128-copy");
    check::<i8, i32>(&cuda, kernel, &matrix(kernel, 9, 132), case(130, ROWS, ROWS));
    check::<E4m3, f32>(&cuda, kernel, &matrix(kernel, 9, 20), case(3, odd, COLS));
}

/// Left in the tensor cores, a sum past 2^14 would lose each later product of 1.
#[test]
fn wgmma_promotes_e4m3_sums_before_they_lose_small_terms() {
    let Some(cuda) = hopper() else { return };
    let (kernel, depth) = (kernel("2:4-wgmma-128x128"), 768);
    let mut row: Vec<_> = (0..depth).map(|col| f64::from(col >= 256 && col % 2 == 0)).collect();
    let mut x = vec![1.0; depth];
    (row[0], x[0]) = (448.0, 448.0);
    let row = cast::<E4m3>(&row);
    let a = TwoFour::compress(&DenseRef::new(&row, DenseLayout::row_major(1, depth)).unwrap());
    let a = CudaMatrix::new(&cuda, &a.unwrap().into(), &[kernel]).unwrap();
    let (x, mut y) = (cuda.upload(&cast::<E4m3>(&x)).unwrap(), cuda.zeros::<f32>(1).unwrap());
    a.multiply(kernel, Product::new(&x, &mut y), &mut a.scratch(1).unwrap()).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [448.0 * 448.0 + 256.0]);
}

#[test]
fn wgmma_values_are_replaced_in_every_layout() {
    let Some(cuda) = hopper() else { return };
    for names in [
        ["2:4-wgmma-128x64", "2:4-narrow", "2:4-wgmma-256x128-cluster"].as_slice(),
        &["bsr-general", "bsr-wgmma-128x128"],
    ] {
        let kernels: Vec<_> = names.iter().map(|name| kernel(name)).collect();
        let mut a = matrix::<f16>(kernels[names.len() - 1], 70, 140);
        let mut there = CudaMatrix::new(&cuda, &a, &kernels).unwrap();
        replace_values(&cuda, &mut a, &mut there);
        for &kernel in &kernels {
            check_on::<f16, f16>(&cuda, kernel, &there, &a, case(8, ROWS, COLS));
        }
    }
}

#[test]
fn wgmma_multiplies_weights_that_were_pruned_on_the_device() {
    let Some(cuda) = hopper() else { return };
    let dense = cuda.upload(&cast::<bf16>(&integers(1, 70 * 140))).unwrap();
    let dense = DenseRef::new(&dense, DenseLayout::row_major(70, 140)).unwrap();
    let pruned = cuda.prune_two_four(&dense).unwrap();
    let kernels = [kernel("2:4-mma-128x64"), kernel("2:4-wgmma-128x64")];
    let there = CudaMatrix::from_device(&cuda, &pruned, &kernels).unwrap();
    let a = pruned.download().unwrap().into();
    for kernel in kernels {
        check_on::<bf16, bf16>(&cuda, kernel, &there, &a, case(5, COLS, COLS));
    }
}

#[test]
fn wgmma_stands_aside_for_a_mask() {
    let Some(cuda) = hopper() else { return };
    let kernel = kernel("2:4-wgmma-256x128-cluster");
    let a = matrix::<f16>(kernel, 9, 8);
    let there = CudaMatrix::new(&cuda, &a, &[kernel]).unwrap();
    let nothing = sparse_format::Csr::new((9, 8), vec![0; 10], vec![], vec![]).unwrap();
    let there = there.masked_by(&nothing.into()).unwrap();
    check_on::<f16, f16>(&cuda, kernel, &there, &a, case(1, COLS, COLS));
    let (x, mut y) = (cuda.upload(&[f16::NAN; 8]).unwrap(), cuda.upload(&[f16::ONE; 9]).unwrap());
    there.multiply(kernel, Product::new(&x, &mut y), &mut there.scratch(1).unwrap()).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [f16::ZERO; 9]);
}

#[test]
fn wgmma_refuses_an_i8_matrix_whose_sums_could_overflow() {
    let Some(cuda) = hopper() else { return };
    let kernel = kernel("2:4-wgmma-128x128");
    let refusal = CudaMatrix::new(&cuda, &matrix::<i8>(kernel, 1, 1 << 18), &[kernel]);
    assert!(matches!(refusal, Err(CudaError::Format(_))), "{refusal:?}");
}

#[test]
fn wgmma_refuses_a_device_or_an_x_that_it_cannot_take() {
    for kernel in wgmma_kernels() {
        assert!(DeviceInfo::h100().runs(kernel) && !DeviceInfo::a100().runs(kernel));
    }
    let (cuda, kernel) = (Cuda::new(0).unwrap(), kernel("2:4-wgmma-128x64"));
    let a = CudaMatrix::new(&cuda, &matrix::<f16>(kernel, 2, 8), &[kernel]);
    if hopper().is_none() {
        return assert!(matches!(a, Err(CudaError::KernelUnavailable { .. })), "{a:?}");
    }
    let (a, x, mut y) = (a.unwrap(), cuda.zeros::<f16>(24).unwrap(), cuda.zeros::<f16>(6).unwrap());
    let x = DenseRef::new(&x, DenseLayout::row_major(8, 3)).unwrap();
    let mut y = DenseMut::new(&mut y, DenseLayout::row_major(2, 3)).unwrap();
    let refusal = a.multiply(kernel, Product::new(&x, &mut y), &mut a.scratch(3).unwrap());
    assert!(matches!(refusal, Err(CudaError::UnaddressableX { .. })), "{refusal:?}");
}
