//! The `sparse` command.

#![forbid(unsafe_code)]

mod device;
mod doctor;
mod multiply;
mod progress;
mod prune;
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
    /// Prune a checkpoint's weights to 2:4 or to blocks
    Prune(prune::Arguments),
    /// List this machine's devices, and check every kernel on them
    Doctor,
}

fn main() -> ExitCode {
    let out = &mut io::stdout();
    let result = match Command::parse() {
        Command::Multiply(arguments) => multiply::run(&arguments, out),
        Command::Prune(arguments) => prune::run(&arguments, out),
        Command::Doctor => doctor::run(out),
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
