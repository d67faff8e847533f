//! Why a matrix could not be read, written or generated.

use std::io;
use std::path::{Path, PathBuf};

use sparse_format::{Dtype, FormatError, MAX_EXTENT, Shape};

/// A [`Fault`] and where it lies. `Display` gives the whole message.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error("{}: {fault}", path.display())]
    #[non_exhaustive]
    File { path: PathBuf, fault: Fault },
    #[error("{}, line {line}: {fault}", path.display())]
    #[non_exhaustive]
    Line { path: PathBuf, line: u64, fault: Fault },
    #[error("{}, tensor {name:?}: {fault}", path.display())]
    #[non_exhaustive]
    Tensor { path: Box<Path>, name: Box<str>, fault: Fault },
    #[error("{}, array {name:?}: {fault}", path.display())]
    #[non_exhaustive]
    Array { path: Box<Path>, name: &'static str, fault: Fault },
    #[error("generator {spec:?}: {fault}")]
    #[non_exhaustive]
    Generator { spec: String, fault: Fault },
}

// From this size up, clippy warns about every function of ours or a user's that returns one.
const _: () = assert!(size_of::<Error>() < 128);

impl Error {
    /// What went wrong, without the place.
    pub fn fault(&self) -> &Fault {
        let (Self::File { fault, .. }
        | Self::Line { fault, .. }
        | Self::Tensor { fault, .. }
        | Self::Array { fault, .. }
        | Self::Generator { fault, .. }) = self;
        fault
    }
}

/// What went wrong. Rows and columns count as they do in the file.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error("{count} {what} are more than the limit of {MAX_EXTENT}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, count: u128 },
    #[error("this needs {} MiB of memory, but {} MiB are available", needed >> 20, available >> 20)]
    #[non_exhaustive]
    NotEnoughMemory { needed: u64, available: u64 },
    #[error("could not allocate {bytes} more bytes of memory")]
    #[non_exhaustive]
    AllocationFailed { bytes: usize },
    #[error("expected {expected}, but found {found}")]
    #[non_exhaustive]
    Unexpected { expected: &'static str, found: String },
    #[error("unknown {what} {found}; the choices are {choices}")]
    #[non_exhaustive]
    Unknown { what: &'static str, found: String, choices: Box<str> },
    #[error("complex values are not supported")]
    Complex,
    #[error("{value} is too large for {dtype}")]
    #[non_exhaustive]
    Overflow { value: String, dtype: Dtype },
    #[error("{dtype} cannot hold {value} exactly")]
    #[non_exhaustive]
    Inexact { value: String, dtype: Dtype },
    #[error("the file {found}; {remedy}")]
    #[non_exhaustive]
    Encoding { found: &'static str, remedy: &'static str },
    #[error("the gzip data is damaged or cut short, or is not gzip: {error}")]
    #[non_exhaustive]
    Gzip { error: io::Error },
    #[error("the line is longer than the limit of {limit} bytes")]
    #[non_exhaustive]
    LineTooLong { limit: usize },
    #[error(
        "{found} has a comma; write a decimal point for a decimal comma, no thousands \
         separators, and spaces between numbers"
    )]
    #[non_exhaustive]
    Comma { found: String },
    #[error("the {axis} index is 0; the file looks zero-based, but Matrix Market counts from 1")]
    #[non_exhaustive]
    ZeroBased { axis: &'static str },
    #[error("{axis} {index} is outside the {shape} matrix")]
    #[non_exhaustive]
    IndexOutOfRange { axis: &'static str, index: u128, shape: Shape },
    #[error("a matrix with a symmetry must be square, but this one is {shape}")]
    #[non_exhaustive]
    NotSquare { shape: Shape },
    #[error("a skew-symmetric matrix has a zero diagonal, but ({row}, {row}) is {value}")]
    #[non_exhaustive]
    SkewDiagonal { row: usize, value: f64 },
    #[error(
        "both ({row}, {col}) and ({col}, {row}) are listed, though the banner's symmetry implies \
         one from the other; list one triangle, or change the symmetry to general"
    )]
    #[non_exhaustive]
    BothTriangles { row: usize, col: usize },
    #[error("the file ends after {found} of the {declared} entries that its header declares")]
    #[non_exhaustive]
    TooFewEntries { declared: usize, found: usize },
    #[error("the file goes on past the {declared} entries that its header declares")]
    #[non_exhaustive]
    TooManyEntries { declared: usize },
    #[error("expected {expected} array, but this one has shape {shape:?}")]
    #[non_exhaustive]
    Rank { expected: &'static str, shape: Vec<u64> },
    #[error("a row cannot hold {per_row} entries in {cols} columns")]
    #[non_exhaustive]
    RowTooFull { per_row: usize, cols: usize },
    #[error("expected {declared} {what}, but found {found}")]
    #[non_exhaustive]
    WrongCount { what: &'static str, declared: usize, found: usize },
    #[error("row {row} lists column {col} more than once")]
    #[non_exhaustive]
    Repeated { row: usize, col: usize },
    #[error("this is not a valid safetensors file: {cause}")]
    #[non_exhaustive]
    Safetensors { cause: String },
    #[error(
        "the zip archive is damaged, cut short or of a kind that NumPy does not write: {cause}"
    )]
    #[non_exhaustive]
    Zip { cause: String },
    #[error(
        "this is not a matrix from scipy.sparse.save_npz: it has no array {missing:?}, and its \
         arrays are {arrays}"
    )]
    #[non_exhaustive]
    NoSparseMatrix { missing: &'static str, arrays: Box<str> },
    #[error("expected the shape {expected:?}, but found {found:?}")]
    #[non_exhaustive]
    WrongShape { expected: Vec<u64>, found: Vec<u64> },
    #[error("there is no tensor {name:?}; the nearest names are {nearest}")]
    #[non_exhaustive]
    NoSuchTensor { name: Box<str>, nearest: Box<str> },
    #[error("name the tensor to read; the file has {count} matrices: {names}")]
    #[non_exhaustive]
    TensorNotNamed { count: usize, names: Box<str> },
    #[error("only a .safetensors file has named tensors")]
    HasNoTensors,
    #[error("no weight was chosen for pruning; the file's weights are {weights}")]
    #[non_exhaustive]
    NothingToPrune { weights: Box<str> },
}

impl Fault {
    pub(crate) fn unexpected(expected: &'static str, found: &[u8]) -> Self {
        Self::Unexpected { expected, found: quote(found) }
    }

    pub(crate) fn unknown(what: &'static str, found: &[u8], choices: &[&str]) -> Self {
        Self::Unknown { what, found: quote(found), choices: choices.join(", ").into() }
    }

    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error::File { path: path.to_owned(), fault: self }
    }

    pub(crate) fn in_tensor(self, path: &Path, name: &str) -> Error {
        Error::Tensor { path: path.into(), name: name.into(), fault: self }
    }

    pub(crate) fn in_array(self, path: &Path, name: &'static str) -> Error {
        Error::Array { path: path.into(), name, fault: self }
    }

    pub(crate) fn at_line(self, path: &Path, line: u64) -> Error {
        Error::Line { path: path.to_owned(), line, fault: self }
    }
}

/// The start of a user's text, with control characters and look-alikes of ASCII escaped.
pub(crate) fn quote(text: &[u8]) -> String {
    const SHOWN_BYTES: usize = 60;
    if text.is_empty() {
        return "nothing".to_owned();
    }
    let shown = String::from_utf8_lossy(&text[..text.len().min(SHOWN_BYTES)]);
    let ellipsis = if text.len() > SHOWN_BYTES { "..." } else { "" };
    format!("\"{}{ellipsis}\"", shown.escape_default())
}

/// The first few names, quoted.
pub(crate) fn list(names: &[String]) -> Box<str> {
    const SHOWN: usize = 8;
    let quoted: Vec<_> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => quoted.join(", ").into(),
        all => format!("{} and {} more", quoted.join(", "), all - SHOWN).into(),
    }
}
