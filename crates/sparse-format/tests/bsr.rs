//! Block sparse rows: construction, conversion and pruning.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sparse_format::{Bsr, Coo, Csr, FormatError, Matrix, f16};
use tile_layout::{DenseLayout, DenseRef};

fn view<T>(values: &[T], rows: usize) -> DenseRef<'_, T> {
    DenseRef::new(values, DenseLayout::row_major(rows, values.len() / rows)).unwrap()
}

fn csr(shape: (usize, usize), triplets: &[(usize, usize, f32)]) -> Csr<f32> {
    Coo::from_triplets(shape, triplets.iter().copied()).unwrap().to_csr().unwrap()
}

fn dense(a: &Csr<f32>) -> Vec<f32> {
    let mut dense = vec![0.0; a.shape().rows() * a.shape().cols()];
    a.triplets().for_each(|(row, col, value)| dense[row * a.shape().cols() + col] = value);
    dense
}

#[test]
fn blocks_met_out_of_order_are_sorted() {
    let a = Bsr::from_csr(&csr((2, 4), &[(0, 2, 1.0), (1, 0, 2.0)]), 2).unwrap();
    assert_eq!(a.pattern().columns(), [0, 1]);
    assert_eq!(a.values(), [0.0, 0.0, 2.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
}

#[test]
fn duplicate_blocks_are_summed_with_one_rounding() {
    let blocks = [[2048.0; 4], [5.0, 6.0, 7.0, 8.0], [1.0; 4], [1.0; 4], [0.0; 4]];
    let values = blocks.as_flattened().iter().map(|&value| f16::from_f32(value)).collect();
    let a = Bsr::new((4, 4), 2, vec![0, 4, 5], vec![1, 0, 1, 1, 0], values).unwrap();
    assert_eq!((a.pattern().offsets(), a.pattern().columns()), (&[0, 2, 3][..], &[0, 1, 0][..]));
    let values: Vec<_> = a.values().iter().map(|value| value.to_f32()).collect();
    assert_eq!(values, [[5.0, 6.0, 7.0, 8.0], [2050.0; 4], [0.0; 4]].as_flattened());
}

#[test]
fn bad_blocks_are_refused_with_their_numbers() {
    let new = |size, offsets: &[u32], columns: &[u32], values| {
        let result = Bsr::new((3, 5), size, offsets.into(), columns.into(), vec![0.0; values]);
        result.unwrap_err().to_string()
    };
    assert_eq!(new(0, &[0], &[], 0), "the block size must be at least 1");
    assert_eq!(new(2, &[0, 1], &[0], 4), "counting in blocks, expected 3 row offsets, but got 2");
    assert_eq!(
        new(2, &[0, 0, 1], &[3], 4),
        "counting in blocks, there is an entry at (1, 3), outside the 2 x 3 matrix"
    );
    assert_eq!(new(2, &[0, 0, 1], &[2], 3), "expected 4 values, but got 3");
    assert!(new(1 << 20, &[0, 1], &[0], 0).contains("entries are more than the limit"));
    assert!(new(usize::MAX, &[0, 0], &[], 0).contains("more than the limit"));
}

#[test]
fn what_lies_outside_the_matrix_is_ignored() {
    const NAN: f32 = f32::NAN;
    let values = vec![1.0, NAN, 0.0, NAN, 2.0, NAN, NAN, NAN];
    let a = Bsr::new((3, 3), 2, vec![0, 1, 2], vec![1, 1], values).unwrap();
    assert_eq!(a.to_csr().unwrap(), csr((3, 3), &[(0, 2, 1.0), (1, 2, 0.0), (2, 2, 2.0)]));
    assert_eq!(a.transposed().unwrap().to_dense().unwrap(), [0., 0., 0., 0., 0., 0., 1., 0., 2.]);
    assert_eq!(Matrix::from(a).nnz(), 3);
}

#[test]
fn only_fill_that_is_both_wasteful_and_large_is_refused() {
    let diagonal: Vec<_> = (0..100).map(|i| (1000 * i, 1000 * i, 1.0)).collect();
    let a = csr((100_000, 100_000), &diagonal);
    assert_eq!(Bsr::from_csr(&a, 64).unwrap().pattern().nnz(), 100);
    assert_eq!(
        Bsr::from_csr(&a, 1000).unwrap_err().to_string(),
        "bsr:1000 would pad 100 entries to 100000000, which take 400000000 bytes; use csr"
    );
    let from_dense = Bsr::from_dense(&[1.0_f32], 100_000);
    assert!(matches!(from_dense, Err(FormatError::TooMuchPadding { .. })));
}

#[test]
fn either_extent_may_be_zero() {
    for (rows, cols) in [(0, 0), (0, 5), (5, 0)] {
        let a = Bsr::from_csr(&csr((rows, cols), &[]), 2).unwrap();
        let nothing = DenseRef::new(&[0.0_f32; 0], DenseLayout::row_major(rows, cols)).unwrap();
        assert_eq!(Bsr::prune(&nothing, 2, 0.5).unwrap(), a);
        assert_eq!(a.transposed().unwrap().to_csr().unwrap(), csr((cols, rows), &[]));
        assert_eq!(a.to_dense().unwrap(), []);
    }
}

#[test]
fn pruning_ranks_nan_first_and_breaks_ties_by_position() {
    let kept = |row: &[f64], size, density| {
        Bsr::prune(&view(row, 1), size, density).unwrap().pattern().columns().to_vec()
    };
    assert_eq!(kept(&[1.0, -1.0, 1.0, -1.0], 1, 0.5), [0, 1]);
    assert_eq!(kept(&[f64::INFINITY, 0.0, 9.0, 9.0, 0.0, f64::NAN], 2, 0.3), [2]);
    // The largest element and the largest sum both lose to the largest norm.
    assert_eq!(kept(&[5.0, 0.0, 3.1, 3.1, 4.9, 1.2], 2, 0.34), [2]);
    assert_eq!(kept(&[0.0, -0.0, 1.0, 0.0], 2, 1.0), [1]);
    assert_eq!(kept(&[1.0, 2.0], 1, 0.0), []);
    for scale in [1e-200, 1e200] {
        assert_eq!(kept(&[scale, scale, scale, 2.0 * scale], 2, 0.5), [1]);
    }
    for density in [-0.1, 1.5, f64::NAN] {
        let error = Bsr::prune(&[1.0], 1, density).unwrap_err();
        assert_eq!(error.to_string(), format!("the density must be from 0 to 1, not {density}"));
        let sparse_format::FormatError::Density { density: held, .. } = error else {
            panic!("{error}")
        };
        assert_eq!(held.to_bits(), density.to_bits());
    }
}

/// Small matrices with empty rows and explicit zeros.
fn matrices() -> impl Strategy<Value = Csr<f32>> {
    (1..20_usize, 1..20_usize).prop_flat_map(|(rows, cols)| {
        vec((0..rows, 0..cols, (-3..=3_i8).prop_map(f32::from)), 0..60)
            .prop_map(move |triplets| csr((rows, cols), &triplets))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(6),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn conversions_keep_every_element(a in matrices(), size in 1..7_usize) {
        let blocks = Bsr::from_csr(&a, size)?;
        let touched = a.triplets().map(|(row, col, _)| (row / size, col / size));
        let touched: std::collections::BTreeSet<_> = touched.collect();
        prop_assert_eq!(blocks.pattern().nnz(), touched.len());
        prop_assert_eq!(blocks.to_dense()?, dense(&a));
        prop_assert_eq!(dense(&blocks.to_csr()?), dense(&a));
        prop_assert_eq!(&Bsr::from_csr(&blocks.to_csr()?, size)?, &blocks);
        prop_assert_eq!(blocks.transposed()?, Bsr::from_csr(&a.transposed()?, size)?);
    }

    #[test]
    fn a_dense_matrix_loses_only_its_zero_blocks(a in matrices(), size in 1..7_usize) {
        let non_zeros: Vec<_> = a.triplets().filter(|entry| entry.2 != 0.0).collect();
        let expected = Bsr::from_csr(&csr((a.shape().rows(), a.shape().cols()), &non_zeros), size)?;
        let elements = dense(&a);
        let elements = view(&elements, a.shape().rows());
        prop_assert_eq!(Bsr::from_dense(&elements.transposed(), size)?, expected.transposed()?);
        prop_assert_eq!(Bsr::from_dense(&elements, size)?, expected);
    }

    #[test]
    fn pruning_matches_a_stable_sort(a in matrices(), size in 1..5_usize, density in 0.0..0.6) {
        let (cols, across) = (a.shape().cols(), a.shape().cols().div_ceil(size));
        let block_of = |row, col| row / size * across + col / size;
        let mut squares = vec![0; a.shape().rows().div_ceil(size) * across];
        a.triplets().for_each(|(row, col, value)| squares[block_of(row, col)] += (value * value) as u32);
        let mut order: Vec<_> = (0..squares.len()).collect();
        order.sort_by_key(|&block| std::cmp::Reverse(squares[block]));
        order.truncate(f64::round(density * order.len() as f64) as usize);

        let mut elements = dense(&a);
        let pruned = Bsr::prune(&view(&elements, a.shape().rows()), size, density)?;
        for (place, value) in elements.iter_mut().enumerate() {
            *value *= f32::from(order.contains(&block_of(place / cols, place % cols)));
        }
        prop_assert_eq!(pruned.to_dense()?, elements);
        prop_assert_eq!(pruned.pattern().nnz(), order.iter().filter(|&&block| squares[block] > 0).count());
    }
}
