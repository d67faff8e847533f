//! A sparse product keeps the guards that a dense one has.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::{bytes_of, check_refused, multiply, sparse, stdout, write_checkpoint};

fn write_diagonal(folder: &TempDir, name: &str, field: &str, values: &[&str]) {
    let size = values.len();
    let mut text =
        format!("%%MatrixMarket matrix coordinate {field} general\n{size} {size} {size}\n");
    text.extend((1..).zip(values).map(|(at, value)| format!("{at} {at} {value}\n")));
    fs::write(folder.path().join(name), text).unwrap();
}

#[track_caller]
fn product(folder: &TempDir, arguments: &str) -> (Value, Vec<f64>) {
    let report = stdout(sparse(folder, &format!("multiply {arguments} --json --out c.npz")));
    let c = sparse_io::Source::new(folder.path().join("c.npz")).unwrap().read_csr().unwrap();
    (serde_json::from_str(&report).unwrap(), c.into_parts().2)
}

#[test]
fn a_check_fails_on_what_the_type_loses_and_still_reports() {
    let folder = tempfile::tempdir().unwrap();
    for (a, b, cause) in [("1e-46", "1", "too small"), ("1e30", "1e30", "overflowed in f32")] {
        write_diagonal(&folder, "a.mtx", "real", &[a]);
        write_diagonal(&folder, "b.mtx", "real", &[b]);
        let output =
            sparse(&folder, "multiply a.mtx --x b.mtx --dtype f32 --check --json --out c.npz");
        let report: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(report["check"]["passed"], false);
        assert!(report["result"]["name"].is_null() && !folder.path().join("c.npz").exists());
        check_refused(output, cause);
    }
}

#[test]
fn x_may_be_a_named_tensor_and_is_scaled_as_a_is() {
    let folder = tempfile::tempdir().unwrap();
    let tensors: [(_, _, &[usize], _); 3] = [
        ("q.weight", "I8", &[2, 2], vec![2, 0, 0, 2]),
        ("q.weight_scale", "F32", &[1], bytes_of(&[0.5])),
        ("other.weight", "F32", &[2, 2], bytes_of(&[9.0; 4])),
    ];
    write_checkpoint(&folder.path().join("m.safetensors"), &tensors);
    let both = "m.safetensors --tensor q.weight --x m.safetensors --x-tensor q.weight";
    let (report, values) = product(&folder, both);
    assert_eq!((&report["b"]["scales"], values), (&"q.weight_scale".into(), vec![1.0; 2]));
    let unscaled = format!("{both} --unscaled");
    assert_eq!(product(&folder, &unscaled).1, [4.0; 2]);
    assert_eq!(multiply(&folder, &unscaled).1, [4.0, 0.0, 0.0, 4.0]);
}

#[test]
fn the_output_may_not_be_a_file_of_xs_folder() {
    let folder = tempfile::tempdir().unwrap();
    let weights = folder.path().join("model/model.safetensors");
    fs::create_dir(folder.path().join("model")).unwrap();
    write_checkpoint(&weights, &[("w", "F32", &[1, 1], bytes_of(&[1.0]))]);
    fs::hard_link(&weights, folder.path().join("c.npz")).unwrap();
    write_diagonal(&folder, "a.mtx", "real", &["1"]);
    check_refused(sparse(&folder, "multiply a.mtx --x model --out c.npz"), "replace the input");
}

#[test]
fn integers_are_refused_only_if_they_would_be_rounded() {
    let folder = tempfile::tempdir().unwrap();
    write_diagonal(&folder, "a.mtx", "integer", &["134217728", "1"]);
    write_diagonal(&folder, "b.mtx", "integer", &["1", "134217728"]);
    assert_eq!(product(&folder, "a.mtx --x b.mtx").1, [134_217_728.0; 2]);
    write_diagonal(&folder, "a.mtx", "integer", &["9007199254740993"]);
    write_diagonal(&folder, "b.mtx", "complex", &["3 4"]);
    for line in ["multiply a.mtx --x b.mtx", "multiply a.mtx --x b.mtx --sparse"] {
        check_refused(sparse(&folder, line), "9007199254740993");
    }
}

#[test]
fn a_threshold_may_be_any_number_and_is_not_rounded_down() {
    let folder = tempfile::tempdir().unwrap();
    write_diagonal(&folder, "a.mtx", "real", &["-1", "0", "1"]);
    write_diagonal(&folder, "b.mtx", "real", &["1"; 3]);
    for (threshold, count) in [("-inf", 3), ("-1e-3", 2), ("-.5", 2), ("1e-50", 1)] {
        let line = format!("a.mtx --x b.mtx --dtype f32 --threshold {threshold}");
        assert_eq!(product(&folder, &line).0["result"]["nnz"], count, "{threshold}");
    }
}
