//! The `sparse` command.

#![deny(unsafe_code)]

mod convert;
mod device;
mod doctor;
mod inspect;
mod memory;
mod multiply;
mod output;
mod precision;
mod progress;
mod prune;
mod subject;
mod summary;
mod units;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::Parser;
use clap::error::ContextValue;
use sparse_dispatch::Cpu;
use sparse_io::command::{printable, start_threads};

const EXAMPLES: &str = "\
Examples:
  sparse multiply poisson3d:64 --repeat 1000 --check
  sparse multiply A.npz --x X.npy --out Y.npy
  sparse inspect A.mtx --spy A.png
  sparse convert A.mtx.gz A.npz
  sparse prune MODEL --pattern 2:4 --scores scores.safetensors --out PRUNED
  sparse doctor

`sparse COMMAND --help` has more.";

/// Multiplies sparse matrices with the format and kernel that suit them, and says why.
#[derive(Parser)]
#[command(name = "sparse", version, after_help = EXAMPLES)]
enum Command {
    /// Multiply a matrix by a vector, a dense matrix or a sparse one
    Multiply(Box<multiply::Arguments>),
    /// Describe a matrix, and say which format and kernel suit it
    Inspect(inspect::Arguments),
    /// Rewrite a matrix as .mtx, .mtx.gz or .npz, exactly
    Convert(convert::Arguments),
    /// Prune a model's linear layers to 2:4, to blocks or to single weights
    Prune(prune::Arguments),
    /// List this machine's devices, and check every kernel on them
    Doctor(doctor::Arguments),
}

impl Command {
    fn run(&self) -> anyhow::Result<()> {
        let (subject, output) = match self {
            Self::Multiply(arguments) => (Some(&arguments.subject), arguments.out.as_deref()),
            Self::Inspect(arguments) => (Some(&arguments.subject), arguments.spy.as_deref()),
            Self::Convert(arguments) => (None, Some(&*arguments.output)),
            Self::Prune(arguments) => (None, Some(&*arguments.out)),
            Self::Doctor(_) => (None, None),
        };
        start_threads(subject.map_or_else(|| Cpu::new().threads(), subject::Subject::threads));
        let out = &mut output::report_stream(output);
        match self {
            Self::Multiply(arguments) => multiply::run(arguments, out),
            Self::Inspect(arguments) => inspect::run(arguments, out),
            Self::Convert(arguments) => convert::run(arguments, out),
            Self::Prune(arguments) => prune::run(arguments, out),
            Self::Doctor(arguments) => doctor::run(arguments, out),
        }
    }
}

/// A usage error repeats what was typed, which may be a file's name.
fn exit_with_usage(mut error: clap::Error) -> ! {
    let typed = error.context().filter_map(|(kind, value)| match value {
        ContextValue::String(text) => Some((kind, ContextValue::String(printable(text)))),
        ContextValue::StyledStrs(tips) => Some((
            kind,
            ContextValue::StyledStrs(tips.iter().map(|it| printable(it).into()).collect()),
        )),
        _ => None,
    });
    for (kind, value) in typed.collect::<Vec<_>>() {
        error.insert(kind, value);
    }
    error.exit()
}

fn main() -> ExitCode {
    let command = Command::try_parse().and_then(|command| match &command {
        Command::Multiply(arguments) => arguments.check_usage().map(|()| command),
        _ => Ok(command),
    });
    match command.unwrap_or_else(|usage| exit_with_usage(usage)).run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let reader_left = |error: &io::Error| error.kind() == io::ErrorKind::BrokenPipe;
            if !error.downcast_ref().is_some_and(reader_left) {
                // Our errors hold their whole story, so their sources would only repeat it.
                _ = writeln!(io::stderr(), "error: {}", printable(error));
            }
            ExitCode::FAILURE
        }
    }
}
