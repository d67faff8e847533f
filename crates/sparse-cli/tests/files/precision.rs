//! No input is rounded, and no scale is dropped, unless the user asks.

use std::fs;

use sparse_dispatch::{Csr, Element, f16};
use sparse_io::{write_npy_vector, write_npz};
use tempfile::TempDir;

use crate::{bytes_of, check_refused, multiply, sparse, stdout, write_checkpoint};

/// A folder holding these rows as `a.npz`, and `x.npy`.
fn folder<A: Element, X: Element, const N: usize>(rows: &[[A; N]], x: [X; N]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let layout = sparse_dispatch::DenseLayout::row_major(rows.len(), N);
    let a = Csr::from_dense(&sparse_dispatch::DenseRef::new(rows.as_flattened(), layout).unwrap());
    write_npz(folder.path().join("a.npz"), &a.unwrap()).unwrap();
    write_npy_vector(folder.path().join("x.npy"), &x).unwrap();
    folder
}

fn write_integers(folder: &TempDir, name: &str, sizes: &str, values: &[i64]) {
    let lines: String = values.iter().map(|value| format!("{value}\n")).collect();
    let text = format!("%%MatrixMarket matrix array integer general\n{sizes}\n{lines}");
    fs::write(folder.path().join(name), text).unwrap();
}

#[test]
fn a_wider_x_is_not_rounded_and_the_check_says_what_rounding_costs() {
    let folder = folder(&[[1.0_f32, -1.0], [0.0, 1.0]], [16_777_217.0, 16_777_216.0]);
    let (report, y) = multiply(&folder, "a.npz --x x.npy");
    assert_eq!((&report["dtype"], &y[..]), (&"f64".into(), &[1.0, 16_777_216.0][..]));
    assert!(report["check"]["relative_error"] == 0.0 && report["check"]["dtype_error"].is_null());

    let (report, y) = multiply(&folder, "a.npz --x x.npy --dtype f32");
    assert_eq!(y, [0.0, 16_777_216.0]);
    for key in ["relative_error", "dtype_error"] {
        assert!((report["check"][key].as_f64().unwrap() * 33_554_433.0 - 1.0).abs() < 1e-9);
    }
    let text = stdout(sparse(&folder, "multiply a.npz --x x.npy --dtype f32 --check"));
    assert!(text.ends_with("dtype    rounding the inputs alone costs 3.0e-8\n"), "{text}");
}

#[test]
fn the_check_fails_if_the_type_asked_for_loses_an_input() {
    for folder in [folder(&[[1e-9]], [f16::ONE]), folder(&[[1.0_f32]], [1e-9])] {
        let output = sparse(&folder, "multiply a.npz --x x.npy --dtype f16 --check --out y.npy");
        assert!(String::from_utf8_lossy(&output.stdout).contains("alone costs 1.0e0"));
        check_refused(output, "use a wider --dtype");
        assert!(!folder.path().join("y.npy").exists());
    }
}

#[test]
fn the_check_fails_on_a_result_that_overflows() {
    let folder = folder(&[[1.0_f32; 2]], [6e4_f32; 2]);
    let output = sparse(&folder, "multiply a.npz --x x.npy --dtype f16 --check");
    check_refused(output, "Y(0, 0) is 1.2e5, but overflowed in f16");
}

#[test]
fn an_integer_matrix_of_any_pattern_is_exact() {
    let rows = [[127_i8, 127, 127, 127], [0, -128, 0, 1]];
    for (folder, expected) in [
        (folder(&rows, [127_i8, -128, 127, 127]), [32_131.0, 16_511.0]),
        (folder(&rows, [0.5, 0.0, 0.0, 16_777_217.0]), [2_130_706_622.5, 16_777_217.0]),
    ] {
        assert_eq!(multiply(&folder, "a.npz --x x.npy").1, expected);
        assert!(stdout(sparse(&folder, "inspect a.npz")).contains("6 entries, i8"));
    }
    // The default X is the same whichever kernel runs.
    for first in [[1, 2, 0, 0], [1, 2, 3, 0]] {
        assert_eq!(multiply(&folder(&[first, [0_i8, 0, 3, 4]], [0_i8; 4]), "a.npz").1[1], 74.0);
    }
    let mut row = [0_i8; 128];
    row[0] = 1;
    assert_eq!(multiply(&folder(&[row], [1_i8; 128]), "a.npz").0["dtype"], "f64");
    let folder = folder(&[[1_i8, 0, 0, 2]], [1_i8; 4]);
    for (options, dtype) in [("", "i8"), (" --format csr", "f64"), (" --transpose", "i8")] {
        assert_eq!(multiply(&folder, &format!("a.npz{options}")).0["dtype"], dtype);
    }
}

#[test]
fn integers_that_f64_would_round_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    write_integers(&folder, "a.mtx", "2 2", &[1 << 30, 0, 0, 1]);
    write_integers(&folder, "fits.mtx", "2 1", &[3, (1 << 52) + 1]);
    write_integers(&folder, "sum.mtx", "2 1", &[(1 << 30) + 1, 1]);
    write_integers(&folder, "value.mtx", "2 1", &[1, (1 << 53) + 1]);
    let exact = [3_u64 << 30, (1 << 52) + 1].map(|sum| sum as f64);
    assert_eq!(multiply(&folder, "a.mtx --x fits.mtx").1, exact);
    check_refused(sparse(&folder, "multiply a.mtx --x sum.mtx"), "Y(0, 0) is too large for f64");
    check_refused(sparse(&folder, "multiply a.mtx --x value.mtx"), "cannot hold");
    check_refused(sparse(&folder, "multiply value.mtx"), "cannot hold");
    multiply(&folder, "a.mtx --x sum.mtx --dtype f64");
}

#[test]
fn a_weight_is_scaled_in_any_type() {
    let folder = tempfile::tempdir().unwrap();
    write_npy_vector(folder.path().join("x.npy"), &[1_i8; 4]).unwrap();
    let write = |shape: &[usize], scales: &[f32]| {
        let weight = ("l.weight", "I8", &[2, 4][..], vec![1, 0, 2, 0, 0, 3, 0, 4]);
        let tensors = [weight, ("l.weight_scale", "F32", shape, bytes_of(scales))];
        write_checkpoint(&folder.path().join("m.safetensors"), &tensors);
    };
    write(&[2, 1], &[0.5, 0.25]);
    for (options, dtype, expected) in [
        ("", "f32", [1.5, 1.75]),
        (" --dtype bf16", "bf16", [1.5, 1.75]),
        (" --dtype i8", "i8", [1.5, 1.75]),
        (" --unscaled", "i8", [3.0, 7.0]),
    ] {
        let (report, y) = multiply(&folder, &format!("m.safetensors --x x.npy{options}"));
        assert_eq!((&report["dtype"], &y[..]), (&dtype.into(), &expected[..]));
        assert_eq!(report["scales"] == "l.weight_scale", options != " --unscaled");
    }
    check_refused(sparse(&folder, "multiply m.safetensors --dtype i8 --transpose"), "one a column");
    assert!(stdout(sparse(&folder, "convert m.safetensors a.npz")).contains("scaled by"));
    assert_eq!(multiply(&folder, "a.npz --x x.npy").1, [1.5, 1.75]);

    write(&[2, 2], &[1.0, 10.0, 1.0, 10.0]);
    assert_eq!(multiply(&folder, "m.safetensors --x x.npy").1, [21.0, 43.0]);
    check_refused(sparse(&folder, "multiply m.safetensors --dtype i8"), "one scale a row");
}
