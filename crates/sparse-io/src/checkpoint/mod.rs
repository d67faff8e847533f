//! Safetensors files.

mod names;
mod prune;
mod rewrite;
mod tensor;

use std::fs::File;
use std::path::{Path, PathBuf};

use memmap2::Mmap;
use safetensors::tensor::Metadata;
use safetensors::{SafeTensorError, SafeTensors};
use sparse_format::{Dtype, Element, Matrix, Shape};
use tile_layout::DenseLayout;

pub use self::prune::{Pattern, PrunedTensor, Pruning, Unprunable};
use self::tensor::{Stored, Tensor};
use crate::dense::{Packing, to_sparse};
use crate::fit::Fit;
use crate::limits::check_memory;
use crate::scalars::Scalar;
use crate::{DenseArray, Error, Fault};

/// An open `.safetensors` file.
///
/// A weight in the bitmask form of compressed-tensors is stored as `layer.compressed`,
/// `layer.bitmask` and `layer.shape`, and is read by its own name, `layer.weight`.
///
/// The file is mapped into memory, so nothing may write to it or shorten it while it is open.
/// Replacing or deleting it is harmless.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    map: Mmap,
    data_start: usize,
    header: Metadata,
}

impl Checkpoint {
    /// Reads and checks the header.
    ///
    /// # Errors
    /// If the file is unreadable, is not safetensors, or is not as long as its header says.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let open = || {
            let map = map(path)?;
            let (header_len, header) = read_header(&map)?;
            Ok(Self { path: path.to_owned(), map, data_start: 8 + header_len, header })
        };
        open().map_err(|fault: Fault| fault.in_file(path))
    }

    /// A tensor's element type: `f64` for booleans, and for integers other than `I8`.
    ///
    /// # Errors
    /// If there is no such tensor, or it has a type that cannot be read.
    pub fn dtype(&self, name: &str) -> Result<Dtype, Error> {
        self.scalar(name).map(Scalar::dtype)
    }

    pub(crate) fn dense_shape(&self, name: &str) -> Option<Shape> {
        let &[rows, cols] = self.tensor(name)?.shape() else { return None };
        Some(Shape::new(rows, cols))
    }

    pub(crate) fn scalar(&self, name: &str) -> Result<Scalar, Error> {
        self.with_stored(name, |(Stored::Dense(values) | Stored::Bitmask { values, .. })| {
            values.scalar()
        })
    }

    /// Reads a 1-D or 2-D tensor, rounded to `T`. The bitmask form is expanded.
    ///
    /// # Errors
    /// If there is no such tensor, it is malformed, or it has a value that does not fit `T`.
    pub fn read_dense<T: Element>(&self, name: &str) -> Result<DenseArray<T>, Error> {
        let fit = Fit::of::<T>();
        self.with_stored(name, |stored| match stored {
            Stored::Dense(tensor) => {
                let (layout, is_vector) = match *tensor.shape() {
                    [len] => (DenseLayout::vector(len), true),
                    [rows, cols] => (DenseLayout::row_major(rows, cols), false),
                    _ => return Err(tensor.wrong_rank("a 1-D or 2-D")),
                };
                Ok(DenseArray { values: tensor.to_vec(fit)?, layout, is_vector })
            }
            Stored::Bitmask { values, bitmask, shape } => {
                let matrix = tensor::read_bitmask_form(values, bitmask, shape, fit)?;
                let layout = DenseLayout::row_major(matrix.shape().rows(), matrix.shape().cols());
                Ok(DenseArray { values: matrix.to_dense()?, layout, is_vector: false })
            }
        })
    }

    /// Reads a 2-D tensor, rounded to `T`. It comes as 2:4 if it is in the bitmask form, or is 2:4
    /// with most groups full. Otherwise it comes as CSR, without its zeros.
    ///
    /// # Errors
    /// As for [`read_dense`](Self::read_dense).
    pub fn read_matrix<T: Element>(&self, name: &str) -> Result<Matrix<T>, Error> {
        self.read_sparse(name, Packing::Recognised, Fit::of::<T>())
    }

    pub(crate) fn read_sparse<T: Element>(
        &self,
        name: &str,
        packing: Packing,
        fit: Fit,
    ) -> Result<Matrix<T>, Error> {
        self.with_stored(name, |stored| match stored {
            Stored::Dense(tensor) => {
                let [rows, cols] = *tensor.shape() else { return Err(tensor.wrong_rank("a 2-D")) };
                to_sparse(&tensor.values(fit)?, DenseLayout::row_major(rows, cols), packing)
            }
            Stored::Bitmask { values, bitmask, shape } => {
                Ok(tensor::read_bitmask_form(values, bitmask, shape, fit)?.into())
            }
        })
    }

    fn with_stored<R>(
        &self,
        name: &str,
        read: impl FnOnce(Stored<'_>) -> Result<R, Fault>,
    ) -> Result<R, Error> {
        let stored = self.find(name).map_err(|fault| fault.in_file(&self.path))?;
        read(stored).map_err(|fault| fault.in_tensor(&self.path, name))
    }

    fn tensor(&self, name: &str) -> Option<Tensor<'_>> {
        let info = self.header.info(name)?;
        let (start, end) = info.data_offsets;
        Some(Tensor { info, bytes: &self.map[self.data_start..][start..end] })
    }
}

#[allow(unsafe_code)]
fn map(path: &Path) -> Result<Mmap, Fault> {
    if !path.metadata()?.is_file() {
        let (found, remedy) = ("is a folder or a pipe", "name one .safetensors file");
        return Err(Fault::Encoding { found, remedy });
    }
    let file = File::open(path)?;
    // SAFETY: this is sound while nothing writes to or shortens the file, which `Checkpoint` states
    // as its condition. Our own writers never do: they rename a new file over the old one.
    Ok(unsafe { Mmap::map(&file) }?)
}

fn read_header(bytes: &[u8]) -> Result<(usize, Metadata), Fault> {
    // The parser aborts if it runs out of memory, and takes 32 bytes for each digit in a list.
    const BYTES_PER_BYTE: u64 = 48;
    const MAX_BYTES: u64 = 100_000_000;
    let length = bytes.first_chunk().map_or(0, |&raw| u64::from_le_bytes(raw));
    if length <= MAX_BYTES.min(bytes.len() as u64) {
        check_memory(length * BYTES_PER_BYTE)?;
    }
    let parsed = SafeTensors::read_metadata(bytes).and_then(|(length, header)| {
        // Its own check of the file's length can wrap around.
        let fits = header.data_len() <= bytes.len();
        fits.then_some((length, header)).ok_or(SafeTensorError::MetadataIncompleteBuffer)
    });
    parsed.map_err(|error| diagnose(&error, bytes))
}

fn diagnose(error: &SafeTensorError, bytes: &[u8]) -> Fault {
    use SafeTensorError::{InvalidHeaderLength, MetadataIncompleteBuffer};
    let (found, remedy) = if bytes.starts_with(b"version https://git-lfs") {
        ("is a Git LFS pointer", "fetch its contents with `git lfs pull`")
    } else if bytes.starts_with(b"PK\x03\x04") {
        ("is a zip archive, such as `torch.save` writes", "save it with the safetensors package")
    } else if matches!(error, InvalidHeaderLength | MetadataIncompleteBuffer) {
        ("is not as long as its header says", "its download or copy may be incomplete")
    } else {
        return Fault::Safetensors { cause: error.to_string() };
    };
    Fault::Encoding { found, remedy }
}
