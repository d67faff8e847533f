//! What the constructors accept, repair and refuse.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sparse_format::{Coo, Csr, Dtype, Element, Format, FormatError, MAX_EXTENT, Shape, bf16, f16};
use tile_layout::{DenseLayout, DenseRef};

fn message<T: std::fmt::Debug>(result: Result<T, FormatError>) -> String {
    result.unwrap_err().to_string()
}

#[test]
fn no_triplets_give_offsets_for_every_row() {
    let a = Coo::<f64>::from_triplets((2, 4), []).unwrap().to_csr().unwrap();
    assert_eq!((a.pattern().offsets(), a.nnz()), (&[0, 0, 0][..], 0));
}

#[test]
fn unsorted_csr_is_sorted_and_summed() {
    let a = Csr::new((1, 2), vec![0, 3], vec![1, 0, 1], vec![1.0, 5.0, 2.0]).unwrap();
    assert_eq!(a.into_parts(), (vec![0, 2], vec![0, 1], vec![5.0, 3.0]));
}

#[test]
fn explicit_and_cancelled_zeros_and_nans_are_kept() {
    let triplets = [(0, 0, 0.0), (0, 1, 1.0), (0, 1, -1.0), (0, 2, f64::NAN)];
    let a = Coo::from_triplets((1, 3), triplets).unwrap().to_csr().unwrap();
    assert_eq!(format!("{:?}", a.values()), "[0.0, 0.0, NaN]");
}

#[test]
fn sixteen_bit_duplicates_round_once() {
    let triplets = std::iter::repeat_n((0, 0, f16::ONE), 4096);
    let a = Coo::from_triplets((1, 1), triplets).unwrap().to_csr().unwrap();
    assert_eq!(a.values(), [f16::from_f32(4096.0)]);
}

#[test]
fn a_value_just_past_a_tie_rounds_away_from_it() {
    let nudge = 2f64.powi(-40);
    for sign in [1.0, -1.0] {
        let rounded = |value: f64| <f16 as Element>::from_f64(sign * value).to_f64() * sign;
        assert_eq!(rounded(2049.0), 2048.0);
        assert_eq!(rounded(2049.0 + nudge), 2050.0);
        assert_eq!(rounded(2051.0 - nudge), 2050.0);
        assert_eq!(rounded(1e-60), 0.0);
        assert_eq!(rounded(1e60), f64::INFINITY);
    }
    assert_eq!(<bf16 as Element>::from_f64(257.0 + nudge).to_f64(), 258.0);
}

#[test]
fn bad_csr_is_refused_with_its_numbers() {
    let csr = |offsets: &[u32], columns: &[u32], values| {
        message(Csr::new((2, 2), offsets.to_vec(), columns.to_vec(), vec![1.0; values]))
    };
    assert_eq!(csr(&[0, 2, 1], &[0, 1], 2), "row 1 starts at offset 2, after its end at 1");
    assert_eq!(csr(&[], &[], 0), "expected 3 row offsets, but got 0");
    assert_eq!(csr(&[0, 1, 2], &[0, 1], 3), "expected 2 values, but got 3");
    assert_eq!(
        csr(&[1, 2, 3], &[0, 1], 2),
        "row offsets must run from 0 to the 2 entries, but run from 1 to 3"
    );
    assert_eq!(csr(&[0, 0, 1], &[2], 1), "there is an entry at (1, 2), outside the 2 x 2 matrix");
}

#[test]
fn bad_coo_is_refused_with_its_numbers() {
    assert_eq!(
        message(Coo::new((2, 2), vec![0, 2], vec![0, 1], vec![1.0; 2])),
        "there is an entry at (2, 1), outside the 2 x 2 matrix"
    );
    assert_eq!(
        message(Coo::new((2, 2), vec![0], vec![], vec![1.0])),
        "expected 1 column indices, but got 0"
    );
    assert_eq!(
        message(Coo::from_triplets((2, 2), [(0, 1 << 32, 1.0)])),
        "there is an entry at (0, 4294967296), outside the 2 x 2 matrix"
    );
}

#[test]
fn extents_stop_at_the_limit() {
    assert!(Coo::<f32>::from_triplets((MAX_EXTENT, MAX_EXTENT), []).is_ok());
    assert_eq!(
        message(Coo::<f32>::from_triplets((1, MAX_EXTENT + 1), [])),
        "2147483648 columns are more than the limit of 2147483647"
    );
    let too_tall = Csr::<f32>::new((usize::MAX, 1), vec![], vec![], vec![]);
    assert!(matches!(too_tall, Err(FormatError::TooLarge { what: "rows", .. })));
}

#[test]
fn names_parse_as_they_print() {
    for &dtype in Dtype::ALL {
        assert_eq!(dtype.to_string().to_uppercase().parse(), Ok(dtype));
    }
    assert_eq!("sell".parse(), Ok(Format::Sell));
    assert!(message("coo".parse::<Format>()).starts_with("unknown format \"coo\"; the choices"));
}

#[test]
fn serde_forms_never_change() {
    let forms = (Shape::new(2, 3), Dtype::ALL.to_vec(), Dtype::I32);
    let json = r#"[{"rows":2,"cols":3},["f64","f32","f16","bf16","i8","e4m3"],"i32"]"#;
    assert_eq!(serde_json::to_string(&forms).unwrap(), json);
    assert_eq!(serde_json::from_str(json).ok(), Some(forms));

    use Format::{Bsr, Csr, Csr5, Dense, Ell, Hyb, Sell, TwoFour};
    let formats = [Csr, Ell, Sell, Hyb, Csr5, Bsr(16), TwoFour, Dense];
    let json = r#"["csr","ell","sell","hyb","csr5","bsr:16","2:4","dense"]"#;
    assert_eq!(serde_json::to_string(&formats).unwrap(), json);
    assert_eq!(serde_json::from_str(json).ok(), Some(formats));
    assert!(serde_json::from_str::<Format>(r#""bsr:0""#).is_err());
}

#[test]
fn dense_matrices_of_any_strides_lose_only_their_zeros() {
    let data: Vec<_> = (0..70 * 19).map(|at| [f64::from(at), 0.0, -0.0][at as usize % 3]).collect();
    let layouts = [DenseLayout::row_major(70, 19), DenseLayout::col_major(70, 19)];
    for layout in layouts.into_iter().chain([DenseLayout::strided(33, 5, 2, 70)]) {
        let view = DenseRef::new(&data, layout).unwrap();
        let cells =
            (0..layout.rows()).flat_map(|row| (0..layout.cols()).map(move |col| (row, col)));
        let all = cells.map(|(row, col)| (row, col, *view.get(row, col).unwrap()));
        let a = Csr::from_dense(&view).unwrap();
        assert!(a.triplets().eq(all.clone().filter(|entry| entry.2 != 0.0)));
        assert!(a.to_dense().unwrap().into_iter().eq(all.map(|entry| entry.2)));
    }
    assert_eq!(Csr::from_dense(&[0.0, f32::NAN][..]).unwrap().pattern().offsets(), [0, 0, 1]);
}

#[test]
fn public_types_cross_threads() {
    use sparse_format::*;
    fn check<T: Clone + std::fmt::Debug + PartialEq + Send + Sync + 'static>() {}
    check::<(Coo<f32>, Csr<f32>, Csc<f32>, Ell<f32>, Sell<f32>, Hyb<f32>, Csr5<f32>, Bsr<f32>)>();
    check::<(TwoFour<E4m3>, Matrix<f16>, Masks, Indices, BlockStream, WorkItem, FormatError)>();
    let error: Box<dyn std::error::Error + Send + Sync> =
        Bsr::<f32>::new((2, 2), 2, vec![], vec![], vec![]).unwrap_err().into();
    assert!(error.source().is_none(), "the message tells the whole story: {error}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn compression_and_transposition_keep_every_sum(
        entries in prop::collection::vec((0..7_usize, 0..5_usize, -3..4_i8), 0..60),
    ) {
        let triplets = entries.iter().map(|&(row, col, value)| (row, col, f32::from(value)));
        let mut sums = BTreeMap::new();
        triplets.clone().for_each(|(row, col, value)| *sums.entry((row, col)).or_default() += value);
        let a = Coo::from_triplets((7, 5), triplets)?.to_csr()?;
        prop_assert!(a.triplets().eq(sums.iter().map(|(&(row, col), &sum)| (row, col, sum))));

        let transposed = a.transposed()?;
        prop_assert!(transposed.triplets().all(|(row, col, value)| sums[&(col, row)] == value));
        prop_assert_eq!(transposed.transposed()?, a);
    }
}

#[test]
fn duplicates_that_would_saturate_are_refused() {
    use sparse_format::{Bsr, Coo, Csr, E4m3, Element};
    let list = |second: i8| Coo::from_triplets((1, 1), [(0, 0, 100), (0, 0, second)]).unwrap();
    assert_eq!(list(27).to_csr().unwrap().values(), [127]);
    let expected = "entries at one position add up to 128, which i8 cannot hold; use a wider type";
    assert_eq!(list(28).to_csr().unwrap_err().to_string(), expected);
    let rows = Csr::new((1, 1), vec![0, 2], vec![0, 0], vec![100_i8, 28]);
    assert_eq!(rows.unwrap_err().to_string(), expected);
    let blocks = Bsr::new((1, 1), 1, vec![0, 2], vec![0, 0], vec![100_i8, 28]);
    assert_eq!(blocks.unwrap_err().to_string(), expected);
    let floats = |second| {
        Csr::new((1, 1), vec![0, 2], vec![0, 0], [448.0, second].map(E4m3::from_f64).to_vec())
    };
    assert!(floats(16.0).is_ok() && floats(32.0).is_err());
}
