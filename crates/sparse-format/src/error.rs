//! Why a matrix could not be built or converted.

use crate::{Format, MAX_EXTENT, Shape};

/// Why a matrix could not be built or converted. Indices count from zero.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum FormatError {
    #[error("{count} {what} are more than the limit of {MAX_EXTENT}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, count: usize },
    #[error("expected {expected} {what}, but got {found}")]
    #[non_exhaustive]
    WrongLength { what: &'static str, expected: usize, found: usize },
    #[error("row offsets must run from 0 to the {nnz} entries, but run from {first} to {last}")]
    #[non_exhaustive]
    OffsetEnds { first: u32, last: u32, nnz: usize },
    #[error("row {row} starts at offset {start}, after its end at {end}")]
    #[non_exhaustive]
    OffsetsDecrease { row: usize, start: u32, end: u32 },
    #[error("there is an entry at ({row}, {col}), outside the {shape} matrix")]
    #[non_exhaustive]
    EntryOutOfRange { row: usize, col: usize, shape: Shape },
    #[error("the {what} must be at least 1")]
    #[non_exhaustive]
    Zero { what: &'static str },
    #[error("{format} would pad {nnz} entries to {stored}, which take {bytes} bytes; use csr")]
    #[non_exhaustive]
    TooMuchPadding { format: Format, nnz: usize, stored: usize, bytes: usize },
    #[error("could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    #[error("unknown {what} {name:?}; the choices are {choices}")]
    #[non_exhaustive]
    UnknownName { what: &'static str, name: String, choices: String },
}

impl FormatError {
    pub(crate) fn unknown(what: &'static str, name: &str, choices: &[impl ToString]) -> Self {
        let choices: Vec<_> = choices.iter().map(ToString::to_string).collect();
        Self::UnknownName { what, name: name.to_owned(), choices: choices.join(", ") }
    }
}

pub(crate) fn check_length(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), FormatError> {
    if found == expected { Ok(()) } else { Err(FormatError::WrongLength { what, expected, found }) }
}
