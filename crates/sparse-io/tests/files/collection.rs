//! Files that other projects wrote.

use std::path::PathBuf;

use sparse_io::{Fault, Source, read_matrix_market};

use crate::dense;

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn every_case_gets_its_verdict() {
    let folder = PathBuf::from(std::env::var_os("SPARSE_TEST_DATA").unwrap()).join("mtx-cases");
    let table = std::fs::read_to_string(folder.join("EXPECTED.tsv")).unwrap();
    let cases: Vec<Vec<_>> = table.lines().skip(1).map(|line| line.split('\t').collect()).collect();
    assert_eq!(cases.len() + 1, std::fs::read_dir(&folder).unwrap().count());
    for case in cases {
        let name = case[0];
        match (case[1], read_matrix_market::<f64>(folder.join(name))) {
            ("complex", Err(error)) if matches!(error.fault(), Fault::Complex { .. }) => {}
            ("refuse", Err(error)) if error.line().is_some() => {}
            ("ok", Ok(a)) => {
                let sizes = [a.shape().rows(), a.shape().cols(), a.nnz()];
                assert_eq!(sizes.map(|size| size.to_string()), case[2..5], "{name}");
                let mut y = vec![0.0; a.shape().rows()];
                for (row, col, value) in a.triplets() {
                    y[row] += value * (1.0 + (col % 7) as f64 / 8.0);
                }
                let norm = y.iter().map(|y| y * y).sum::<f64>().sqrt();
                for (found, expected) in [(y.iter().sum(), case[5]), (norm, case[6])] {
                    let expected: f64 = expected.parse().unwrap();
                    let agrees = if expected.is_finite() {
                        (found - expected).abs() <= 1e-12 * norm
                    } else {
                        found.to_string() == expected.to_string()
                    };
                    assert!(agrees, "{name}: {found} is not {expected}");
                }
            }
            (verdict, result) => panic!("{name}: expected {verdict}, got {result:?}"),
        }
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn the_reported_files_are_read_or_explained() {
    let folder = PathBuf::from(std::env::var_os("SPARSE_TEST_DATA").unwrap()).join("reported");
    let read = |name| Source::new(folder.join(name))?.read_csr::<f64>().map(|a| dense(&a));
    assert_eq!(read("float_field.mtx").unwrap(), [[2., 0., 0.75], [0., 0.25, 0.]]);
    assert_eq!(read("edges.txt").unwrap(), [[0., 1., 0.], [0., 0., 1.], [1., 0., 0.]]);
    for name in ["tiny.tar.gz", "ok.mtx.bz2"] {
        assert_eq!(read(name).unwrap(), read("ok.mtx").unwrap());
    }
    for name in ["tiny.rua", "tiny.mat", "x_bf16.npy"] {
        assert!(matches!(read(name).unwrap_err().fault(), Fault::Unsupported { .. }), "{name}");
    }
}
