//! A matrix named on a command line.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};

use sparse_format::{Csr, Dtype, Element};

use crate::{Error, Fault, Generator, npy, read_matrix_market};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum FileType {
    MatrixMarket,
    Npy,
}

const FILE_TYPES: [(&str, FileType); 5] = [
    (".mtx", FileType::MatrixMarket),
    (".mtx.gz", FileType::MatrixMarket),
    (".mm", FileType::MatrixMarket),
    (".mm.gz", FileType::MatrixMarket),
    (".npy", FileType::Npy),
];

#[derive(Clone, Debug, PartialEq, Eq)]
enum Origin {
    File(PathBuf, FileType),
    Generator(Generator),
}

/// A matrix file or a [`Generator`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source(Origin);

impl Source {
    /// Tells a generator from a path, without reading anything. An existing file wins.
    ///
    /// # Errors
    /// If the file's extension is unknown, or the generator is misspelt or too large.
    pub fn new(argument: &OsStr) -> Result<Self, Error> {
        let path = Path::new(argument);
        if let Some(&(_, file_type)) = FILE_TYPES.iter().find(|(end, _)| has_ending(path, end)) {
            return Ok(Self(Origin::File(path.to_owned(), file_type)));
        }
        match argument.to_str() {
            Some(spec) if !path.exists() && looks_like_generator(spec) => {
                Ok(Self(Origin::Generator(spec.parse()?)))
            }
            _ => {
                let found = path.extension().map_or("(none)".into(), |extension| {
                    format!("{:?}", format!(".{}", extension.display()))
                });
                let choices = FILE_TYPES.map(|(ending, _)| ending).join(", ");
                let choices = format!("{choices}, or a generator: {}", Generator::SYNTAX).into();
                Err(Fault::Unknown { what: "file extension", found, choices }.in_file(path))
            }
        }
    }

    /// The file's element type: `f64` for text, integers and generators.
    ///
    /// # Errors
    /// If a binary file's header cannot be read.
    pub fn dtype(&self) -> Result<Dtype, Error> {
        match &self.0 {
            Origin::File(path, FileType::Npy) => npy::npy_dtype(path),
            Origin::File(_, FileType::MatrixMarket) | Origin::Generator(_) => Ok(Dtype::F64),
        }
    }

    /// Reads or generates the matrix. A dense `.npy` loses its zeros and keeps its NaNs.
    ///
    /// # Errors
    /// If the file is unreadable or malformed, or the matrix does not fit in memory.
    pub fn load<T: Element>(&self) -> Result<Csr<T>, Error> {
        match &self.0 {
            Origin::File(path, FileType::MatrixMarket) => read_matrix_market(path),
            Origin::File(path, FileType::Npy) => npy::read_sparse(path),
            Origin::Generator(generator) => generator.generate(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Origin::File(path, _) => path.display().fmt(f),
            Origin::Generator(generator) => generator.fmt(f),
        }
    }
}

/// Whether this is a bare word, perhaps followed by a colon and sizes.
fn looks_like_generator(argument: &str) -> bool {
    let name = argument.split_once(':').map_or(argument, |(name, _)| name);
    !name.contains('.') && !argument.contains(std::path::is_separator)
}

/// Whether `path` ends with `ending`, in any letter case.
pub(crate) fn has_ending(path: &Path, ending: &str) -> bool {
    path.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(ending.as_bytes())
}
