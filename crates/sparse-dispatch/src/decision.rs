//! What the planner chose, and why.

use sparse_format::Format;

/// A format, a kernel and the reason for them. The planner's choices may change between versions.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Decision {
    pub(crate) format: Format,
    pub(crate) kernel: String,
    pub(crate) reason: String,
}

impl Decision {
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
}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}): {}", self.format, self.kernel, self.reason)
    }
}
