//! The names of the storage formats.

use std::fmt;
use std::str::FromStr;

use crate::FormatError;

/// A way of storing a sparse matrix. It prints and parses as on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(into = "String", try_from = "String")]
#[non_exhaustive]
pub enum Format {
    /// Compressed sparse rows.
    Csr,
    /// Sliced ELL: rows of similar length stored side by side, one to a SIMD lane or GPU thread.
    Sell,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Csr => "csr",
            Self::Sell => "sell",
        })
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        const ALL: &[Format] = &[Format::Csr, Format::Sell];
        let found = ALL.iter().find(|format| format.to_string().eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| FormatError::unknown("format", name, ALL))
    }
}

impl From<Format> for String {
    fn from(format: Format) -> Self {
        format.to_string()
    }
}

impl TryFrom<String> for Format {
    type Error = FormatError;

    fn try_from(name: String) -> Result<Self, FormatError> {
        name.parse()
    }
}
