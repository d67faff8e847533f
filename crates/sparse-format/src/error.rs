//! Why a matrix could not be built or converted.

use std::ops::Range;

use crate::{Dtype, Format, MAX_EXTENT, Shape};

/// Why a matrix could not be built or converted. Indices count from zero.
///
/// The variants and their numbers are stable. The wording of messages and of text fields is not.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum FormatError {
    #[error("{count} {what} are more than the limit of {MAX_EXTENT}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, count: usize },
    /// `available` is the free memory, if that is what it passes. Counting stops once the result is
    /// known not to fit, so its size may be an estimate.
    #[error(
        "the result would have {}{entries} entries and take {:.1} GB, but {}",
        if *is_estimate { "about " } else { "" },
        *bytes as f64 / 1e9,
        available.map_or(format!("the limit is {MAX_EXTENT} entries"), |free| format!("only {:.1} GB are at hand", free as f64 / 1e9))
    )]
    #[non_exhaustive]
    ResultTooLarge { entries: u64, is_estimate: bool, bytes: u64, available: Option<u64> },
    #[error("expected {expected} {what}, but got {found}")]
    #[non_exhaustive]
    WrongLength { what: &'static str, expected: usize, found: usize },
    #[error("{axis} offsets must run from 0 to the {nnz} entries, but run from {first} to {last}")]
    #[non_exhaustive]
    OffsetEnds { axis: &'static str, first: u32, last: u32, nnz: usize },
    #[error("{axis} {index} starts at offset {start}, after its end at {end}")]
    #[non_exhaustive]
    OffsetsDecrease { axis: &'static str, index: usize, start: u32, end: u32 },
    #[error(
        "offsets must rise from 0 to the {nnz} entries, by at most {MAX_EXTENT} at a time, but the one \
         at position {place} is {value}"
    )]
    #[non_exhaustive]
    LargeOffset { place: usize, value: i128, nnz: usize },
    #[error("a CSR5 tile must be 1 to 64 wide and 1 to 32 deep, not {width} x {depth}")]
    #[non_exhaustive]
    TileSize { width: usize, depth: usize },
    #[error("there is an entry at ({row}, {col}), outside the {shape} matrix")]
    #[non_exhaustive]
    EntryOutOfRange { row: usize, col: usize, shape: Shape },
    #[error("the {what} at position {place} is {value}, but must be from 0 to {MAX_EXTENT}")]
    #[non_exhaustive]
    IndexOutOfRange { what: &'static str, place: usize, value: i128 },
    #[error("rows {} to {} are not a range within the {shape} matrix", rows.start, rows.end)]
    #[non_exhaustive]
    RowRange { rows: Range<usize>, shape: Shape },
    #[error("the {what} must be at least 1")]
    #[non_exhaustive]
    Zero { what: &'static str },
    #[error("{format} would pad {nnz} entries to {stored}, which take {bytes} bytes; use csr")]
    #[non_exhaustive]
    TooMuchPadding { format: Format, nnz: usize, stored: usize, bytes: usize },
    #[error("expected {expected} {what}, but got {found}")]
    #[non_exhaustive]
    WrongShape { what: &'static str, expected: Shape, found: Shape },
    #[error("2:4 needs a multiple of 4 columns, but there are {cols}")]
    #[non_exhaustive]
    PartialGroup { cols: usize },
    #[error(
        "the matrix is not 2:4: row {row} has {count} entries in group {group} (columns {} to {})",
        4 * group,
        4 * group + 3
    )]
    #[non_exhaustive]
    CrowdedGroup { row: usize, group: usize, count: usize },
    #[error("row {row}, group {group} has the mask {mask:#06b}, which must have two bits set")]
    #[non_exhaustive]
    GroupMask { row: usize, group: usize, mask: u32 },
    #[error("row {row}, group {group} has the mask {mask:#06b}, but lies past the {cols} columns")]
    #[non_exhaustive]
    MaskPastEnd { row: usize, group: usize, mask: u32, cols: usize },
    #[error("row {row}, group {group} has the index {index:#x}, which is not two rising positions")]
    #[non_exhaustive]
    GroupIndex { row: usize, group: usize, index: u8 },
    #[error("CUTLASS order needs 16-bit elements and multiples of 32, not {dtype} and {shape}")]
    #[non_exhaustive]
    NoCutlassOrder { shape: Shape, dtype: Dtype },
    #[error("sums over {cols} columns of i8 could overflow an i32; the limit is {limit} columns")]
    #[non_exhaustive]
    SumsCouldOverflow { cols: usize, limit: usize },
    #[error("entries at one position add up to {sum}, which {dtype} cannot hold; use a wider type")]
    #[non_exhaustive]
    SumOutOfRange { sum: f64, dtype: Dtype },
    #[error("the entry at ({row}, {col}) has an imaginary part, which {dtype} cannot hold")]
    #[non_exhaustive]
    ImaginaryPart { row: usize, col: usize, dtype: Dtype },
    #[error("counting in blocks, {cause}")]
    #[non_exhaustive]
    Blocks { cause: Box<FormatError> },
    #[error("the density must be from 0 to 1, not {density}")]
    #[non_exhaustive]
    Density { density: f64 },
    #[error("the block stream is cut short after {len} words")]
    #[non_exhaustive]
    StreamTruncated { len: usize },
    #[error("word {word} of the block stream is {what} {position}, which must be in {allowed:?}")]
    #[non_exhaustive]
    StreamPosition { word: usize, what: &'static str, position: usize, allowed: Range<usize> },
    #[error("the block stream lists block row {block_row}, but gives it no blocks")]
    #[non_exhaustive]
    StreamEmptyRow { block_row: usize },
    #[error("could not allocate {bytes} bytes")]
    #[non_exhaustive]
    OutOfMemory { bytes: usize },
    #[error("unknown {what} {name:?}; the choices are {}", choices.join(", "))]
    #[non_exhaustive]
    UnknownName { what: &'static str, name: String, choices: Vec<String> },
}

impl FormatError {
    #[doc(hidden)]
    pub fn result_too_large(
        (entries, is_estimate): (u64, bool),
        bytes: u64,
        available: Option<u64>,
    ) -> Self {
        let available = available.filter(|&available| available < bytes);
        Self::ResultTooLarge { entries, is_estimate, bytes, available }
    }

    #[doc(hidden)]
    pub fn check_entries(count: usize) -> Result<(), Self> {
        crate::shape::check_extent("entries", count)
    }

    #[doc(hidden)]
    pub fn check_offsets(count: usize) -> Result<(), Self> {
        crate::shape::check_extent("offsets", count)
    }

    pub(crate) fn unknown(what: &'static str, name: &str, choices: &[impl ToString]) -> Self {
        let choices = choices.iter().map(ToString::to_string).collect();
        Self::UnknownName { what, name: name.to_owned(), choices }
    }
}

pub(crate) fn check_length(
    what: &'static str,
    expected: usize,
    found: usize,
) -> Result<(), FormatError> {
    if found == expected { Ok(()) } else { Err(FormatError::WrongLength { what, expected, found }) }
}
