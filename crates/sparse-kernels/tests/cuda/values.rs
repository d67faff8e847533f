//! New values, on their way into a matrix's order and into the slots of every layout.

use sparse_format::assembly::ValueMap;
use sparse_format::backend::{Executor, Purpose};
use sparse_format::{Csr, E4m3, Element, Matrix, PackedMatrix, Product, Takes, bf16, f16};
use sparse_kernels::{Cuda, CudaError, Kernel};
use tile_layout::AsDense;

use crate::case::{self, COLS, ROWS, cast, check_on, integers};
use crate::controls::Controls;
use crate::problem::{kernel, matrix};

fn with_values<T: Element>(a: &Csr<impl Element>, values: Vec<T>) -> Matrix<T> {
    let (offsets, columns) = (a.pattern().offsets().into(), a.pattern().columns().into());
    Csr::new(a.shape(), offsets, columns, values).unwrap().into()
}

fn pack<T: Takes<X>, X: Element>(
    cuda: &Cuda,
    a: &Matrix<T>,
    kernel: Kernel,
) -> PackedMatrix<T, Cuda, X> {
    let purpose = Purpose { kernels: &[kernel], changing_values: true };
    cuda.with_source(a, |source| PackedMatrix::from_source(cuda, source, purpose)).unwrap()
}

/// Packs `a` for changing values, and maps its slots.
pub fn changing<T: Takes<X>, X: Element>(
    cuda: &Cuda,
    a: &Csr<T>,
    kernel: Kernel,
    is_masked: bool,
) -> PackedMatrix<T, Cuda, X> {
    let packed = |values| {
        let a = with_values(a, values);
        let alone = pack(cuda, &a, kernel);
        if is_masked { alone.masked_by(&a) } else { Ok(alone) }
    };
    let mut own = packed(a.values().into()).unwrap();
    own.map_slots::<CudaError>(a.nnz(), |value| packed((0..a.nnz() as u32).map(value).collect()))
        .unwrap();
    own
}

/// Slices of diagonals and of uneven rows, a row that tiles share, and a ragged edge. The first values
/// are all zeros, so a layout that left those out would lose its entries.
fn check<T: Takes<X>, X: Element + sparse_format::Gives<X>>() {
    let cuda = Cuda::new(0).unwrap();
    let pattern = matrix(71, 301, |row| match row {
        ..32 => vec![row, row + 1, row + 70],
        40 => (0..301).collect(),
        _ => (0..row * 7 % 23).map(|slot| slot * 13 + row % 5).collect(),
    });
    let zeros = with_values(&pattern, vec![T::default(); pattern.nnz()]).to_csr().unwrap();
    let new = integers(1, 1 + pattern.nnz());
    let (uploaded, expected) =
        (cuda.upload(&cast::<T>(&new)).unwrap(), with_values(&pattern, cast(&new[1..])));
    let misaligned = uploaded.as_dense().block(1..new.len(), 0..1).unwrap();
    let takes = |kernel: &Kernel| {
        !kernel.format().is_structured()
            && kernel.supports_mixed(kernel.format(), T::DTYPE, X::DTYPE)
    };
    for kernel in sparse_kernels::kernels().filter(takes) {
        let is_masked = kernel.name().starts_with("dense");
        let mut there = changing::<T, X>(&cuda, &zeros, kernel, is_masked);
        let fail_allocation = |nth| Controls::of(&cuda).map(|own| (own.fail_allocation)(nth));
        fail_allocation(1);
        there.write_values(misaligned, misaligned).unwrap();
        fail_allocation(0);
        let plain = case::case(3, ROWS, COLS);
        check_on::<X, X>(&cuda, kernel, &there, &expected, plain);
        if is_masked {
            check_on::<X, X>(
                &cuda,
                kernel,
                &there,
                &expected,
                case::Case { is_poisoned: true, ..plain },
            );
        }
    }
}

#[test]
fn every_layout_of_csr_takes_new_values() {
    check::<f64, f64>();
    check::<f32, f32>();
    check::<f16, f16>();
    check::<bf16, bf16>();
}

#[test]
fn new_values_are_widened_where_their_slots_are() {
    check::<f16, f32>();
    check::<bf16, f32>();
    check::<i8, f16>();
    check::<i8, bf16>();
    check::<i8, f32>();
}

#[test]
fn an_e4m3_mask_takes_new_values_beside_its_2_4() {
    let (cuda, narrow) = (Cuda::new(0).unwrap(), kernel("2:4-narrow"));
    let (filled, exact) = (case::matrix::<E4m3>(narrow, 20, 8), matrix(20, 8, |row| vec![row % 7]));
    let packed =
        |values| pack::<E4m3, E4m3>(&cuda, &filled, narrow).masked_by(&with_values(&exact, values));
    let mut there = packed(vec![E4m3::default(); 20]).unwrap();
    there.map_slots::<CudaError>(20, |value| packed((0..20).map(value).collect())).unwrap();
    let new = integers(1, 20);
    let [mapped, ordered] =
        [cast::<E4m3>(&new), filled.values().into()].map(|own| cuda.upload(&own).unwrap());
    there.write_values(mapped.as_dense(), ordered.as_dense()).unwrap();

    let x = cuda.upload(&cast::<E4m3>(&[[1.0; 7].as_slice(), &[f64::NAN]].concat())).unwrap();
    let mut y = cuda.zeros::<f32>(20).unwrap();
    there.multiply(narrow, Product::new(&x, &mut y), &mut there.scratch(1).unwrap()).unwrap();
    assert_eq!(cuda.download(&y).unwrap(), cast::<f32>(&new));
}

fn check_gather<T: Element>(map: &ValueMap, given: &[T]) -> usize {
    let cuda = Cuda::new(0).unwrap();
    let (there, source) = (cuda.value_map(map).unwrap(), cuda.upload(given).unwrap());
    let mut target = cuda.upload(&vec![T::from_f64(7.0); map.firsts.len()]).unwrap();
    cuda.gather(source.as_dense(), &there, &mut target).unwrap();
    let (found, expected) = (cuda.download(&target).unwrap(), map.apply(given).unwrap());
    assert!(
        bytemuck::cast_slice::<_, u8>(&found) == bytemuck::cast_slice::<_, u8>(&expected),
        "{}",
        T::DTYPE
    );
    there.bytes()
}

#[test]
fn a_gather_gives_the_bits_of_the_host() {
    let mut rng = fastrand::Rng::with_seed(1);
    let firsts: Vec<_> = (0..700).map(|_| rng.u32(..1010)).chain([u32::MAX]).collect();
    let mut duplicates: Vec<_> = (0..900).map(|_| [rng.u32(..701), rng.u32(..1000)]).collect();
    duplicates.sort_unstable();
    // Sums of these depend on their order, and on when they are rounded.
    let given: Vec<_> =
        (0..1000).map(|_| (rng.f64() - 0.5) * f64::from(1 << rng.u8(..12))).collect();
    let summing = ValueMap { count: 1000, firsts: firsts.clone(), duplicates };
    check_gather::<f64>(&summing, &given);
    check_gather::<f32>(&summing, &cast(&given));
    check_gather::<f16>(&summing, &cast(&given));
    assert_eq!(check_gather::<bf16>(&summing, &cast(&given)), 4 * (701 + 702 + 900));

    // Signalling NaNs and negative zeros.
    let moving = ValueMap { count: 1000, firsts, duplicates: vec![] };
    let odd: Vec<_> = (0..1000)
        .map(|index| f16::from_bits([0x7c01, 0x8000, index][usize::from(index % 3)]))
        .collect();
    check_gather(&moving, &odd);
    check_gather::<i8>(&moving, &cast(&given));
    assert_eq!(check_gather::<E4m3>(&moving, &cast(&given)), 4 * 701);

    let padding = ValueMap { count: 2, firsts: vec![0, 1, u32::MAX], duplicates: vec![] };
    assert_eq!(check_gather(&padding, &[3.0, 4.0]), 0);
    check_gather::<f32>(&ValueMap { count: 0, firsts: vec![], duplicates: vec![] }, &[]);
}

#[test]
fn a_gather_refuses_other_lengths() {
    let cuda = Cuda::new(0).unwrap();
    let map = cuda
        .value_map(&ValueMap { count: 3, firsts: vec![1, 0], duplicates: vec![[0, 2]] })
        .unwrap();
    for (source, target) in [(2, 2), (3, 1)] {
        let (source, mut target) =
            (cuda.zeros::<f32>(source).unwrap(), cuda.zeros(target).unwrap());
        let error = cuda.gather(source.as_dense(), &map, &mut target).unwrap_err();
        assert!(matches!(error, CudaError::Operand(_)), "{error}");
    }
}
