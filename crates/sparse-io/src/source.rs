//! A matrix named on a command line.

use std::ffi::OsStr;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sparse_format::{Csr, Dtype, Element, MAX_EXTENT, Matrix, Shape};

use crate::checkpoint::INDEX_ENDING;
use crate::compression::plain_name;
use crate::dense::{Packing, to_dense};
use crate::fit::Fit;
use crate::limits::{check_memory, csr_bytes, dense_bytes};
use crate::matrix_market::Field;
use crate::scalars::Scalar;
use crate::{
    Checkpoint, DenseArray, Error, Fault, Generator, edge_list, foreign, matrix_market, npy, npz,
    read_smtx,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FileType {
    /// Alone, or in a tar archive.
    MatrixMarket,
    EdgeList,
    Npz,
    Smtx,
    Npy,
    /// One file, or the folder or index of a model.
    Safetensors,
}

impl FileType {
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let named = |path| FILE_TYPES.iter().find(|known| has_ending(path, known.0)).map(|it| it.1);
        let is_text = |kind: &Self| matches!(kind, Self::MatrixMarket | Self::EdgeList);
        named(path).or_else(|| named(plain_name(path)).filter(is_text))
    }
}

/// Any of the text formats may also be followed by `.gz` or `.bz2`.
pub(crate) const FILE_TYPES: &[(&str, FileType)] = &[
    (".mtx", FileType::MatrixMarket),
    (".mtx.gz", FileType::MatrixMarket),
    (".mtx.bz2", FileType::MatrixMarket),
    (".mm", FileType::MatrixMarket),
    (".tar.gz", FileType::MatrixMarket),
    (".tgz", FileType::MatrixMarket),
    (".tar", FileType::MatrixMarket),
    (".txt", FileType::EdgeList),
    (".csv", FileType::EdgeList),
    (".tsv", FileType::EdgeList),
    (".edges", FileType::EdgeList),
    (".edgelist", FileType::EdgeList),
    (".el", FileType::EdgeList),
    (".npz", FileType::Npz),
    (".smtx", FileType::Smtx),
    (".npy", FileType::Npy),
    (".safetensors", FileType::Safetensors),
    (INDEX_ENDING, FileType::Safetensors),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    File(PathBuf, FileType),
    Generator(Generator),
}

/// A matrix file, a model's folder or a [`Generator`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    origin: Origin,
    tensor: Option<String>,
    applies_scales: Option<bool>,
}

impl Source {
    /// Tells a generator from a path, without reading anything. An existing file wins.
    ///
    /// # Errors
    /// If the file's extension is unknown, or the generator is misspelt or too large.
    pub fn new(argument: impl AsRef<OsStr>) -> Result<Self, Error> {
        Ok(Self { origin: Self::parse(Path::new(&argument))?, tensor: None, applies_scales: None })
    }

    fn parse(path: &Path) -> Result<Origin, Error> {
        if let Some(file_type) =
            path.is_dir().then_some(FileType::Safetensors).or(FileType::of(path))
        {
            return Ok(Origin::File(path.to_owned(), file_type));
        }
        if let Some(fault) = foreign::refusal(path, "") {
            return Err(fault.in_file(path));
        }
        match path.to_str() {
            Some(spec) if !path.exists() && looks_like_generator(spec) => {
                Ok(Origin::Generator(spec.parse()?))
            }
            // This may be a model's folder, misspelt.
            _ if let (None, Err(error)) = (path.extension(), path.metadata()) => {
                Err(Fault::from(error).in_file(path))
            }
            _ => {
                let endings = FILE_TYPES.iter().map(|known| known.0);
                let choices = endings.chain(Generator::SYNTAX.split(", "));
                Err(Fault::unknown("file extension", ending(path).as_bytes(), choices)
                    .in_file(path))
            }
        }
    }

    /// Names the tensor to read from a [`Checkpoint`]. One with a single matrix needs no name.
    #[must_use]
    pub fn with_tensor(self, name: impl Into<String>) -> Self {
        Self { tensor: Some(name.into()), ..self }
    }

    /// Says how to read a quantised tensor, as [`Checkpoint::applying_scales`] does.
    #[must_use]
    pub fn applying_scales(self, apply: bool) -> Self {
        Self { applies_scales: Some(apply), ..self }
    }

    /// The element type of the file or tensor: `f64` for real text, generators, booleans, and integers
    /// other than `i8`, and `f32` for a weight whose scales are applied.
    ///
    /// # Errors
    /// If a binary file's header cannot be read, or the tensor is not in it.
    pub fn dtype(&self) -> Result<Dtype, Error> {
        self.scalar().map(Scalar::dtype)
    }

    pub(crate) fn file(&self) -> Option<(&Path, FileType)> {
        match &self.origin {
            Origin::File(path, file_type) => Some((path, *file_type)),
            Origin::Generator(_) => None,
        }
    }

    pub(crate) fn scalar(&self) -> Result<Scalar, Error> {
        match self.checked_origin()? {
            Origin::File(path, FileType::Npy) => npy::scalar(path),
            Origin::File(path, FileType::Npz) => npz::scalar(path),
            Origin::File(path, FileType::Safetensors) => {
                let (checkpoint, name) = self.open_tensor(path)?;
                checkpoint.scalar(&name)
            }
            // A pipe can be read only once.
            Origin::File(path, FileType::MatrixMarket)
                if path.is_file() && matrix_market::is_complex(path) =>
            {
                Ok(Scalar::Cf64)
            }
            Origin::File(_, FileType::MatrixMarket | FileType::EdgeList | FileType::Smtx)
            | Origin::Generator(_) => Ok(Scalar::F64),
        }
    }

    fn declared_shape(&self) -> Option<Shape> {
        let shape = match self.checked_origin().ok()? {
            // A pipe can be read only once.
            Origin::File(path, _) if !path.is_file() && !path.is_dir() => None,
            Origin::File(path, FileType::MatrixMarket) => matrix_market::shape(path),
            Origin::File(path, FileType::EdgeList) => edge_list::shape(path),
            Origin::File(path, FileType::Npz) => npz::shape(path),
            Origin::File(path, FileType::Npy) => npy::shape(path),
            Origin::File(path, FileType::Safetensors) => {
                let (checkpoint, name) = self.open_tensor(path).ok()?;
                checkpoint.shape(&name)
            }
            // It spells out every row, so it is slow to load only if it is large.
            Origin::File(_, FileType::Smtx) => None,
            Origin::Generator(generator) => generator.shape(),
        };
        shape.filter(|shape| shape.rows().max(shape.cols()) <= MAX_EXTENT)
    }

    /// Reads or generates the matrix as CSR. A dense one loses its zeros and keeps its NaNs.
    ///
    /// # Errors
    /// If the file is unreadable or malformed, the tensor is not in it, the matrix does not fit in
    /// memory, or a value does not fit `T`: a float must not overflow or saturate, and an integer
    /// type must hold it exactly.
    pub fn read_csr<T: Element>(&self) -> Result<Csr<T>, Error> {
        Ok(self.read_csr_declared(Fit::of::<T>())?.0)
    }

    pub(crate) fn read_csr_declared<T: Element>(
        &self,
        fit: Fit,
    ) -> Result<(Csr<T>, Scalar), Error> {
        let (matrix, scalar) = self.read_declared(Packing::Csr, fit)?;
        let csr = matrix.to_csr().map_err(|error| self.blame(error.into()))?;
        // While this shares the arrays, taking them would copy them.
        drop(matrix);
        Ok((Arc::unwrap_or_clone(csr), scalar))
    }

    /// Like [`read_csr`](Self::read_csr), but gives 2:4 for a compressed tensor, and for a dense
    /// matrix that is 2:4 with most of its groups full.
    ///
    /// # Errors
    /// As for [`read_csr`](Self::read_csr).
    pub fn read_matrix<T: Element>(&self) -> Result<Matrix<T>, Error> {
        Ok(self.read_declared(Packing::Recognised, Fit::of::<T>())?.0)
    }

    /// Also gives the type that the file declares, which for a pattern is `Bool`.
    pub(crate) fn read_declared<T: Element>(
        &self,
        packing: Packing,
        fit: Fit,
    ) -> Result<(Matrix<T>, Scalar), Error> {
        let of_text = |(matrix, field): (Csr<T>, Field)| (matrix.into(), field.scalar());
        Ok(match self.checked_origin()? {
            Origin::File(path, FileType::MatrixMarket) => of_text(matrix_market::read(path, fit)?),
            Origin::File(path, FileType::EdgeList) => of_text(edge_list::read(path, fit)?),
            Origin::File(path, FileType::Smtx) => (read_smtx(path)?.into(), Scalar::Bool),
            Origin::File(path, FileType::Npz) => (npz::read(path, fit)?.into(), npz::scalar(path)?),
            Origin::File(path, FileType::Npy) => npy::read_sparse(path, packing, fit)?,
            Origin::File(path, FileType::Safetensors) => {
                let (checkpoint, name) = self.open_tensor(path)?;
                (checkpoint.read_sparse(&name, packing, fit)?, checkpoint.scalar(&name)?)
            }
            Origin::Generator(generator) => (generator.generate()?.into(), Scalar::F64),
        })
    }

    /// Reads a dense operand. A sparse matrix is filled out with zeros, and is a vector if it has
    /// one column. Every -0 and NaN is kept.
    ///
    /// # Errors
    /// As for [`read_csr`](Self::read_csr), with memory for every row and column. An edge list is
    /// refused, because a bare table of numbers would pass for one.
    pub fn read_dense<T: Element>(&self) -> Result<DenseArray<T>, Error> {
        Ok(self.read_dense_declared(Fit::of::<T>())?.0)
    }

    pub(crate) fn read_dense_declared<T: Element>(
        &self,
        fit: Fit,
    ) -> Result<(DenseArray<T>, Scalar), Error> {
        match self.checked_origin()? {
            Origin::File(path, FileType::Npy) => npy::read_declared(path, fit),
            Origin::File(path, FileType::Safetensors) => {
                let (checkpoint, name) = self.open_tensor(path)?;
                Ok((checkpoint.read_fitted(&name, fit)?, checkpoint.scalar(&name)?))
            }
            Origin::File(_, FileType::EdgeList) => Err(self.blame(Fault::Unsupported {
                found: "text with this extension is an edge list, not a dense operand".into(),
                remedy: "save it as .npy with numpy.save, or as Matrix Market named .mtx".into(),
            })),
            _ => {
                check_room(self, dense_bytes::<T>)?;
                let (matrix, scalar) = self.read_csr_declared(fit)?;
                Ok((to_dense(&matrix).map_err(|fault| self.blame(fault))?, scalar))
            }
        }
    }

    pub(crate) fn checked_origin(&self) -> Result<&Origin, Error> {
        match (&self.origin, &self.tensor) {
            (Origin::File(_, FileType::Safetensors), _) | (_, None) => Ok(&self.origin),
            _ => Err(self.blame(Fault::HasNoTensors {})),
        }
    }

    pub(crate) fn open_tensor(&self, path: &Path) -> Result<(Checkpoint, String), Error> {
        let checkpoint = Checkpoint::open(path)?;
        let checkpoint =
            self.applies_scales.into_iter().fold(checkpoint, Checkpoint::applying_scales);
        let name = self.tensor.clone().map_or_else(|| checkpoint.only_matrix(), Ok)?;
        Ok((checkpoint, name))
    }

    pub(crate) fn blame(&self, fault: Fault) -> Error {
        match &self.origin {
            Origin::File(path, _) => fault.in_file(path),
            Origin::Generator(generator) => fault.in_generator(generator),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.origin, &self.tensor) {
            (Origin::File(path, _), Some(tensor)) => write!(f, "{} ({tensor})", path.display()),
            (Origin::File(path, _), None) => path.display().fmt(f),
            (Origin::Generator(generator), _) => generator.fmt(f),
        }
    }
}

/// Refuses, from the header alone, a matrix whose rows cannot fit in memory beside what the
/// caller will need, such as dense operands. `bytes_beside` gives that need for a shape.
///
/// A few bytes can declare so many empty rows that loading them takes seconds.
///
/// # Errors
/// If there is not enough memory. Any other fault is left for loading to report.
pub fn check_room(source: &Source, bytes_beside: impl FnOnce(Shape) -> u64) -> Result<(), Error> {
    let Some(shape) = source.declared_shape() else { return Ok(()) };
    let needed = bytes_beside(shape).saturating_add(csr_bytes::<u8>(shape.rows(), 0));
    check_memory(needed).map_err(|fault| source.blame(fault))
}

/// A path's extension for a message, with the one before it if it is that of a compression.
pub(crate) fn ending(path: &Path) -> String {
    let extension =
        |path: &Path| path.extension().map_or(String::new(), |it| format!(".{}", it.display()));
    let plain = plain_name(path);
    if plain == path { extension(path) } else { extension(plain) + &extension(path) }
}

/// Whether this is a bare word, perhaps followed by a colon and sizes.
fn looks_like_generator(argument: &str) -> bool {
    let name = argument.split_once(':').map_or(argument, |(name, _)| name);
    !name.contains('.') && !argument.contains(std::path::is_separator)
}

/// Whether `path` ends with `ending`, in any letter case.
pub fn has_ending(path: &Path, ending: &str) -> bool {
    path.as_os_str().as_encoded_bytes().to_ascii_lowercase().ends_with(ending.as_bytes())
}
