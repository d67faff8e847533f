//! Pruning on the device gives the host's bits, and its result can be multiplied where it is.

use sparse_format::{E4m3, Element, Product, TwoFour, bf16, f16};
use sparse_kernels::{Cuda, CudaError, CudaMatrix};
use tile_layout::{AsDense, DenseLayout, DenseRef};

use crate::problem::kernel;

/// Mostly ties and special values. NaNs differ in sign and payload, and others in the last bit.
fn awkward_values<T: Element>(len: usize) -> Vec<T> {
    let mut random = fastrand::Rng::with_seed(7);
    let sizes = [0.0, 0.0, 1.0, 1.0, 2.5, f64::INFINITY, f64::NAN];
    let value = |_| {
        let size = random.choice(sizes).unwrap();
        let mut value = T::from_f64(if random.bool() { size } else { -size });
        bytemuck::bytes_of_mut(&mut value)[0] |= random.choice([0, 0, 1, 2]).unwrap();
        value
    };
    (0..len).map(value).collect()
}

fn check_bits<T: Element>() {
    let cuda = Cuda::new(0).unwrap();
    let host = awkward_values::<T>(8000);
    let device = cuda.upload(&host).unwrap();
    for (layout, offset) in [
        (DenseLayout::row_major(35, 100), 0),
        (DenseLayout::row_major(35, 100), 1),
        (DenseLayout::row_major(32, 64), 2),
        (DenseLayout::row_major(1, 4), 7996),
        (DenseLayout::col_major(35, 68), 0),
        (DenseLayout::strided(33, 36, 37, 1), 0),
        (DenseLayout::strided(33, 36, 200, 3), 0),
        (DenseLayout::strided(33, 36, 0, 0), 0),
        (DenseLayout::strided(1, 8, usize::MAX, 1), 0),
        (DenseLayout::row_major(0, 8), 0),
        (DenseLayout::row_major(3, 0), 0),
    ] {
        let expected = TwoFour::prune(&DenseRef::new(&host[offset..], layout).unwrap()).unwrap();
        let part = device.as_dense().block(offset..host.len(), 0..1).unwrap();
        let pruned = cuda.prune_two_four(&DenseRef::new(&part, layout).unwrap()).unwrap();
        assert_eq!((pruned.shape(), pruned.nnz()), (expected.shape(), expected.nnz()));
        let found = pruned.download().unwrap();
        assert_eq!(found.masks(), expected.masks(), "{}, {layout}", T::DTYPE);
        let bytes = |matrix: &TwoFour<T>| bytemuck::cast_slice::<T, u8>(matrix.values()).to_vec();
        assert!(bytes(&found) == bytes(&expected), "{}, {layout}", T::DTYPE);
    }
}

#[test]
fn two_four_pruning_matches_the_host_bit_for_bit() {
    check_bits::<f64>();
    check_bits::<f32>();
    check_bits::<f16>();
    check_bits::<bf16>();
    check_bits::<i8>();
    check_bits::<E4m3>();
    check_bits::<i32>();
}

#[test]
fn two_four_pruning_refuses_a_shape_that_the_host_would() {
    let cuda = Cuda::new(0).unwrap();
    let device = cuda.zeros::<f32>(12).unwrap();
    let refusal = |layout| {
        cuda.prune_two_four(&DenseRef::new(&device, layout).unwrap()).unwrap_err().to_string()
    };
    assert!(
        refusal(DenseLayout::row_major(2, 6)).ends_with("multiple of 4 columns, but there are 6")
    );
    assert!(refusal(DenseLayout::strided(1 << 20, 1 << 20, 0, 0)).contains("more than the limit"));
}

#[test]
fn two_four_weights_pruned_on_the_device_are_multiplied_there() {
    let cuda = Cuda::new(0).unwrap();
    let upload = |values: &[f32]| {
        cuda.upload(&values.iter().map(|&value| f16::from_f32(value)).collect::<Vec<_>>()).unwrap()
    };
    let dense = upload(&[1.0, -3.0, 2.0, 0.5, 4.0, 1.0, -5.0, 3.0]);
    let dense = DenseRef::new(&dense, DenseLayout::row_major(2, 4)).unwrap();
    let pruned = cuda.prune_two_four(&dense).unwrap();

    let refused = CudaMatrix::from_device(&cuda, &pruned, &[kernel("2:4-fma")]);
    assert!(matches!(
        refused,
        Err(CudaError::Kernel(sparse_format::KernelError::WrongMatrix { kernel: "2:4-fma", .. }))
    ));

    let kernels = ["2:4-narrow", "2:4-mma-128x64"].map(kernel);
    let a = CudaMatrix::from_device(&cuda, &pruned, &kernels).unwrap();
    drop(pruned);
    let x = upload(&[1.0, 10.0, 100.0, f32::NAN]);
    for kernel in kernels {
        let mut y = cuda.zeros::<f16>(2).unwrap();
        a.multiply(kernel, Product::new(&x, &mut y), &mut a.scratch(1).unwrap()).unwrap();
        assert_eq!(cuda.download(&y).unwrap(), [170.0, -496.0].map(f16::from_f32));
    }
}
