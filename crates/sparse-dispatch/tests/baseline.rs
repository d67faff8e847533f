//! The rules of thumb, on patterns at and around their thresholds.

use std::ops::Range;

use insta::assert_snapshot;
use sparse_dispatch::baseline::{estimate, recommend};
use sparse_dispatch::{Coo, Format, Stats};

/// The mean, variation and skew, and the recommendation.
fn verdict<C: IntoIterator<Item = usize>>(
    shape: (usize, usize),
    columns: impl Fn(usize) -> C,
) -> String {
    let row = |row| columns(row).into_iter().map(move |col| (row, col, 1.0_f32));
    let a = Coo::from_triplets(shape, (0..shape.0).flat_map(row)).unwrap().to_csr().unwrap();
    let (format, stats) = (recommend(a.pattern()), Stats::of(&a.into()));
    format!("{:.3} {:.3} {:.2} {format:?}", stats.mean_row(), stats.variation(), stats.skew())
}

fn block(row: usize, size: usize) -> Range<usize> {
    row / size * size..row / size * size + size
}

#[test]
fn blocks_are_found_when_most_bands_are_full() {
    assert_snapshot!(verdict((4, 4), |row| [row]), @"1.000 0.000 1.00 Csr");
    assert_snapshot!(verdict((4, 4), |row| block(row, 2)), @"2.000 0.000 1.00 Bsr(2)");
    let scattered: [&[usize]; 4] = [&[0, 1, 3], &[1, 2], &[2], &[0, 3]];
    assert_snapshot!(verdict((4, 4), |row| scattered[row].to_vec()), @"2.000 0.354 1.50 Csr");
    assert_snapshot!(verdict((4, 6), |_| 0..4), @"4.000 0.000 1.00 Bsr(2)");
    assert_snapshot!(verdict((16, 16), |row| block(row, 8)), @"8.000 0.000 1.00 Bsr(8)");
    assert_snapshot!(verdict((8, 8), |row| 0..if row < 4 { 4 } else { 0 }), @"2.000 1.000 2.00 Bsr(4)");
    assert_snapshot!(verdict((10, 10), |row| block(row, if row < 6 { 2 } else { 1 })), @"1.600 0.306 1.25 Csr");
    assert_snapshot!(verdict((256, 256), |row| block(row, if row % 16 < 4 { 4 } else { 1 })), @"1.750 0.742 2.29 Csr");
}

#[test]
fn other_patterns_go_by_their_row_lengths() {
    // A prime number of columns rules out blocks.
    let lengths =
        |rows, first, others| verdict((rows, 907), |row| 0..if row == 0 { first } else { others });
    assert_snapshot!(verdict((100, 100), |row| row.saturating_sub(1)..100.min(row + 2)), @"2.980 0.047 1.01 Ell");
    assert_snapshot!(lengths(1024, 200, 200), @"200.000 0.000 1.00 Ell");
    assert_snapshot!(lengths(1000, 50, 10), @"10.040 0.126 4.98 Hyb");
    assert_snapshot!(lengths(100_000, 900, 10), @"10.009 0.281 89.92 Csr5");
    assert_snapshot!(lengths(10, 5, 0), @"0.500 3.000 10.00 Csr");
    assert_snapshot!(verdict((8, 8), |_| []), @"0.000 0.000 0.00 Csr");
    assert_snapshot!(verdict((0, 0), |_| []), @"0.000 0.000 0.00 Csr");
}

#[test]
fn an_estimate_needs_only_the_mean_and_the_rows() {
    use Format::{Csr, Csr5, Ell, Hyb};
    let cases = [
        (2.0, 1000, Csr),
        (8.0, 1000, Ell),
        (32.0, 1000, Ell),
        (50.0, 100, Hyb),
        (128.0, 2048, Hyb),
        (200.0, 1023, Hyb),
        (200.0, 1024, Csr5),
    ];
    for (mean, rows, expected) in cases {
        assert_eq!(estimate(mean, rows).unwrap(), expected, "{mean} by {rows}");
    }
    assert!([-1.0, f64::NAN, f64::INFINITY].iter().all(|&mean| estimate(mean, 1).is_err()));
}
