//! What the reports of `multiply` and `inspect` share.

use std::fmt::Display;
use std::io::Write;

use serde::Serialize;
use sparse_dispatch::{Decision, Dtype, Element, Format, Matrix};
use sparse_io::Source;
use sparse_io::command::{is_unprintable, printable};

use crate::device::Device;
use crate::units::{count, grouped};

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
}

impl Summary {
    pub fn new<T: Element>(
        source: &Source,
        a: &Matrix<T>,
        scales: Option<String>,
        width: usize,
        device: &impl Device,
        decision: &Decision,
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
        }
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
