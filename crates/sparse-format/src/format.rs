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
    /// Every row padded to the length of the longest.
    Ell,
    /// Sliced ELL: rows of similar length stored side by side, one to a SIMD lane or GPU thread.
    Sell,
    /// ELL for the start of each row, and a list of coordinates for the rest.
    Hyb,
    /// Tiles of equally many entries, whatever the rows, added up by segmented sums.
    Csr5,
    /// Block sparse rows, with square blocks of this size.
    Bsr(usize),
    /// At most two entries in each aligned group of four columns.
    TwoFour,
    /// Every position, zeros included.
    Dense,
    /// A bit for each position, and the entries' values. It suits about 30% to 90% zeros.
    Bitmap,
}

const NAMED: [(Format, &str); 8] = [
    (Format::Csr, "csr"),
    (Format::Ell, "ell"),
    (Format::Sell, "sell"),
    (Format::Hyb, "hyb"),
    (Format::Csr5, "csr5"),
    (Format::TwoFour, "2:4"),
    (Format::Dense, "dense"),
    (Format::Bitmap, "bitmap"),
];

impl Format {
    /// Whether a [`Matrix`](crate::Matrix) holds it in a type of its own, whose stored zeros are
    /// entries. Kernels pack every other format from CSR.
    pub fn is_structured(self) -> bool {
        matches!(self, Self::TwoFour | Self::Bsr(_))
    }

    /// Whether its layouts take new values where they lie. It is not API.
    #[doc(hidden)]
    pub fn takes_new_values(self) -> bool {
        self.is_structured() || self == Self::Bitmap
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, NAMED.iter().find(|(format, _)| format == self)) {
            (Self::Bsr(block), _) => f.pad(&format!("bsr:{block}")),
            (_, named) => f.pad(named.expect("every other format is listed").1),
        }
    }
}

impl FromStr for Format {
    type Err = FormatError;

    fn from_str(name: &str) -> Result<Self, FormatError> {
        let lower = name.to_ascii_lowercase();
        let block = lower.strip_prefix("bsr:").and_then(|block| block.parse().ok());
        let choices = || [&NAMED.map(|(_, name)| name)[..], &["bsr:B"]].concat();
        (NAMED.iter().find(|(_, known)| *known == lower).map(|&(format, _)| format))
            .or(block.filter(|&block| block > 0).map(Self::Bsr))
            .ok_or_else(|| FormatError::unknown("format", name, &choices()))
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
