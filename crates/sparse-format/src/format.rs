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
    /// Block sparse rows, with square blocks of this size.
    Bsr(usize),
    /// At most two entries in each aligned group of four columns.
    TwoFour,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Csr => f.pad("csr"),
            Self::Sell => f.pad("sell"),
            Self::Bsr(block) => f.pad(&format!("bsr:{block}")),
            Self::TwoFour => f.pad("2:4"),
        }
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        let lower = name.to_ascii_lowercase();
        let block = lower.strip_prefix("bsr:").and_then(|block| block.parse().ok());
        let mut formats = [Self::Csr, Self::Sell, Self::TwoFour].into_iter();
        (formats.find(|format| format.to_string() == lower))
            .or(block.filter(|&block| block > 0).map(Self::Bsr))
            .ok_or_else(|| FormatError::unknown("format", name, &["csr", "sell", "bsr:B", "2:4"]))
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
