//! What the reports of `multiply` and `inspect` share.

use std::fmt::{self, Display, Formatter};
use std::io::Write;

use serde::Serialize;
use sparse_dispatch::{Decision, Dtype, Element, Format, Matrix, Plan, Timing};
use sparse_io::Source;
use sparse_io::command::{is_unprintable, printable};

use crate::device::Device;
use crate::units::{count, duration, grouped};

/// The matrix, the device and the planner's choice.
#[derive(Serialize)]
pub struct Summary {
    matrix: String,
    pub rows: usize,
    pub cols: usize,
    pub nnz: usize,
    pub dtype: Dtype,
    /// The tensor of quantisation scales that was applied.
    scales: Option<String>,
    pub width: usize,
    device: &'static str,
    pub device_description: String,
    pub format: Format,
    pub kernel: String,
    pub reason: String,
    /// All that the plan holds, if it could be made.
    pub plan_bytes: Option<u64>,
    /// What `--tune` measured, the winner first.
    timings: Vec<Measured>,
}

#[derive(Serialize)]
struct Measured {
    format: Format,
    kernel: &'static str,
    run_seconds: f64,
}

/// What a report says of a plan, which need not outlive it.
pub struct Chosen {
    pub decision: Decision,
    bytes: Option<u64>,
    timings: Vec<Measured>,
}

impl Chosen {
    pub fn of<T: Element, D: Device>(plan: &Plan<T, D>, decision: &Decision) -> Self {
        let measured = |timing: &Timing| Measured {
            format: timing.format(),
            kernel: timing.kernel().name(),
            run_seconds: timing.seconds(),
        };
        let timings = plan.timings().iter().map(measured).collect();
        Self { decision: decision.clone(), bytes: Some(plan.bytes() as u64), timings }
    }

    pub fn without_plan(decision: Decision) -> Self {
        Self { decision, bytes: None, timings: Vec::new() }
    }
}

impl Summary {
    pub fn new<T: Element>(
        source: &Source,
        a: &Matrix<T>,
        scales: Option<String>,
        width: usize,
        device: &impl Device,
        Chosen { decision, bytes, timings }: Chosen,
    ) -> Self {
        Self {
            matrix: source.to_string(),
            rows: a.shape().rows(),
            cols: a.shape().cols(),
            nnz: a.nnz(),
            dtype: T::DTYPE,
            scales,
            width,
            device: device.target().name(),
            device_description: device.description(),
            format: decision.format(),
            kernel: decision.kernel().to_owned(),
            reason: decision.reason().to_owned(),
            plan_bytes: bytes,
            timings,
        }
    }

    /// A table of what `--tune` measured, if it measured anything.
    pub fn write_timings(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(longest) = self.timings.iter().map(|row| row.kernel.len()).max() else { return Ok(()) };
        writeln!(f, "\nMeasured, for each run:")?;
        self.timings.iter().try_for_each(|Measured { format, kernel, run_seconds }| {
            writeln!(f, "  {format:<7} {kernel:<longest$} {:>11}", duration(*run_seconds))
        })
    }

    /// Such as "A.mtx: 2 x 3, 3 entries, f64".
    pub fn matrix(&self) -> String {
        let (rows, cols) = (grouped(self.rows), grouped(self.cols));
        let entries = count(self.nnz, "entry", "entries");
        let scaled =
            self.scales.as_ref().map_or(String::new(), |name| format!(", scaled by {name}"));
        printable(format!("{}: {rows} x {cols}, {entries}, {}{scaled}", self.matrix, self.dtype))
    }
}

pub fn print(
    report: &(impl Serialize + Display),
    json: bool,
    out: &mut dyn Write,
) -> anyhow::Result<()> {
    match json {
        true => {
            // JSON escapes only the first 32 control characters, and the rest are within strings.
            let escape = |character| match is_unprintable(character) {
                true => format!("\\u{:04x}", u32::from(character)),
                false => String::from(character),
            };
            writeln!(
                out,
                "{}",
                String::from_iter(serde_json::to_string(report)?.chars().map(escape))
            )?
        }
        false => write!(out, "{report}")?,
    }
    Ok(())
}
