//! Times our products beside other libraries'. Run it with `cargo xtask bench`.

mod jobs;
mod peers;
mod race;
mod report;
mod tables;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Parser;
use sparse_benches::inputs::select;
use sparse_benches::layers::Latest;
use sparse_benches::machine::Machine;

use crate::jobs::Case;
use crate::peers::aocl::Aocl;
use crate::peers::mkl::Mkl;
use crate::peers::onednn::OneDnn;
use crate::peers::openblas::OpenBlas;
use crate::report::Report;

#[derive(Parser)]
struct Arguments {
    /// Run only the cases whose names contain one of these
    filters: Vec<String>,
    /// A folder of matrix files to add to the generated ones
    #[arg(long, value_name = "DIR")]
    matrices: Option<PathBuf>,
    /// The AOCL-Sparse library
    #[arg(long, value_name = "FILE")]
    aocl: PathBuf,
    /// The oneMKL run-time library
    #[arg(long, value_name = "FILE")]
    mkl: PathBuf,
    /// The oneDNN library, built for OpenMP
    #[arg(long, value_name = "FILE")]
    onednn: PathBuf,
    /// The OpenBLAS library of the scipy-openblas32 wheel
    #[arg(long, value_name = "FILE")]
    openblas: PathBuf,
    /// Where to write every measurement
    #[arg(long, value_name = "FILE")]
    json: PathBuf,
    /// Where to write the tables, as Markdown
    #[arg(long, value_name = "FILE")]
    tables: Option<PathBuf>,
    /// Where to draw the chart, as SVG; it may be given several times
    #[arg(long, value_name = "FILE")]
    chart: Vec<PathBuf>,
    /// How many times each contender is timed on each case
    #[arg(long, default_value_t = 9, value_parser = clap::value_parser!(u16).range(1..))]
    rounds: u16,
    /// How many times to go through all the cases
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,
}

/// What every job needs.
struct Bench {
    machine: Machine,
    rounds: u16,
    aocl: Aocl,
    mkl: Mkl,
    onednn: OneDnn,
    openblas: OpenBlas,
    latest_layer: Latest,
}

fn main() -> Result<()> {
    let Arguments {
        filters,
        matrices,
        aocl,
        mkl,
        onednn,
        openblas,
        json,
        tables,
        chart,
        rounds,
        runs,
    } = Arguments::parse();
    for path in [&json].into_iter().chain(&tables).chain(&chart) {
        let has_folder = std::path::absolute(path)?.parent().is_some_and(Path::is_dir);
        ensure!(has_folder && !path.is_dir(), "{} cannot name a file", path.display());
    }
    let machine = Machine::detect();
    let bench = Bench {
        onednn: OneDnn::load(&onednn, machine.threads)?,
        aocl: Aocl::load(&aocl)?,
        // After those two, because it lets every later library see its OpenMP.
        mkl: Mkl::load(&mkl)?,
        openblas: OpenBlas::load(&openblas)?,
        machine,
        rounds,
        latest_layer: Latest::default(),
    };
    let mut cases = jobs::all(&bench.machine, matrices.as_deref())?;
    select(&mut cases, &filters, Case::full_name)?;

    let libraries = peers::versions(&bench)?;
    println!("{}\n{}", bench.machine, libraries.join("\n"));
    let mut outcomes: Vec<_> = cases.iter().map(|_| Vec::new()).collect();
    for run in 1..=runs {
        report::print_heading(&if runs > 1 { format!("run {run}") } else { "case".into() });
        for (case, outcomes) in cases.iter().zip(&mut outcomes) {
            let outcome = (case.measure)(&bench).with_context(|| case.full_name())?;
            outcome.iter().for_each(|outcome| report::print_line(&case.full_name(), outcome));
            outcomes.extend(outcome);
        }
    }
    let report = Report::new(&bench, libraries, runs, cases.into_iter().zip(outcomes))?;
    report.print_summary();
    write(&json, &serde_json::to_string_pretty(&report)?)?;
    tables.iter().try_for_each(|path| write(path, &tables::markdown(&report)))?;
    chart.iter().try_for_each(|path| write(path, &report.chart()))
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))?;
    println!("Wrote {}", path.display());
    Ok(())
}
