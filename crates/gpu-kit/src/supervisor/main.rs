//! The kit's `run`: checks and times every kernel on this machine's card. See `docs/gpu.md`.

#![forbid(unsafe_code)]

mod journal;
mod process;
mod report;
mod steps;
mod table;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::journal::Journal;
use crate::report::Report;

/// Checks and times every CUDA kernel on this machine's first card.
#[derive(Parser)]
#[command(name = "run")]
struct Arguments {
    /// Where to write report.json and log.txt
    report_dir: PathBuf,
    /// Take only the families, kernels or cases whose names contain this
    #[arg(default_value = "")]
    filter: String,
    /// The time limit for the whole run
    #[arg(long, default_value_t = 450, value_parser = clap::value_parser!(u32).range(1..))]
    seconds: u32,
    /// How many times each contender is timed on each case
    #[arg(long, default_value_t = 7, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// Leave out the probes, the conformance suite and compute-sanitizer
    #[arg(long)]
    only_timing: bool,
    /// Run on the emulator, at tiny sizes, with the stand-ins for NVIDIA's tools in this folder
    #[arg(long, value_name = "DIR", hide = true)]
    rehearse: Option<PathBuf>,
}

fn main() -> Result<ExitCode> {
    let arguments = Arguments::parse();
    let report = Report::new(&arguments.filter, arguments.rehearse.is_some());
    let journal = Journal::create(&arguments.report_dir, report)?;
    let error = steps::run_all(&arguments, &journal).err();
    journal.update(|report| report.finish(error));
    let report = journal.close()?;
    println!("\n{}", table::summary(&report));
    println!("The report and the log are in {}", arguments.report_dir.display());
    Ok(if report.passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
