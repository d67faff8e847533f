//! Sliced ELL, against its declared layout.

use proptest::prelude::*;
use sparse_format::{Csr, Format, FormatError, Sell};
use tile_layout::{Axis, StorageLevels, repack};

use crate::{matrices, seeded, with_row_lengths};

const PADDING: u32 = Sell::<f32>::PADDING;

/// Packs one slice's rows through the declared partitioning.
fn pack_slice<T: Copy>(sell: &Sell<f32>, rows: &[&[T]], padding: T) -> Vec<T> {
    let width = rows.iter().map(|row| row.len()).max().unwrap();
    let slot = |row: &[T], slot| row.get(slot).copied().unwrap_or(padding);
    let row_major: Vec<_> =
        rows.iter().flat_map(|row| (0..width).map(move |index| slot(row, index))).collect();
    let extents = [(Axis::M, rows.len()), (Axis::K, width)];
    let from = StorageLevels::new(&[]).grid(&[Axis::K, Axis::M]).unwrap().over(&extents).unwrap();
    let to = sell.slice_partitioning().over(&extents).unwrap();
    let mut packed = vec![padding; to.len()];
    repack(&row_major, &from, &mut packed, &to, padding).unwrap();
    packed
}

#[test]
fn a_small_matrix_has_the_documented_arrays() {
    let sell = Sell::from_csr(&with_row_lengths(&[1, 3, 0, 2, 1]), 2, 4).unwrap();
    assert_eq!(sell.slice_partitioning().to_string(), "[M2 | K M]");
    assert_eq!((sell.nnz(), sell.slice_height()), (7, 2));
    assert_eq!(sell.row_order(), [1, 3, 0, 2, 4]);
    assert_eq!(sell.slice_offsets(), [0, 6, 8, 10]);
    assert_eq!(sell.columns(), [0, 0, 1, 1, 2, PADDING, 0, PADDING, 0, PADDING]);
    assert_eq!(sell.values(), [11.0, 31.0, 12.0, 32.0, 13.0, 0.0, 1.0, 0.0, 41.0, 0.0]);
}

#[test]
fn matrices_without_entries_round_trip() {
    for shape in [(0, 0), (0, 5), (5, 0), (5, 5)] {
        let csr = Csr::<f32>::new(shape, vec![0; shape.0 + 1], vec![], vec![]).unwrap();
        let sell = Sell::from_csr(&csr, 4, 8).unwrap();
        assert_eq!(sell.slice_offsets(), vec![0; shape.0.div_ceil(4) + 1]);
        assert_eq!(sell.to_csr(), Ok(csr));
    }
}

#[test]
fn a_zero_height_or_window_is_refused() {
    let csr = with_row_lengths(&[1, 2]);
    let message = |height, window| Sell::from_csr(&csr, height, window).unwrap_err().to_string();
    assert_eq!(message(0, 1), "the slice height must be at least 1");
    assert_eq!(message(1, 0), "the sort window must be at least 1");
}

#[test]
fn padding_is_refused_only_when_it_is_large() {
    let csr = with_row_lengths(&[8193, 1]);
    assert_eq!(Sell::from_csr(&csr, 32, 1).unwrap().values().len(), 32 * 8193);
    // At 8 bytes a slot, 4096 lanes of 8192 slots are exactly 256 MiB.
    let error = Sell::from_csr(&csr, 4096, 1).unwrap_err();
    assert!(matches!(error, FormatError::TooMuchPadding { format: Format::Sell, .. }));
    assert_eq!(
        error.to_string(),
        "sell would pad 8194 entries to 33558528, which take 268468224 bytes; use csr"
    );
    let overflowing = Sell::from_csr(&csr, usize::MAX, usize::MAX);
    assert!(matches!(overflowing, Err(FormatError::TooMuchPadding { nnz: 8194, .. })));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn each_slice_follows_the_partitioning(
        (csr, height, window) in (matrices(), 1..10_usize, 1..50_usize),
    ) {
        let sell = Sell::from_csr(&csr, height, window)?;
        let (mut offsets, mut columns, mut values) = (vec![0], vec![], vec![]);
        for rows in sell.row_order().chunks(height) {
            let (row_columns, row_values): (Vec<_>, Vec<_>) =
                rows.iter().map(|&row| csr.row(row as usize)).unzip();
            columns.extend(pack_slice(&sell, &row_columns, PADDING));
            values.extend(pack_slice(&sell, &row_values, 0.0));
            offsets.push(values.len() as u32);
        }
        prop_assert_eq!(sell.slice_offsets(), offsets);
        prop_assert_eq!(sell.columns(), columns);
        prop_assert_eq!(sell.values(), values);
    }

    #[test]
    fn rows_are_sorted_stably_within_their_windows((csr, window) in (matrices(), 1..50_usize)) {
        let mut expected: Vec<_> = (0..csr.shape().rows() as u32).collect();
        expected.sort_by_key(|&row| {
            let row = row as usize;
            (row / window, std::cmp::Reverse(csr.row(row).0.len()), row)
        });
        let sell = Sell::from_csr(&csr, 4, window)?;
        prop_assert_eq!(sell.row_order(), expected);
    }

    #[test]
    fn csr_round_trips((csr, height, window) in (matrices(), 1..10_usize, 1..50_usize)) {
        let sell = Sell::from_csr(&csr, height, window)?;
        prop_assert_eq!((sell.shape(), sell.nnz()), (csr.shape(), csr.nnz()));
        prop_assert_eq!(sell.to_csr()?, csr);
    }
}
