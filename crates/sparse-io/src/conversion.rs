//! Rewrites a matrix in another file format, without changing a value.

use std::path::{Path, PathBuf};

#[cfg(feature = "complex")]
use sparse_format::Complex;
use sparse_format::{Csr, Shape};

use crate::export::Export;
use crate::fit::Fit;
use crate::scalars::Scalar;
use crate::source::{FileType, ending, has_ending};
use crate::{Error, Fault, Source, matrix_market, npz};

/// A matrix on its way from a [`Source`] to a `.mtx`, `.mtx.gz` or `.npz` file.
///
/// Every bit of every value is kept, and so is the element type where the output has it.
///
/// ```no_run
/// use sparse_io::{Conversion, Source};
///
/// Conversion::read(&Source::new("a.mtx.gz")?, "a.npz")?.write(|_done, _total| {})?;
/// # Ok::<(), sparse_io::Error>(())
/// ```
#[derive(Debug)]
pub struct Conversion {
    matrix: Loaded,
    output: PathBuf,
    is_npz: bool,
}

#[derive(Debug)]
enum Loaded {
    /// Duplicates of `f32` add up as they do in SciPy only if they are read as that.
    Single(Csr<f32>),
    /// Values that the file stored as this type.
    Widened(Csr<f64>, Scalar),
    Pattern(Csr<f64>),
    #[cfg(feature = "complex")]
    Complex(Csr<Complex<f64>>),
    #[cfg(feature = "complex")]
    SingleComplex(Csr<Complex<f32>>),
}

impl Conversion {
    /// Checks the output's extension, and then reads the whole input.
    ///
    /// # Errors
    /// If the extension is not one that is written, the input cannot be [read](Source::read_csr), or
    /// it has an integer that `f64` cannot hold exactly.
    pub fn read(input: &Source, output: impl AsRef<Path>) -> Result<Self, Error> {
        let output = output.as_ref().to_owned();
        const WRITTEN: [&str; 5] = [".mtx", ".mtx.gz", ".mm", ".mm.gz", ".npz"];
        if !WRITTEN.iter().any(|ending| has_ending(&output, ending)) {
            let (what, name) = ("extension for a converted matrix,", ending(&output));
            return Err(Fault::unknown(what, name.as_bytes(), WRITTEN).in_file(&output));
        }
        let matrix = match (input.file(), input.scalar()?) {
            #[cfg(feature = "complex")]
            (_, Scalar::Cf64) => Loaded::Complex(input.read_csr()?),
            #[cfg(feature = "complex")]
            (_, Scalar::Cf32) => Loaded::SingleComplex(input.read_csr()?),
            (Some((_, FileType::MatrixMarket | FileType::EdgeList | FileType::Smtx)), _) => {
                match input.read_csr_declared(Fit::Exact)? {
                    (matrix, Scalar::Bool) => Loaded::Pattern(matrix),
                    (matrix, scalar) => Loaded::Widened(matrix, scalar),
                }
            }
            (Some((path, FileType::Npz)), Scalar::F32) => Loaded::Single(npz::read_npz(path)?),
            (_, scalar) => Loaded::Widened(input.read_csr_declared(Fit::Exact)?.0, scalar),
        };
        Ok(Self { matrix, is_npz: has_ending(&output, ".npz"), output })
    }

    /// The matrix's dimensions.
    pub fn shape(&self) -> Shape {
        self.as_read().pattern.shape()
    }

    /// The number of entries to write.
    pub fn nnz(&self) -> usize {
        self.as_read().pattern.nnz()
    }

    /// Writes the output whole or not at all, on the current rayon pool. It may be the input's path.
    /// `progress` gets the work done and the work in all, now and then.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn write(self, mut progress: impl FnMut(u64, u64)) -> Result<(), Error> {
        let write = if self.is_npz { npz::write } else { matrix_market::write };
        write(&self.output, &self.as_stored(), &mut progress)
    }

    fn as_read(&self) -> Export<'_> {
        match &self.matrix {
            Loaded::Single(matrix) => Export::new(matrix),
            Loaded::Widened(matrix, _) | Loaded::Pattern(matrix) => Export::new(matrix),
            #[cfg(feature = "complex")]
            Loaded::Complex(matrix) => Export::new(matrix),
            #[cfg(feature = "complex")]
            Loaded::SingleComplex(matrix) => Export::new(matrix),
        }
    }

    /// In the input's type, unless a sum of duplicates has outgrown that.
    fn as_stored(&self) -> Export<'_> {
        let mut export = self.as_read();
        match &self.matrix {
            Loaded::Pattern(matrix) => {
                export.is_pattern = matrix.values().iter().all(|&v| v == 1.0)
            }
            Loaded::Widened(matrix, stored) => {
                let choices = match stored {
                    Scalar::F64 => &[][..],
                    float if float.is_float() => &[Scalar::F32],
                    &integer => &[integer, Scalar::I64, Scalar::U64],
                };
                let holds_all = |scalar: &Scalar| matrix.values().iter().all(|&v| scalar.holds(v));
                export.scalar = choices.iter().copied().find(holds_all).unwrap_or(Scalar::F64);
            }
            _ => {}
        }
        export
    }
}
