//! The `sparse` command.

#![forbid(unsafe_code)]

mod device;
mod doctor;
mod inspect;
mod multiply;
mod progress;
mod prune;
mod subject;
mod units;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;

/// Multiplies sparse matrices with the format and kernel that suit them, and says why.
#[derive(Parser)]
#[command(name = "sparse", version)]
enum Command {
    /// Multiply a matrix by a vector or a dense matrix
    Multiply(Box<multiply::Arguments>),
    /// Describe a matrix, and say which format and kernel suit it
    Inspect(inspect::Arguments),
    /// Prune a checkpoint's weights to 2:4 or to blocks
    Prune(prune::Arguments),
    /// List this machine's devices, and check every kernel on them
    Doctor(doctor::Arguments),
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Multiply(arguments) => multiply::run(&arguments, out),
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
