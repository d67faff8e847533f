//! Generated matrices.

use sparse_format::Csr;
use sparse_io::Generator;

use crate::{dense, on_threads};

fn generate(spec: &str) -> Csr<f64> {
    spec.parse::<Generator>().unwrap().generate().unwrap()
}

/// How far apart two points of a grid are along each axis.
fn distances(first: usize, second: usize, side: usize) -> [usize; 3] {
    [1, side, side * side].map(|stride| (first / stride % side).abs_diff(second / stride % side))
}

#[test]
fn laplacians_match_their_definition() {
    for (axes, side) in [(2, 1), (2, 2), (2, 5), (3, 1), (3, 4)] {
        let a = generate(&format!("poisson{axes}d:{side}"));
        let points = 0..usize::pow(side, axes);
        let entry = |row, col| match distances(row, col, side).iter().sum() {
            0_usize => f64::from(2 * axes),
            1 => -1.0,
            _ => 0.0,
        };
        let row = |row| points.clone().map(|col| entry(row, col)).collect::<Vec<_>>();
        assert_eq!(dense(&a), points.clone().map(row).collect::<Vec<_>>());
        assert!(!a.values().contains(&0.0));
    }
}

#[test]
fn meshes_couple_every_neighbour_with_a_full_block() {
    for (spec, side, block) in [("stencil27:4", 4, 1), ("fem:3", 3, 3), ("fem:4:2", 4, 2)] {
        let a = generate(spec);
        assert_eq!(a.shape().rows(), side * side * side * block);
        assert_eq!(a.nnz(), usize::pow(3 * side - 2, 3) * block * block);
        for (row, col, value) in a.triplets() {
            assert!(distances(row / block, col / block, side).iter().all(|&apart| apart <= 1));
            assert!(value != 0.0 && value.abs() < 1.0);
        }
    }
}

#[test]
fn random_rows_have_exactly_the_length_asked_for() {
    for (spec, length) in [("random:500", 16), ("random:40:40", 40), ("random:3", 3)] {
        assert!(generate(spec).pattern().row_lengths().all(|found| found == length), "{spec}");
    }
}

#[test]
fn power_law_rows_and_columns_have_heavy_tails() {
    let a = generate("powerlaw:20000:10");
    assert!(a.nnz().abs_diff(200_000) < 10_000, "{}", a.nnz());
    for matrix in [a.transposed().unwrap(), a] {
        let longer = |than| matrix.pattern().row_lengths().filter(|&length| length > than).count();
        assert!((10..24).contains(&(longer(25) / longer(100))), "{}", longer(100));
    }
}

#[test]
fn a_few_long_rows_hold_half_of_the_entries() {
    let a = generate("longrows:10001:6");
    let long: Vec<_> = a.pattern().row_lengths().filter(|&length| length > 6).collect();
    assert_eq!(long, [5001; 6]);
    assert!(a.nnz().abs_diff(60_000) < 1000, "{}", a.nnz());
}

#[test]
fn every_generator_is_reproducible_and_prints_as_typed() {
    for syntax in Generator::SYNTAX.split(", ") {
        for size in [1, 2, 7] {
            let spec = format!("{}:{size}", syntax.split_once(':').unwrap().0);
            assert_eq!(spec.to_uppercase().parse::<Generator>().unwrap().to_string(), spec);
            assert_eq!(on_threads(1, || generate(&spec)), on_threads(3, || generate(&spec)));
        }
    }
    assert_eq!("fem:4:2".parse::<Generator>().unwrap().to_string(), "fem:4:2");
}

/// Figures measured on a generated matrix stay comparable only while this holds.
#[test]
fn generated_matrices_never_change() {
    let fingerprint = |spec| {
        let words =
            |(row, col, value): (usize, usize, f64)| [row as u64, col as u64, value.to_bits()];
        let mix = |hash: u64, word: u64| (hash.rotate_left(7) ^ word).wrapping_mul(0x100_0000_01b3);
        generate(spec).triplets().flat_map(words).fold(0, mix) >> 32
    };
    let specs = ["stencil27:3", "fem:3", "powerlaw:1000", "longrows:1000", "random:1000"];
    assert_eq!(
        specs.map(fingerprint),
        [1738754557, 1616118315, 3027276518, 2666972972, 1082038125]
    );
}

#[test]
fn mistakes_list_the_choices() {
    for spec in ["poison3d:4", "fem", "fem:", "fem:0", "fem:-1", "fem:2:x", "poisson2d:4:4", ""] {
        let message = spec.parse::<Generator>().unwrap_err().to_string();
        assert!(message.contains(Generator::SYNTAX), "{message}");
    }
}

#[test]
fn sizes_are_held_to_the_limits_when_parsed() {
    for (spec, cause) in [
        ("poisson3d:1291", "2151685171 rows are more than the limit"),
        ("poisson2d:20725", "2147545225 entries are more than the limit"),
        ("fem:2147483647:2147483647", "rows are more than the limit"),
        ("random:99999999999999999999", "more than the limit"),
        ("powerlaw:200000000", "3200000000 entries"),
        ("random:4:5", "a row cannot hold 5 entries in 4 columns"),
    ] {
        let message = spec.parse::<Generator>().unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    assert!("poisson2d:20724".parse::<Generator>().is_ok());
}
