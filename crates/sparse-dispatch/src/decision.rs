//! What the planner chose, and why.

use sparse_format::Format;

use crate::select::Operand;
use crate::{Kernel, Stats, Target};

/// Rises whenever a kernel's name comes to mean something else, or old choices turn poor.
const VERSION: u32 = 1;

/// A format, a kernel and the reason for them. The planner's choices may change between versions.
///
/// It can be saved with serde, and [given back](crate::PlanOptions::decision) to skip the search.
/// Every later version of this crate will read it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Decision {
    #[serde(default)]
    version: u32,
    format: Format,
    kernel: String,
    reason: String,
    #[serde(default)]
    made_for: String,
}

impl Decision {
    pub(crate) fn new(format: Format, kernel: Kernel, reason: String, made_for: String) -> Self {
        Self { version: VERSION, format, kernel: kernel.name().to_owned(), reason, made_for }
    }

    /// The format that the matrix is converted to.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// Why, in a sentence for people to read.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// Puts what happened first in front of the reason.
    pub(crate) fn explain(&mut self, note: Option<&str>) {
        if let Some(note) = note {
            self.reason = format!("{note}; {}", self.reason);
        }
    }

    /// A copy without the note that ends with `end`, if it has one.
    pub(crate) fn without_note(&self, end: &str) -> Self {
        let reason =
            self.reason.rsplit_once(&format!("{end}; ")).map_or(&*self.reason, |(_, rest)| rest);
        Self { reason: reason.to_owned(), ..self.clone() }
    }

    /// Why it does not hold for the problem that `made_for` describes, if it does not.
    pub(crate) fn staleness(&self, made_for: &str) -> Option<String> {
        if self.version != VERSION {
            return Some(format!("it has version {}, not {VERSION}", self.version));
        }
        (self.made_for != made_for).then(|| format!("it was made for {}", self.made_for))
    }
}

/// As much of a problem as has to be the same for a saved decision to hold.
pub(crate) fn made_for(stats: &Stats, target: &Target, operand: Operand) -> String {
    let device = match target {
        Target::Cuda(device) => device.name(),
        _ => target.name(),
    };
    let (shape, format, nnz, dtype) = (stats.shape(), stats.format(), stats.nnz(), stats.dtype());
    let (longest, x) = (stats.longest_row(), operand.rounded());
    format!(
        "{shape} {format} with {nnz} entries of {dtype} and up to {longest} a row, {x}, on {device}"
    )
}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}): {}", self.format, self.kernel, self.reason)
    }
}
