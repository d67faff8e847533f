//! What `sparse inspect` prints.

use std::fmt;

use sparse_dispatch::{Candidate, Format};

use super::numbers::Numbers;
use crate::summary::Summary;
use crate::units::{count, duration, grouped, size};

const LONGEST_BAR: usize = 40;

/// The fields of `--json`.
#[derive(serde::Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(flatten)]
    pub numbers: Numbers,
    pub shortest_row: usize,
    pub longest_row: usize,
    pub mean_row: f64,
    pub row_deviation: f64,
    pub variation: f64,
    pub skew: f64,
    pub is_two_four: bool,
    pub block_size: Option<usize>,
    pub baseline_format: Format,
    pub histogram: Vec<Bucket>,
    pub repeat: Option<usize>,
    pub candidates: Vec<Row>,
}

/// The rows whose lengths run from `from` to `to`, both included.
#[derive(serde::Serialize)]
pub struct Bucket {
    pub from: usize,
    pub to: usize,
    pub rows: usize,
}

#[derive(serde::Serialize)]
pub struct Row {
    format: Format,
    kernel: &'static str,
    bytes: u64,
    predicted_plan_seconds: f64,
    predicted_run_seconds: f64,
}

impl From<&Candidate> for Row {
    fn from(candidate: &Candidate) -> Self {
        Self {
            format: candidate.format(),
            kernel: candidate.kernel().name(),
            bytes: candidate.bytes() as u64,
            predicted_plan_seconds: candidate.plan_seconds(),
            predicted_run_seconds: candidate.run_seconds(),
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { shortest_row, longest_row, mean_row, row_deviation, variation, skew, .. } = self;
        let summary = &self.summary;
        writeln!(f, "matrix    {}", summary.matrix())?;
        let positions = (summary.rows as f64 * summary.cols as f64).max(1.0);
        let percent = 100.0 * summary.nnz as f64 / positions;
        let digits = if percent > 0.0 { (1.0 - percent.log10().floor()).max(1.0) } else { 1.0 };
        writeln!(f, "density   {percent:.*}%", digits as usize)?;
        writeln!(
            f,
            "rows      {} to {} entries; mean {mean_row:.2}, deviation {row_deviation:.2}, \
             variation {variation:.3}, skew {skew:.2}",
            grouped(*shortest_row),
            grouped(*longest_row),
        )?;
        write!(f, "{}", self.numbers)?;
        let blocks = self.block_size.map_or("none".to_owned(), |size| format!("{size} x {size}"));
        writeln!(f, "blocks    {blocks}")?;
        writeln!(f, "2:4       {}", if self.is_two_four { "yes" } else { "no" })?;
        writeln!(f, "baseline  the fixed rules would pick {}", self.baseline_format)?;
        self.write_histogram(f)?;
        self.write_candidates(f)?;
        summary.write_timings(f)?;
        writeln!(
            f,
            "\nThe planner chooses {} ({}), because {}.",
            summary.format, summary.kernel, summary.reason
        )?;
        match summary.plan_bytes {
            Some(bytes) => writeln!(f, "That plan holds {}, with its working memory.", size(bytes)),
            None => writeln!(f, "That plan does not fit in memory."),
        }
    }
}

impl Report {
    fn write_histogram(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "\n{:>23} {:>13}", "row length", "rows")?;
        let most = self.histogram.iter().map(|bucket| bucket.rows).max().unwrap_or(1);
        for &Bucket { from, to, rows } in &self.histogram {
            let lengths = if from == to {
                grouped(from)
            } else {
                format!("{} to {}", grouped(from), grouped(to))
            };
            let bar = "#".repeat((rows * LONGEST_BAR).div_ceil(most));
            writeln!(f, "{}", format!("{lengths:>23} {:>13}  {bar}", grouped(rows)).trim_end())?;
        }
        Ok(())
    }

    fn write_candidates(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = &self.summary;
        let runs = self.repeat.map_or("many runs".to_owned(), |runs| count(runs, "run", "runs"));
        let columns = count(summary.width, "column", "columns");
        writeln!(f, "\nPredicted for {runs} of {columns} on {}:", summary.device_description)?;
        let longest = self.candidates.iter().map(|row| row.kernel.len()).max().unwrap_or(0);
        let mut line = |[format, kernel, size, plan, run]: [&str; 5]| {
            writeln!(f, "  {format:<7} {kernel:<longest$} {size:>11} {plan:>11} {run:>11}")
        };
        line(["format", "kernel", "layout", "to plan", "each run"])?;
        self.candidates.iter().try_for_each(|row| {
            let [plan, run] = [row.predicted_plan_seconds, row.predicted_run_seconds].map(duration);
            line([&row.format.to_string(), row.kernel, &size(row.bytes), &plan, &run])
        })
    }
}
