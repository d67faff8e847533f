//! The commands that write files, and the command line's form, in one binary so that it links once.

mod convert;
mod prune;
mod surface;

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
