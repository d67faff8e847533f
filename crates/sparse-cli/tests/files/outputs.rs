//! An output never costs the user a file, and a name never steers the terminal.

#![cfg(target_os = "linux")]

use std::fs;

use sparse_dispatch::{DenseLayout, DenseRef};
use tempfile::TempDir;

use crate::{bytes_of, check_refused, shell, sparse, stdout, write_checkpoint};

/// A folder holding `a.npy`, `x.npy` and `m.safetensors`.
fn folder() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    let a = DenseRef::new(&[1.0, 2.0, 3.0, 4.0], DenseLayout::row_major(2, 2)).unwrap();
    sparse_io::write_npy_matrix(folder.path().join("a.npy"), &a).unwrap();
    sparse_io::write_npy_vector(folder.path().join("x.npy"), &[1.0, 10.0]).unwrap();
    let weights = ["a", "b"].map(|name| (name, "F32", &[3, 4][..], bytes_of(&[1.0; 12])));
    write_checkpoint(&folder.path().join("m.safetensors"), &weights);
    folder
}

#[test]
fn an_input_is_never_replaced_by_a_result() {
    let folder = folder();
    let inputs =
        || ["a.npy", "x.npy", "m.safetensors"].map(|it| fs::read(folder.path().join(it)).unwrap());
    let before = inputs();
    for line in [
        "sparse multiply a.npy --out a.npy",
        "sparse multiply a.npy --x x.npy --out ./x.npy",
        "ln -s a.npy y.npy; sparse multiply a.npy --out y.npy",
        "ln a.npy a.png; sparse inspect a.npy --spy a.png",
        "ln -s m.safetensors m; sparse multiply . --tensor a --out m",
        "ln -s a.npy a.npz; sparse convert a.npy a.npz",
        "sparse multiply a.npy --out /dev/stdout >> a.npy",
    ] {
        check_refused(shell(&folder, line), "would replace the input");
        assert!(inputs() == before, "{line}");
    }
}

#[test]
fn standard_output_gets_the_file_alone_and_keeps_what_it_had() {
    let folder = folder();
    let read = |name| fs::read(folder.path().join(name)).unwrap();
    for command in [
        "multiply a.npy --x x.npy --out",
        "inspect a.npy --spy",
        "prune m.safetensors --pattern 2:4 --compressed --out",
    ] {
        stdout(sparse(&folder, &format!("{command} file")));
        let run = format!("sparse {command} /dev/stdout");
        for line in [
            format!("echo old > log; {run} >> log; echo new >> log"),
            format!("(echo old; {run}; echo new) > log"),
            format!("(echo old; {run}; echo new) | cat > log"),
        ] {
            let report = shell(&folder, &line).stderr;
            assert!(!report.is_empty() && !report.starts_with(b"error"), "{line}");
            assert!(read("log") == [&b"old\n"[..], &read("file"), b"new\n"].concat(), "{line}");
        }
    }
}

#[test]
fn x_may_be_a_pipe() {
    let folder = folder();
    stdout(shell(&folder, "cat x.npy | sparse multiply a.npy --x /dev/stdin --check --out y.npy"));
    let y = sparse_io::read_npy::<f64>(folder.path().join("y.npy")).unwrap();
    assert_eq!(y.values(), [21.0, 43.0]);
}

#[test]
fn a_name_that_promises_another_kind_of_file_is_refused() {
    let folder = folder();
    let spies =
        ["svg", "JPG", "pdf", "webp", "eps"].map(|it| format!("inspect a.npy --spy a.{it}"));
    let results =
        ["txt", "json", "mat", "xlsx", "npy.gz"].map(|it| format!("multiply a.npy --out y.{it}"));
    let models = ["pt", "gguf"].map(|it| format!("prune m.safetensors --pattern 2:4 --out p.{it}"));
    for arguments in spies.iter().chain(&results).chain(&models) {
        let output = sparse(&folder, arguments);
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("this writes a ."));
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 3);
}

#[test]
fn control_characters_in_names_are_shown_as_escapes() {
    const NAME: &str = "é\u{7}\r\u{9b}\u{202e}\u{1b}[2J";
    let folder = tempfile::tempdir().unwrap();
    let (weight, scale) = (format!("{NAME}.weight"), format!("{NAME}.weight_scale"));
    let tensors =
        [(&*weight, "I8", &[1, 4][..], vec![1; 4]), (&scale, "F32", &[], bytes_of(&[2.0]))];
    write_checkpoint(&folder.path().join(format!("{NAME}.safetensors")), &tensors);
    write_checkpoint(&folder.path().join("bad.safetensors"), &[(NAME, NAME, &[], Vec::new())]);
    for arguments in [
        "multiply N.safetensors --tensor N.weight",
        "multiply N.safetensors --json",
        "multiply N.safetensors --tensor N",
        "multiply N.safetensors --out N.svg",
        "multiply N.mtx",
        "multiply bad.safetensors",
        "multiply N.mtx N.mtx",
        "multiply --N.mtx",
        "inspect N.safetensors",
        "convert N.safetensors N.npz",
        "prune N.safetensors --pattern 2:4 --out N.safetensors",
    ] {
        let output = sparse(&folder, &arguments.replace('N', NAME));
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let is_raw = |character| character != '\n' && NAME[2..NAME.len() - 3].contains(character);
        assert!(text.contains('é') && !text.contains(is_raw), "{arguments}: {text:?}");
    }
    let report = stdout(sparse(&folder, &format!("multiply {NAME}.safetensors --json")));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&report).unwrap()["scales"], scale);
}
