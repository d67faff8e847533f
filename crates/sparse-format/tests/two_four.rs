//! The 2:4 format: its bits, its pruning rules and its conversions.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sparse_format::{Coo, Csr, Element, FormatError, TwoFour, bf16, f16};
use tile_layout::{DenseLayout, DenseRef};

const NAN: f64 = f64::NAN;
const INF: f64 = f64::INFINITY;

fn view<T>(values: &[T], rows: usize) -> DenseRef<'_, T> {
    DenseRef::new(values, DenseLayout::row_major(rows, values.len() / rows)).unwrap()
}

fn cast<T: Element>(values: &[f64]) -> Vec<T> {
    values.iter().map(|&value| T::from_f64(value)).collect()
}

fn bits<T: Element>(values: &[T]) -> &[u8] {
    bytemuck::cast_slice(values)
}

fn message<T: std::fmt::Debug>(result: Result<T, FormatError>) -> String {
    result.unwrap_err().to_string()
}

fn check_pruning<T: Element>(row: &[f64], values: &[f64], mask: u32, index: u32) {
    let pruned = TwoFour::<T>::prune(&view(&cast(row), 1)).unwrap();
    assert_eq!(bits(pruned.values()), bits(&cast::<T>(values)), "{row:?} as {}", T::DTYPE);
    assert_eq!(pruned.masks().words(), [mask], "{row:?} as {}", T::DTYPE);
    assert_eq!(pruned.masks().to_indices().unwrap().words(), [index], "{row:?} as {}", T::DTYPE);
}

#[test]
fn pruning_gives_the_documented_words_in_every_type() {
    let cases: [(&[f64], &[f64], u32, u32); 9] = [
        (&[1.0, -3.0, 2.0, 0.5, 0.1, 0.2, 0.3, 0.4], &[-3.0, 2.0, 0.3, 0.4], 0xC6, 0x4444_44E9),
        (&[4.0, 1.0, -5.0, 3.0, 0.0, 0.0, 0.0, 0.0], &[4.0, -5.0, 0.0, 0.0], 0x35, 0x4444_4448),
        (&[1.0, 1.0, 1.0, 1.0], &[1.0, 1.0], 0x3, 0x4444_4444),
        (&[0.0, 0.0, 0.0, 7.0], &[0.0, 7.0], 0x9, 0x4444_444C),
        (&[1.0, 2.0, NAN, 3.0], &[NAN, 3.0], 0xC, 0x4444_444E),
        (&[1.0, -1.0, 1.0, -1.0], &[1.0, -1.0], 0x3, 0x4444_4444),
        (&[NAN, 1.0, 2.0, 3.0], &[NAN, 3.0], 0x9, 0x4444_444C),
        (&[INF, -NAN, -INF, NAN], &[-NAN, NAN], 0xA, 0x4444_444D),
        (&[0.0, 0.0, -0.0, -0.0], &[0.0, 0.0], 0x3, 0x4444_4444),
    ];
    for (row, values, mask, index) in cases {
        check_pruning::<f64>(row, values, mask, index);
        check_pruning::<f32>(row, values, mask, index);
        check_pruning::<f16>(row, values, mask, index);
        check_pruning::<bf16>(row, values, mask, index);
    }
    check_pruning::<f64>(&[1.0, 1.0, 1.0 + 1e-12, 0.0], &[1.0, 1.0 + 1e-12], 0x5, 0x4444_4448);
}

#[test]
fn nans_tie_whatever_their_payloads() {
    let row = [0x7C01, 0xFE00, 0x7FFF, 0xFFFF].map(f16::from_bits);
    assert_eq!(TwoFour::prune(&view(&row, 1)).unwrap().masks().words(), [0x3]);
}

#[test]
fn scores_keep_their_signs() {
    let (weights, scores) =
        (cast::<f16>(&[1., 2., 3., 4., 5., 6., 7., 8.]), [-9., -1., -2., 0., 5., INF, INF, -NAN]);
    let pruned = TwoFour::prune_by(&view(&weights, 1), &view(&scores, 1)).unwrap();
    assert_eq!(pruned.values(), cast::<f16>(&[2.0, 4.0, 6.0, 8.0]));
    assert_eq!(
        message(TwoFour::prune_by(&view(&weights, 1), &view(&scores, 2))),
        "expected 1 x 8 scores, but got 2 x 4"
    );
}

#[test]
fn each_mask_has_its_index_and_positions() {
    let a = TwoFour::new((1, 24), vec![0x00CA_6953], vec![1.0; 12]).unwrap();
    assert_eq!(a.masks().to_indices().unwrap().words(), [0x44ED_9C84]);
    assert_eq!(
        a.to_csr().unwrap().pattern().columns(),
        [0, 1, 4, 6, 8, 11, 13, 14, 17, 19, 22, 23]
    );
}

#[test]
fn rows_take_whole_words() {
    for (cols, words) in [(0, 0), (4, 1), (8, 1), (32, 1), (36, 2), (64, 2), (132, 5)] {
        let dense = [1.0_f32, 0.0, 1.0, 0.0].repeat(3 * cols / 4);
        let a = TwoFour::compress(&view(&dense, 3)).unwrap();
        let (masks, indices) = (a.masks(), a.masks().to_indices().unwrap());
        assert_eq!((masks.words_per_row(), masks.words().len()), (words, 3 * words));
        assert_eq!((indices.words_per_row(), indices.words().len()), (words, 3 * words));
        assert_eq!(a.values(), vec![1.0; 3 * cols / 2]);
        assert_eq!(a.to_dense().unwrap(), dense);
    }
}

#[test]
fn storage_shrinks_by_the_documented_ratio() {
    fn ratio<T: Element>() -> f64 {
        let dense = [T::default(); 128];
        let a = TwoFour::prune(&view(&dense, 2)).unwrap();
        size_of_val(&dense) as f64
            / (size_of_val(a.values()) + size_of_val(a.masks().words())) as f64
    }
    assert_eq!((ratio::<f16>(), ratio::<f32>()), (16.0 / 9.0, 32.0 / 17.0));
}

#[test]
fn construction_checks_columns_then_lengths_then_masks() {
    let new = |cols, values, masks: &[u32]| {
        message(TwoFour::new((2, cols), masks.into(), vec![0.0; values]))
    };
    assert_eq!(new(6, 1, &[]), "2:4 needs a multiple of 4 columns, but there are 6");
    assert_eq!(new(8, 7, &[0]), "expected 8 values, but got 7");
    assert_eq!(new(8, 8, &[0]), "expected 2 mask words, but got 1");
    assert_eq!(
        new(36, 36, &[0x3333_3333, 0x3, 0x3333_3333, 0x7]),
        "row 1, group 8 has the mask 0b0111, which must have two bits set"
    );
    assert_eq!(
        new(8, 8, &[0x33, 0x333]),
        "row 1, group 2 has the mask 0b0011, but lies past the 8 columns"
    );
    for mask in 0..16_u32 {
        let result = TwoFour::new((1, 8), vec![mask << 4 | 0x3], vec![0.0; 4]);
        assert_eq!(result.is_ok(), mask.count_ones() == 2, "{mask:#b}");
    }
    assert!(new(2_147_483_644 + 4, 0, &[]).contains("columns are more than the limit"));
}

#[test]
fn compression_loses_nothing_or_refuses() {
    let signed_zeros = TwoFour::compress(&view(&cast::<f16>(&[-0.0, -0.0, 3.0, 4.0]), 1)).unwrap();
    assert_eq!(bits(&signed_zeros.to_dense().unwrap()), bits(&cast::<f16>(&[0.0, 0.0, 3.0, 4.0])));

    let sparse = [0.0, 0.0, 0.0, 5.0, 0.0, 0.0, 0.0, 0.0, 7.0, 0.0, 0.0, 0.0];
    assert_eq!(TwoFour::compress(&view(&sparse, 1)).unwrap().to_dense().unwrap(), sparse);

    let crowded = [[0.0; 4], [0.0; 4], [0.0; 4], [1.0, NAN, 3.0, 0.0]];
    assert_eq!(
        message(TwoFour::compress(&view(crowded.as_flattened(), 2))),
        "the matrix is not 2:4: row 1 has 3 entries in group 1 (columns 4 to 7)"
    );
    let six = TwoFour::compress(&view(&[1.0, 0.0, 1.0, 0.0, 1.0, 0.0], 1));
    assert!(matches!(six, Err(FormatError::PartialGroup { cols: 6, .. })));
}

#[test]
fn a_stored_zero_is_an_entry_and_short_groups_are_filled() {
    let a = Csr::new((1, 12), vec![0, 3], vec![2, 3, 7], vec![0.0, 1.0, 2.0]).unwrap();
    let packed = TwoFour::from_csr(&a).unwrap();
    assert_eq!(packed.masks().words(), [0x39C]);
    assert_eq!(packed.values(), [0.0, 1.0, 0.0, 2.0, 0.0, 0.0]);

    let a = Csr::new((2, 8), vec![0, 0, 3], vec![4, 5, 7], vec![1.0, 0.0, 2.0]).unwrap();
    let crowded = TwoFour::from_csr(&a);
    assert!(matches!(crowded, Err(FormatError::CrowdedGroup { row: 1, group: 1, count: 3, .. })));
}

#[test]
fn a_huge_empty_matrix_is_not_filled() {
    let a = Coo::<f32>::from_triplets((30_000, 30_000), [(0, 0, 1.0)]).unwrap().to_csr().unwrap();
    assert!(matches!(TwoFour::from_csr(&a), Err(FormatError::TooMuchPadding { .. })));
}

#[test]
fn cutlass_order_puts_a_word_where_pytorch_does() {
    let mut masks = vec![0x3333_3333; 64 * 2];
    // Word 3 of row 41 in 16-bit words: p = 37, so the place is 128 + 72 + 2 + 1.
    masks[41 * 2 + 1] = 0xC965_3333;
    let a = TwoFour::new((64, 64), masks, vec![f16::ONE; 64 * 32]).unwrap();
    let mut expected = [0x4444_u16; 256];
    expected[203] = 0xEC98;
    assert_eq!(a.to_cutlass().unwrap(), expected.map(u16::to_le_bytes).as_flattened());

    expected[203] = 0xEC58;
    assert_eq!(
        message(TwoFour::from_cutlass(
            (64, 64),
            expected.map(u16::to_le_bytes).as_flattened(),
            a.values().into()
        )),
        "row 41, group 13 has the index 0x5, which is not two rising positions"
    );
}

#[test]
fn foreign_forms_refuse_what_they_cannot_hold() {
    let short = TwoFour::prune(&view(&[f16::ONE; 16 * 32], 16)).unwrap();
    assert!(message(short.to_cutlass()).ends_with("not f16 and 16 x 32"));
    let wide = TwoFour::prune(&view(&[1.0_f32; 32 * 32], 32)).unwrap();
    assert!(message(wide.to_cutlass()).ends_with("not f32 and 32 x 32"));
    let cut = TwoFour::from_cutlass((32, 32), &[0x44; 127], vec![f16::ONE; 512]);
    assert_eq!(message(cut), "expected 128 metadata bytes, but got 127");

    let from_bitmask = |bytes| TwoFour::from_bitmask((1, 12), bytes, vec![1.0; 6]);
    assert_eq!(from_bitmask(&[0xC3, 0x05]).unwrap().masks().words(), [0x5C3]);
    assert_eq!(message(from_bitmask(&[0xC3])), "expected 2 bitmask bytes, but got 1");
    assert!(message(from_bitmask(&[0xE3, 0x05])).starts_with("row 0, group 1 has the mask"));
}

/// A number of rows, and small integers that often tie.
fn dense_matrices() -> impl Strategy<Value = (usize, Vec<f32>)> {
    (1..6_usize, 0..20_usize).prop_flat_map(|(rows, groups)| {
        (Just(rows), vec((-3..=3_i8).prop_map(f32::from), rows * groups * 4))
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(24),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn pruning_matches_a_stable_sort_in_either_layout((rows, dense) in dense_matrices()) {
        let mut expected = dense.clone();
        for group in expected.chunks_mut(4) {
            let mut order = [0, 1, 2, 3];
            order.sort_by(|&left, &right| group[right].abs().total_cmp(&group[left].abs()));
            (group[order[2]], group[order[3]]) = (0.0, 0.0);
        }
        let pruned = TwoFour::prune(&view(&dense, rows))?;
        prop_assert_eq!(pruned.to_dense()?, expected);

        let cols = dense.len() / rows;
        let by_column: Vec<_> = (0..dense.len()).map(|i| dense[i % rows * cols + i / rows]).collect();
        let by_column = DenseRef::new(&by_column, DenseLayout::col_major(rows, cols))?;
        prop_assert_eq!(TwoFour::prune(&by_column)?, pruned);
    }

    #[test]
    fn every_conversion_comes_back((rows, dense) in dense_matrices()) {
        let a = TwoFour::prune(&view(&dense, rows))?;
        prop_assert_eq!(&TwoFour::new(a.shape(), a.masks().words().into(), a.values().into())?, &a);
        prop_assert_eq!(&TwoFour::from_csr(&a.to_csr()?)?, &a);
        prop_assert_eq!(&TwoFour::compress(&view(&a.to_dense()?, rows))?, &a);
        prop_assert_eq!(&TwoFour::from_bitmask(a.shape(), &a.to_bitmask().unwrap(), a.values().into())?, &a);
    }

    #[test]
    fn cutlass_order_comes_back(tiles in 1..3_usize, bits in vec(any::<u16>(), 64 * 32)) {
        let dense: Vec<_> = bits.into_iter().map(|bits| bf16::from_bits(bits >> 2)).collect();
        let a = TwoFour::prune(&view(&dense, 32 * tiles))?;
        prop_assert_eq!(TwoFour::from_cutlass(a.shape(), &a.to_cutlass()?, a.values().into())?, a);
    }
}
