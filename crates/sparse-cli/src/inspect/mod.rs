//! `sparse inspect`: what the planner sees in a matrix, and what it would choose.

mod numbers;
mod report;
mod spy;

use std::io::Write;
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::Result;
use sparse_dispatch::{
    CsrPattern, Element, Error, Format, Plan, PlanOptions, Stats, baseline, candidates, select,
};
use sparse_io::Source;
use sparse_io::command::{self, check_room};

use self::numbers::Numbers;
use self::report::{Bucket, Report, Row};
use crate::device::{Device, with_device, with_element};
use crate::output::check_not_input;
use crate::precision::{self, Precision, with_precision};
use crate::progress;
use crate::subject::Subject;
use crate::summary::{self, Chosen, Summary};

const EXAMPLES: &str = "\
Examples:
  sparse inspect A.mtx.gz --spy A.png
  sparse inspect graph.npz --width 32 --dtype f32
  sparse inspect MODEL --tensor model.layers.0.mlp.up_proj.weight --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    #[command(flatten)]
    pub subject: Subject,
    /// Predict for an X of this many columns
    #[arg(long, value_name = "N", default_value = "1")]
    width: NonZeroUsize,
    /// Predict for this many products [default: enough to repay any conversion]
    #[arg(long, value_name = "R")]
    repeat: Option<NonZeroUsize>,
    /// Time the few best candidates on the device
    #[arg(long)]
    tune: bool,
    /// Draw where the entries are
    #[arg(long, value_name = "OUT.png", value_parser = crate::output::named("png"))]
    pub spy: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(arguments: &Arguments, out: &mut dyn Write) -> Result<()> {
    let (subject, source) = (&arguments.subject, &arguments.subject.source()?);
    if let Some(path) = &arguments.spy {
        check_not_input(path, command::files(source))?;
    }
    let report = with_device!(subject, device => {
        with_precision(subject.dtype, source, None, |precision| {
            with_element!(precision.dtype, inspect(device, source, precision, arguments))
        })?
    });
    summary::print(&report, arguments.json, out)
}

fn inspect<T: Element, D: Device>(
    device: &D,
    source: &Source,
    precision: Precision,
    arguments: &Arguments,
) -> Result<Report> {
    check_room(source, |_| 0)?;
    let loaded = progress::during("reading", || precision::load::<T>(source, precision))?;
    let a = loaded.matrix;
    let (stats, csr) = (Stats::of(&a), a.to_csr()?);
    let mut options = PlanOptions::new().expected_width(arguments.width.get());
    if let Some(runs) = arguments.repeat {
        options = options.expected_runs(runs.get());
    }
    let target = device.target();
    options = options.tune(arguments.tune);
    // A matrix can be described even where its plan would not fit.
    let chosen = match progress::during("planning", || Plan::new(device, &a, options.clone())) {
        Err(Error::OutOfMemory { .. }) if !arguments.tune => Chosen::without_plan(select(&stats, &target, &options)?),
        made => made.map(|plan| Chosen::of(&plan, plan.decision()))?,
    };
    if let Some(path) = &arguments.spy {
        spy::write(path, csr.pattern())?;
    }
    let baseline_format = baseline::recommend(csr.pattern());
    Ok(Report {
        summary: Summary::new(source, &a, loaded.scales, arguments.width.get(), device, chosen),
        numbers: Numbers::of(&csr),
        shortest_row: stats.shortest_row(),
        longest_row: stats.longest_row(),
        mean_row: stats.mean_row(),
        row_deviation: stats.row_deviation(),
        variation: stats.variation(),
        skew: stats.skew(),
        is_two_four: stats.is_two_four(),
        block_size: if let Format::Bsr(size) = baseline_format { Some(size) } else { None },
        baseline_format,
        histogram: histogram(csr.pattern()),
        repeat: arguments.repeat.map(usize::from),
        candidates: candidates(&stats, &target, &options)?.iter().map(Row::from).collect(),
    })
}

/// Rows of length 0, 1, 2 to 3, 4 to 7 and so on, from the shortest to the longest.
fn histogram(pattern: &CsrPattern) -> Vec<Bucket> {
    let mut counts = [0; 33];
    for length in pattern.row_lengths().filter(|&length| length > 0) {
        counts[length.ilog2() as usize + 1] += 1;
    }
    counts[0] = pattern.shape().rows() - counts.iter().sum::<usize>();
    let first = counts.iter().position(|&rows| rows > 0).unwrap_or(0);
    let end = counts.iter().rposition(|&rows| rows > 0).map_or(0, |last| last + 1);
    let bucket =
        |bits: usize| Bucket { from: (1 << bits) / 2, to: (1 << bits) - 1, rows: counts[bits] };
    (first..end).map(bucket).collect()
}
