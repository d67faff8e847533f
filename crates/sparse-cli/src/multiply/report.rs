//! What `sparse multiply` prints.

use std::fmt;

use super::check::Check;
use crate::summary::Summary;
use crate::units::{count, duration, size};

/// The fields of `--json`.
#[derive(serde::Serialize)]
pub struct Report {
    #[serde(flatten)]
    pub summary: Summary,
    pub transpose: bool,
    pub threads: usize,
    pub repeat: usize,
    pub read_seconds: f64,
    pub plan_seconds: f64,
    pub run_seconds: Option<f64>,
    /// What one product must move: the converted matrix, X and Y.
    pub bytes: usize,
    pub check: Option<Check>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let summary = &self.summary;
        writeln!(f, "matrix   {}", summary.matrix())?;
        let a = if self.transpose { "the transpose of A" } else { "A" };
        writeln!(f, "product  {a} times {}", count(summary.width, "column", "columns"))?;
        writeln!(f, "device   {}", summary.device_description)?;
        writeln!(f, "format   {}", summary.format)?;
        writeln!(f, "kernel   {}", summary.kernel)?;
        writeln!(f, "why      {}", summary.reason)?;
        writeln!(f, "read     {}", duration(self.read_seconds))?;
        let held = summary
            .plan_bytes
            .map_or(String::new(), |bytes| format!(", and holds {}", size(bytes)));
        writeln!(f, "plan     {}{held}", duration(self.plan_seconds))?;
        match self.run_seconds {
            Some(seconds) => {
                let runs = count(self.repeat, "run", "runs");
                writeln!(f, "run      {} (median of {runs})", duration(seconds))?;
                let billions_a_second = |amount: f64| amount / seconds.max(1e-9) / 1e9;
                let bandwidth = billions_a_second(self.bytes as f64);
                let rate = billions_a_second(2.0 * summary.nnz as f64 * summary.width as f64);
                writeln!(f, "speed    {bandwidth:.1} GB/s, {rate:.1} GFLOP/s")?;
            }
            None => writeln!(f, "run      not timed, because the device is emulated")?,
        }
        self.check.iter().try_for_each(|check| check.write(f, summary.dtype))?;
        summary.write_timings(f)
    }
}
