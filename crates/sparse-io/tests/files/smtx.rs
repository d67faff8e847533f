//! `.smtx` files.

use std::path::PathBuf;

use sparse_format::Csr;
use sparse_io::{Source, read_smtx};

use crate::{dense, message, with_file};

fn read(bytes: impl AsRef<[u8]>) -> Result<Csr<f64>, String> {
    with_file("a.smtx", bytes, |path| {
        Source::new(&path).unwrap().read_csr().map_err(|error| message(&error, &path))
    })
}

#[test]
fn every_way_of_saving_gives_the_same_ones() {
    for text in [
        "2, 3, 3\n0 2 3 \n0 2 1 \n",
        "\u{feff}2,3,3\r\n0 2 3\r\n2 0 1",
        "\n2 3 3\n\n  0\t2\t3\n0, 2, 1\n\n",
    ] {
        assert_eq!(dense(&read(text).unwrap()), [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]], "{text:?}");
    }
    assert_eq!(dense(&read("1, 2, 0\n0 0\n").unwrap()), [[0.0, 0.0]]);
}

#[test]
fn faults_name_their_line_and_cause() {
    for (text, cause) in [
        ("", "a.smtx: expected 3 sizes (rows, columns, entries), but found 0"),
        ("2, 3, 3\n0 2\n0 2 1", "a.smtx, line 2: expected 3 row offsets, but found 2"),
        ("2, 3, 3\n0 2 3\n\n0 2 1 1", "a.smtx, line 4: expected 3 columns, but found 4"),
        ("2, 3, 3\n0 2 3\n", "a.smtx: expected 3 columns, but found 0"),
        ("2, 3, 3\n0 2 3\n0 -2 1", "line 3: expected a whole number from 0 up, but found \"-2\""),
        ("2, 3, 3\n0 2 3\n0 2 1\n.5 .5 .5", "line 4: expected the end of the file"),
        ("2, 3, 3\n0 2 3\n1 3 2", "an entry at (0, 3), outside the 2 x 3 matrix"),
        ("2, 3, 3\n0 4 3\n0 2 1", "row 1 starts at offset 4, after its end at 3"),
        ("2, 3, 3\n0 2 3\n2 2 1", "row 0 lists column 2 more than once"),
        ("2, 4294967299, 3\n", "line 1: 4294967299 rows, columns or entries are more than"),
        ("2000000000, 3, 2000000000\n0 1\n0", "line 2: expected 2000000001 row offsets"),
        ("1, 1, 1\r0 1\r0\r", "CR alone"),
        ("1\0,\0", "UTF-16"),
    ] {
        let message = read(text).unwrap_err();
        assert!(message.contains(cause), "{text:?}: {message}");
    }
}

#[test]
#[ignore = "needs SPARSE_TEST_DATA"]
fn pruned_networks_have_their_published_sparsity() {
    let folder = PathBuf::from(std::env::var_os("SPARSE_TEST_DATA").unwrap()).join("matrices");
    for (name, percent) in
        [("tf_mag50_attn_q", 50), ("tf_mag90_ffn1", 90), ("rn50_mag95_group4", 95)]
    {
        let a = read_smtx::<f32>(folder.join(format!("dlmc_{name}.smtx"))).unwrap();
        let density = a.values().iter().sum::<f32>() / (a.shape().rows() * a.shape().cols()) as f32;
        assert_eq!((100.0 * (1.0 - density)).round() as u32, percent, "{name}");
    }
}
