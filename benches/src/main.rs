//! Times our products beside other libraries'. Run it with `cargo xtask bench`.

mod jobs;
mod machine;
mod peers;
mod race;
mod report;

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::machine::Machine;
use crate::peers::mkl::Mkl;
use crate::peers::openblas::OpenBlas;
use crate::report::Report;

#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain this
    #[arg(default_value = "")]
    filter: String,
    /// A folder of matrix files to add to the generated ones
    #[arg(long, value_name = "DIR")]
    matrices: Option<PathBuf>,
    /// The oneMKL run-time library
    #[arg(long, value_name = "FILE")]
    mkl: PathBuf,
    /// The OpenBLAS library of the scipy-openblas32 wheel
    #[arg(long, value_name = "FILE")]
    openblas: PathBuf,
    /// Where to write every measurement
    #[arg(long, value_name = "FILE")]
    json: PathBuf,
    /// How many times each contender is timed on each case
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
}

/// What every job needs.
struct Bench {
    arguments: Arguments,
    machine: Machine,
    mkl: Mkl,
    openblas: OpenBlas,
}

impl Bench {
    fn wants(&self, group: &str, case: &str) -> bool {
        format!("{group}/{case}").contains(&self.arguments.filter)
    }
}

fn main() -> Result<()> {
    let arguments = Arguments::parse();
    let (mkl, openblas) = (Mkl::load(&arguments.mkl)?, OpenBlas::load(&arguments.openblas)?);
    let bench = Bench { arguments, machine: Machine::detect(), mkl, openblas };
    let mut report =
        Report::start(&bench.machine, vec![bench.mkl.version()?, bench.openblas.version()?]);
    jobs::run_all(&bench, &mut report)?;
    ensure!(!report.is_empty(), "no case's name contains {:?}", bench.arguments.filter);
    report.finish(&bench.arguments.json)
}
