//! The suite on CUDA: on a card if there is one, and otherwise on the emulator.
//!
//! `SPARSE_KERNELS=wgmma,csr-wide` keeps to the kernels whose names contain one of those.

#![cfg(feature = "cuda")]

use sparse_conformance::{
    Scale, check_aggregations, check_kernel, check_solves, check_sparse_plans, check_training,
    selected_kernels,
};
use sparse_dispatch::{
    Backend, Coo, Cuda, DenseLayout, DenseMut, DenseRef, Error, Format, KernelError, Plan,
    PlanOptions, Sampler, f16,
};

fn check_family(belongs: fn(Format) -> bool) {
    let cuda = Cuda::new(0).unwrap();
    let scale = if cuda.info().is_emulated() { Scale::Full } else { Scale::Card };
    let kernels = selected_kernels(&cuda.target()).unwrap();
    for kernel in kernels.into_iter().filter(|kernel| belongs(kernel.format())) {
        println!("{}", kernel.name());
        check_kernel(&cuda, kernel, scale).unwrap();
    }
}

#[test]
fn unstructured_kernels_conform() {
    check_family(|format| !format.is_structured());
}

#[test]
fn two_four_kernels_conform() {
    check_family(|format| format == Format::TwoFour);
}

#[test]
fn bsr_kernels_conform() {
    check_family(|format| matches!(format, Format::Bsr(_)));
}

#[test]
fn samples_and_gradients_are_right() {
    let blocks = [3, 4, 8, 16, 32, 64].map(Format::Bsr);
    for format in [Format::Csr, Format::TwoFour].into_iter().chain(blocks) {
        check_training(&Cuda::new(0).unwrap(), format, Scale::Short).unwrap();
    }
}

#[test]
fn sparse_products_are_right() {
    check_sparse_plans(&Cuda::new(0).unwrap(), Scale::Full).unwrap();
}

#[test]
fn triangular_solves_and_factors_are_right() {
    check_solves(&Cuda::new(0).unwrap(), Scale::Full).unwrap();
}

#[test]
fn aggregations_are_right() {
    check_aggregations(&Cuda::new(0).unwrap(), Scale::Full).unwrap();
}

#[test]
fn a_transposed_product_needs_the_copy_that_the_options_ask_for() {
    let cuda = Cuda::new(0).unwrap();
    let a = Coo::from_triplets((1, 2), [(0, 0, 2.0), (0, 1, 3.0)]).unwrap();
    let (x, mut y) = (cuda.upload(&[10.0]).unwrap(), cuda.zeros::<f64>(2).unwrap());
    let plain = Plan::new(&cuda, &a, PlanOptions::new()).unwrap();
    let refusal = plain.multiply_transposed(&x, &mut y);
    assert!(matches!(refusal, Err(Error::Kernel(KernelError::NoTranspose { .. }))));
    let both = Plan::new(&cuda, &a, PlanOptions::new().expected_transposed_runs(1)).unwrap();
    both.multiply_transposed(&x, &mut y).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [20.0, 30.0]);
    assert!(both.device_bytes() > plain.device_bytes() && both.bytes() > both.device_bytes());
}

#[test]
fn a_plan_makes_room_to_copy_x_only_once_an_x_needs_it() {
    let (cuda, depth, width) = (Cuda::new(0).unwrap(), 512, 8);
    let a = Coo::from_triplets((1, depth), [(0, 0, 2.0_f32), (0, depth - 1, 3.0)]).unwrap();
    let options = PlanOptions::new().kernel("csr-wide").expected_width(width);
    let plan = Plan::new(&cuda, &a, options).unwrap();
    let (x, mut y) = (cuda.upload(&vec![1.0; depth * width]).unwrap(), cuda.zeros(width).unwrap());
    let mut bytes_after = |layout| {
        let mut view = DenseMut::new(&mut y, DenseLayout::row_major(1, width)).unwrap();
        plan.spmm::<f32>(&DenseRef::new(&x, layout).unwrap(), &mut view).unwrap();
        assert_eq!(cuda.download(&y).unwrap(), [5.0; 8]);
        plan.device_bytes()
    };
    let (at_first, copy) = (plan.device_bytes(), depth * width * size_of::<f32>());
    assert_eq!(bytes_after(DenseLayout::row_major(depth, width)), at_first);
    assert!(
        at_first < copy && bytes_after(DenseLayout::col_major(depth, width)) >= at_first + copy
    );
}

#[test]
fn weights_pruned_on_the_device_are_planned_there() {
    let cuda = Cuda::new(0).unwrap();
    let halves = |values: &[f32]| {
        cuda.upload(&values.iter().map(|&v| f16::from_f32(v)).collect::<Vec<_>>()).unwrap()
    };
    let dense = halves(&[1.0, -3.0, 2.0, 0.5, 4.0, 1.0, -5.0, 3.0]);
    let pruned =
        cuda.prune_two_four(&DenseRef::new(&dense, DenseLayout::row_major(2, 4)).unwrap()).unwrap();
    let mut plan = Plan::from_device(&cuda, &pruned, PlanOptions::new()).unwrap();
    let (x, mut y) = (halves(&[1.0, 10.0, 100.0, 1000.0]), cuda.zeros::<f16>(2).unwrap());
    plan.spmv(&x, &mut y).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [170.0, -496.0].map(f16::from_f32));
    plan.set_values(&halves(&[1.0; 4])).unwrap();
    plan.spmv(&x, &mut y).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), [110.0, 101.0].map(f16::from_f32));

    for options in [PlanOptions::new().transpose(true), PlanOptions::new().format(Format::Csr)] {
        assert!(matches!(Plan::from_device(&cuda, &pruned, options), Err(Error::NeedsHost { .. })));
    }
}

#[test]
fn a_fault_has_the_variant_that_it_has_on_the_cpu() {
    let cuda = Cuda::new(0).unwrap();
    let too_much = Backend::zeros::<f32>(&cuda, usize::MAX);
    assert!(matches!(too_much, Err(Error::OutOfMemory { ordinal: Some(0), .. })));
    let a = Coo::from_triplets((1, 4), [(0, 0, 1_i8)]).unwrap();
    assert!(matches!(Sampler::new(&cuda, a), Err(Error::Kernel(KernelError::NoSampler { .. }))));
}
