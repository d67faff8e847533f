//! The commands that write files, and the command line's form, in one binary so that it links once.

mod convert;
mod outputs;
mod precision;
mod prune;
mod reported;
mod sparse_product;
mod surface;

use std::path::Path;
use std::process::{Command, Output};

use tempfile::TempDir;

const SPARSE: &str = env!("CARGO_BIN_EXE_sparse");

fn sparse(folder: &TempDir, arguments: &str) -> Output {
    Command::new(SPARSE).current_dir(folder).args(arguments.split(' ')).output().unwrap()
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""));
    String::from_utf8(output.stdout).unwrap()
}

/// Checks for exit code 1 and one line that holds `cause`.
#[track_caller]
fn check_refused(output: Output, cause: &str) {
    let message = String::from_utf8(output.stderr).unwrap();
    assert_eq!((output.status.code(), message.lines().count()), (Some(1), 1), "{message}");
    assert!(message.starts_with("error: ") && message.contains(cause), "{message}");
}

/// Runs a shell's command line, in which `sparse` is the command.
#[cfg(target_os = "linux")]
fn shell(folder: &TempDir, line: &str) -> Output {
    let script = format!("sparse() {{ \"$0\" \"$@\"; }}; {line}");
    Command::new("sh").args(["-c", &script, SPARSE]).current_dir(folder).output().unwrap()
}

/// Writes tensors, each given by its name, type, shape and bytes.
fn write_checkpoint(path: &Path, tensors: &[(&str, &str, &[usize], Vec<u8>)]) {
    let (mut header, mut data) = (serde_json::json!({}), Vec::<u8>::new());
    for (name, dtype, shape, bytes) in tensors {
        let offsets = [data.len(), data.len() + bytes.len()];
        header[name] = serde_json::json!({"dtype": dtype, "shape": shape, "data_offsets": offsets});
        data.extend(bytes);
    }
    let header = header.to_string();
    let bytes = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat();
    std::fs::write(path, bytes).unwrap();
}

fn bytes_of(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}

/// Multiplies with `--check`, and gives the report and Y.
#[track_caller]
fn multiply(folder: &TempDir, arguments: &str) -> (serde_json::Value, Vec<f64>) {
    let report =
        stdout(sparse(folder, &format!("multiply {arguments} --check --json --out y.npy")));
    let y = sparse_io::read_npy(folder.path().join("y.npy")).unwrap();
    (serde_json::from_str(&report).unwrap(), y.into_values())
}
