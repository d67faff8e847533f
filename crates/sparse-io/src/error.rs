//! Why a matrix could not be read, written or generated.

use std::path::{Path, PathBuf};
use std::{fmt, io};

use sparse_format::{Dtype, FormatError, MAX_EXTENT, Shape};

use crate::Unprunable;

/// A [`Fault`] and where it lies. `Display` gives the whole message.
#[derive(Debug)]
pub struct Error(Box<(Place, Fault)>);

#[derive(Debug)]
enum Place {
    File(PathBuf),
    Line(PathBuf, u64),
    /// A member of an archive, and a line of that.
    Member(PathBuf, String, u64),
    /// A tensor or an array, and its name.
    Part(PathBuf, &'static str, String),
    Generator(String),
}

impl Error {
    /// What went wrong, without the place.
    pub fn fault(&self) -> &Fault {
        &self.0.1
    }

    /// The file at fault. A generator has none.
    pub fn path(&self) -> Option<&Path> {
        match &self.0.0 {
            Place::File(path) | Place::Line(path, _) | Place::Part(path, ..) => Some(path),
            Place::Member(path, ..) => Some(path),
            Place::Generator(_) => None,
        }
    }

    /// The line at fault, counting from 1, if it is one line of a text file.
    pub fn line(&self) -> Option<u64> {
        match self.0.0 {
            Place::Line(_, line) | Place::Member(_, _, line) => Some(line),
            _ => None,
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = match &self.0.0 {
            Place::File(path) => path.display().to_string(),
            Place::Line(path, line) => format!("{}, line {line}", path.display()),
            Place::Member(path, name, line) => {
                format!("{}, member {name:?}, line {line}", path.display())
            }
            Place::Part(path, kind, name) => format!("{}, {kind} {name:?}", path.display()),
            Place::Generator(spec) => format!("generator {spec:?}"),
        };
        f.write_str(&printable(format_args!("{place}: {}", self.fault())))
    }
}

impl std::error::Error for Error {}

/// What went wrong. Rows and columns count as they do in the file.
///
/// The variants and their numbers are stable. The wording of messages and of text fields is not.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Fault {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Format(FormatError),
    #[error("{count} {what} are more than the limit of {MAX_EXTENT}")]
    #[non_exhaustive]
    TooLarge { what: &'static str, count: u128 },
    #[error("this needs {} MiB of memory, {}", bytes.div_ceil(1 << 20), shortage(*available))]
    #[non_exhaustive]
    OutOfMemory { bytes: usize, available: Option<usize> },
    #[error("expected {expected}, but found {found}")]
    #[non_exhaustive]
    Unexpected { expected: &'static str, found: String },
    #[error("unknown {what} {}; the choices are {}", quote_name(name), choices.join(", "))]
    #[non_exhaustive]
    UnknownName { what: &'static str, name: String, choices: Vec<String> },
    #[error("the values are complex, so they need a complex element type, such as cf64")]
    #[non_exhaustive]
    Complex {},
    #[error("{value} is too large for {dtype}")]
    #[non_exhaustive]
    Overflow { value: String, dtype: Dtype },
    #[error("{dtype} cannot hold {value} exactly")]
    #[non_exhaustive]
    Inexact { value: String, dtype: Dtype },
    #[error("the file {found}; {remedy}")]
    #[non_exhaustive]
    Encoding { found: &'static str, remedy: &'static str },
    /// A kind of file that is known, but is not read or written here.
    #[error("{found}; {remedy}")]
    #[non_exhaustive]
    Unsupported { found: String, remedy: String },
    /// A file that can be read in more than one way.
    #[error("{found}; {remedy}")]
    #[non_exhaustive]
    Ambiguous { found: String, remedy: String },
    #[error("{what}: {cause}")]
    #[non_exhaustive]
    Damaged { what: &'static str, cause: String },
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
    #[error(
        "this is not a matrix from scipy.sparse.save_npz: it has no array {missing:?}, and its \
         arrays are {}",
        list(arrays)
    )]
    #[non_exhaustive]
    NoSparseMatrix { missing: &'static str, arrays: Vec<String> },
    #[error("expected the shape {expected:?}, but found {found:?}")]
    #[non_exhaustive]
    WrongShape { expected: Vec<u64>, found: Vec<u64> },
    #[error("there is no tensor {name:?}; the nearest names are {}", list(nearest))]
    #[non_exhaustive]
    NoSuchTensor { name: String, nearest: Vec<String> },
    #[error("name the tensor to read; the file has {} matrices: {}", names.len(), list(names))]
    #[non_exhaustive]
    TensorNotNamed { names: Vec<String> },
    #[error("only a .safetensors file has named tensors")]
    #[non_exhaustive]
    HasNoTensors {},
    #[error("no weight was chosen for pruning; the file's weights are {}", list(weights))]
    #[non_exhaustive]
    NothingToPrune { weights: Vec<String> },
    #[error("none of the chosen weights can be pruned; {name:?} cannot, because {reason}")]
    #[non_exhaustive]
    AllLeftAlone { name: String, reason: Unprunable },
    #[error(
        "nothing tells which axis its inputs run along; put the model's config.json beside it, or \
         give the input axis"
    )]
    #[non_exhaustive]
    UnknownAxis {},
    #[error("this weight is to be pruned, but has no scores; add them, or do not include it")]
    #[non_exhaustive]
    NoScores {},
    #[error("{}", no_model(files))]
    #[non_exhaustive]
    NoModel { files: Vec<String> },
    #[error(
        "it is quantised, with the scales {scale:?}; say `applying_scales(true)` to read its \
         values, or `applying_scales(false)` to read the numbers that are stored"
    )]
    #[non_exhaustive]
    Scaled { scale: String },
    #[error(
        "{name:?} is packed by {scheme}, with several values in each element; dequantise the model \
         with that library first"
    )]
    #[non_exhaustive]
    Packed { name: String, scheme: &'static str },
    #[error("it is quantised, and {cause}")]
    #[non_exhaustive]
    Quantised { cause: String },
    #[error("it {found}; {remedy}")]
    #[non_exhaustive]
    WouldReplace { found: &'static str, remedy: &'static str },
}

fn no_model(files: &[String]) -> String {
    match files {
        [] => {
            "the folder has no .safetensors file; transformers' save_pretrained writes one".into()
        }
        _ => format!("the folder has several models, or shards without an index: {}", list(files)),
    }
}

fn shortage(available: Option<usize>) -> String {
    let known = |bytes| format!("but {} MiB are available", bytes >> 20);
    available.map_or("which could not be allocated".to_owned(), known)
}

/// A lack of memory, a size past the limit or an unknown name is one variant whichever crate met it.
impl From<FormatError> for Fault {
    fn from(error: FormatError) -> Self {
        match error {
            FormatError::OutOfMemory { bytes, .. } => Self::OutOfMemory { bytes, available: None },
            FormatError::TooLarge { what, count, .. } => {
                Self::TooLarge { what, count: count as u128 }
            }
            FormatError::UnknownName { what, name, choices, .. } => {
                Self::UnknownName { what, name, choices }
            }
            other => Self::Format(other),
        }
    }
}

impl Fault {
    pub(crate) fn unexpected(expected: &'static str, found: &[u8]) -> Self {
        Self::Unexpected { expected, found: quote(found) }
    }

    pub(crate) fn unknown(
        what: &'static str,
        name: &[u8],
        choices: impl IntoIterator<Item = &'static str>,
    ) -> Self {
        let choices = choices.into_iter().map(str::to_owned).collect();
        Self::UnknownName { what, name: String::from_utf8_lossy(name).into_owned(), choices }
    }

    pub(crate) fn in_file(self, path: &Path) -> Error {
        Error(Box::new((Place::File(path.into()), self)))
    }

    pub(crate) fn at_line(self, path: &Path, line: u64) -> Error {
        Error(Box::new((Place::Line(path.into(), line), self)))
    }

    pub(crate) fn in_member(self, path: &Path, name: &str, line: u64) -> Error {
        Error(Box::new((Place::Member(path.into(), name.into(), line), self)))
    }

    pub(crate) fn in_tensor(self, path: &Path, name: &str) -> Error {
        Error(Box::new((Place::Part(path.into(), "tensor", name.into()), self)))
    }

    pub(crate) fn in_array(self, path: &Path, name: &str) -> Error {
        Error(Box::new((Place::Part(path.into(), "array", name.into()), self)))
    }

    pub(crate) fn in_generator(self, spec: impl ToString) -> Error {
        Error(Box::new((Place::Generator(spec.to_string()), self)))
    }
}

/// Whether a terminal would act on this character, or reorder the text around it.
pub fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of text, with escapes for whatever would steer a terminal.
pub fn printable(text: impl fmt::Display) -> String {
    let mut line = String::new();
    for character in text.to_string().chars() {
        match is_unprintable(character) {
            true => line.extend(character.escape_default()),
            false => line.push(character),
        }
    }
    line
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

fn quote_name(name: &str) -> String {
    if name.is_empty() { "(none)".to_owned() } else { quote(name.as_bytes()) }
}

/// The most names that a message lists.
pub(crate) const SHOWN: usize = 8;

/// The first few names, quoted.
pub(crate) fn list(names: &[String]) -> String {
    let quoted: Vec<_> = names.iter().take(SHOWN).map(|name| format!("{name:?}")).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => quoted.join(", "),
        all => format!("{} and {} more", quoted.join(", "), all - SHOWN),
    }
}
