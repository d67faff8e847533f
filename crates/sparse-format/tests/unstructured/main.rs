//! The formats that hold any pattern, and convert through CSR.

mod csc;
mod csr5;
mod ell;
mod lines;
mod sell;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sparse_format::{Coo, Csc, Csr, Csr5, Ell, FormatError, Hyb, Sell};

fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// A matrix whose row `r` holds `10 * r + 1`, `10 * r + 2` and so on, in its first columns.
fn with_row_lengths(lengths: &[usize]) -> Csr<f32> {
    let shape = (lengths.len(), lengths.iter().copied().max().unwrap_or(0));
    let triplets = lengths.iter().enumerate().flat_map(|(row, &length)| {
        (0..length).map(move |col| (row, col, (10 * row + col + 1) as f32))
    });
    Coo::from_triplets(shape, triplets).unwrap().to_csr().unwrap()
}

/// Small matrices with empty rows and explicit zeros.
fn matrices() -> impl Strategy<Value = Csr<f32>> {
    (1..40_usize, 1..12_usize).prop_flat_map(|(rows, cols)| {
        vec((0..rows, 0..cols, (-3..=3_i8).prop_map(f32::from)), 0..120).prop_map(move |triplets| {
            Coo::from_triplets((rows, cols), triplets).unwrap().to_csr().unwrap()
        })
    })
}

fn assert_round_trips(csr: &Csr<f32>) -> Result<(), FormatError> {
    let bits = |csr: &Csr<f32>| csr.values().iter().map(|v| v.to_bits()).collect::<Vec<_>>();
    for (format, back) in [
        ("csc", Csc::from_csr(csr)?.to_csr()?),
        ("ell", Ell::from_csr(csr, 4)?.to_csr()?),
        ("sell", Sell::from_csr(csr, 4, 2)?.to_csr()?),
        ("hyb", Hyb::from_csr(csr, None, 1)?.to_csr()?),
        ("hyb of width 2", Hyb::from_csr(csr, Some(2), 8)?.to_csr()?),
        ("csr5", Csr5::from_csr(csr, 2, 2)?.to_csr()?),
        ("deeper csr5", Csr5::from_csr(csr, 4, 16)?.to_csr()?),
    ] {
        assert_eq!((back.pattern(), bits(&back)), (csr.pattern(), bits(csr)), "{format}");
    }
    Ok(())
}

#[test]
fn special_values_keep_their_bits() -> Result<(), FormatError> {
    let values = vec![-0.0, f32::NAN, 0.0, f32::NEG_INFINITY];
    assert_round_trips(&Csr::new((2, 3), vec![0, 1, 4], vec![2, 0, 1, 2], values)?)?;
    assert_round_trips(&Csr::new((1, 2), vec![0, 2], vec![0, 1], vec![f32::NAN, 1.0])?)
}

#[test]
fn padding_and_empty_matrices_add_no_entries() -> Result<(), FormatError> {
    for shape in [(0, 0), (0, 5), (5, 0), (5, 5)] {
        assert_round_trips(&Csr::new(shape, vec![0; shape.0 + 1], vec![], vec![])?)?;
    }
    assert_round_trips(&Csr::new((3, 3), vec![0, 2, 3, 3], vec![1, 2, 1], vec![1.0; 3])?)
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn every_format_round_trips(csr in matrices()) {
        assert_round_trips(&csr)?;
    }
}
