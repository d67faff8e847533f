//! The checker must accept rounding and nothing more.

use sparse_cpu::reference::Expected;
use sparse_format::{Csr, E4m3, Element, Gives, Product, f16};
use tile_layout::{AsDense, DenseLayout, DenseMut, DenseRef};

fn accepts<T: Element>(x: [f64; 2], y: f64) -> bool {
    accepts_as::<T, T>(x, y)
}

fn accepts_as<T: Gives<Y>, Y: Element>(x: [f64; 2], y: f64) -> bool {
    let a = Csr::new((1, 2), vec![0, 2], vec![0, 1], vec![T::from_f64(1.0); 2]).unwrap();
    let (x, mut y) = (x.map(T::from_f64), [Y::from_f64(y)]);
    let expected = Expected::new(&a, &Product::new(&x, &mut y)).unwrap();
    expected.deviation(y.as_dense()).is_within_bound()
}

#[test]
fn the_bound_follows_the_type() {
    assert!(accepts::<f64>([1.0, 2.0], 3.0 + 5e-16) && !accepts::<f64>([1.0, 2.0], 3.0 + 1e-14));
    assert!(accepts::<f32>([1.0, 2.0], 3.0 + 3e-7) && !accepts::<f32>([1.0, 2.0], 3.0 + 1e-5));
    assert!(accepts::<f16>([2048.0, 1.0], 2048.0) && !accepts::<f16>([2048.0, 1.0], 2052.0));
}

#[test]
fn an_eight_bit_bound_follows_the_type_of_y() {
    let x = [100.0, 101.0];
    assert!(accepts_as::<i8, i32>(x, 201.0) && !accepts_as::<i8, i32>(x, 202.0));
    assert!(accepts_as::<i8, f32>(x, 201.00002) && !accepts_as::<i8, f32>(x, 201.001));
    assert!(accepts::<i8>(x, 127.0) && !accepts::<i8>(x, 126.0));
    assert!(accepts::<E4m3>([448.0, 448.0], 448.0) && !accepts::<E4m3>([448.0, 448.0], 416.0));
    assert!(accepts::<E4m3>([16.0, 1.0], 16.0) && !accepts::<E4m3>([16.0, 1.0], 20.0));
    let x = [256.0, 1.0 / 64.0];
    assert!(accepts_as::<E4m3, f32>(x, 256.0156) && !accepts_as::<E4m3, f32>(x, 256.0));
}

#[test]
fn non_finite_results_must_match() {
    let (nan, inf) = (f64::NAN, f64::INFINITY);
    assert!(accepts::<f64>([inf, -inf], nan) && accepts::<f64>([inf, 1.0], inf));
    assert!(!accepts::<f64>([inf, 1.0], nan) && !accepts::<f64>([inf, 1.0], -inf));
    assert!(!accepts::<f64>([1.0, 1.0], nan) && !accepts::<f64>([nan, 1.0], 1.0));
    assert!(accepts::<f16>([6e4, 6e4], inf) && !accepts::<f16>([1.0, 1.0], inf));
    assert!(!accepts::<f64>([0.0, 0.0], 1e-300));
}

#[test]
fn an_empty_y_costs_nothing_however_wide() {
    let a = Csr::<f32>::new((0, 0), vec![0], vec![], vec![]).unwrap();
    let (layout, mut nothing) = (DenseLayout::row_major(0, 1 << 61), [0.0_f32; 0]);
    let x = DenseRef::new(&[0.0_f32; 0], layout).unwrap();
    let mut y = DenseMut::new(&mut nothing, layout).unwrap();
    assert_eq!(Expected::new(&a, &Product::new(&x, &mut y)).unwrap().values().len(), 0);
}
