//! The `sparse` command.

#![forbid(unsafe_code)]

mod convert;
mod device;
mod doctor;
mod inspect;
mod multiply;
mod output;
mod progress;
mod prune;
mod subject;
mod summary;
mod units;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

const EXAMPLES: &str = "\
Examples:
  sparse multiply poisson3d:64 --repeat 1000 --check
  sparse multiply A.npz --x X.npy --out Y.npy
  sparse inspect A.mtx --spy A.png
  sparse convert A.mtx.gz A.npz
  sparse prune model.safetensors --pattern 2:4 --include mlp --out pruned.safetensors
  sparse doctor

`sparse COMMAND --help` has more.";

/// Multiplies sparse matrices with the format and kernel that suit them, and says why.
#[derive(Parser)]
#[command(name = "sparse", version, after_help = EXAMPLES)]
enum Command {
    /// Multiply a matrix by a vector or a dense matrix
    Multiply(Box<multiply::Arguments>),
    /// Describe a matrix, and say which format and kernel suit it
    Inspect(inspect::Arguments),
    /// Rewrite a matrix as .mtx, .mtx.gz or .npz, exactly
    Convert(convert::Arguments),
    /// Prune a checkpoint's weights to 2:4 or to blocks
    Prune(prune::Arguments),
    /// List this machine's devices, and check every kernel on them
    Doctor(doctor::Arguments),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Multiply(arguments) => multiply::run(&arguments, out),
        Command::Convert(arguments) => convert::run(&arguments, out),
        Command::Prune(arguments) => prune::run(&arguments, out),
        Command::Inspect(arguments) => inspect::run(&arguments, out),
        Command::Doctor(arguments) => doctor::run(&arguments, out),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
            if !error.downcast_ref().is_some_and(reader_left) {
                // Our errors hold their whole story, so their sources would only repeat it.
                _ = writeln!(io::stderr(), "error: {error}");
            }
            ExitCode::FAILURE
        }
    }
}
