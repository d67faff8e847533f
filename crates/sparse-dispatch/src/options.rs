//! What the caller can tell the planner.

use sparse_format::Format;

/// How a plan will be used, and any choices the caller makes for it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct PlanOptions {
    pub(crate) runs: Option<usize>,
    pub(crate) width: usize,
    pub(crate) transpose: bool,
    pub(crate) format: Option<Format>,
    pub(crate) kernel: Option<String>,
}

impl PlanOptions {
    /// Plans for vectors, and for enough runs to repay any conversion.
    pub fn new() -> Self {
        Self { runs: None, width: 1, transpose: false, format: None, kernel: None }
    }

    /// How many products the plan will run. A few do not repay a conversion.
    pub fn expected_runs(self, runs: usize) -> Self {
        Self { runs: Some(runs), ..self }
    }

    /// How many columns X will usually have. The plan still takes any width.
    pub fn expected_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// Whether to multiply by the transpose of the matrix.
    pub fn transpose(self, transpose: bool) -> Self {
        Self { transpose, ..self }
    }

    /// Uses this format for every product, or fails.
    pub fn format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Uses the kernel of this name, or the best of those whose names contain it, or fails.
    ///
    /// [`Target::kernels`](crate::Target::kernels) lists the names. They may change between versions.
    pub fn kernel(self, name: impl Into<String>) -> Self {
        Self { kernel: Some(name.into()), ..self }
    }

    /// How many columns of X the plan will multiply in all, if that is known.
    pub(crate) fn columns(&self) -> Option<usize> {
        self.runs.map(|runs| runs.saturating_mul(self.width))
    }
}

impl Default for PlanOptions {
    fn default() -> Self {
        Self::new()
    }
}
