//! Safetensors files.

mod names;
mod prune;
mod rewrite;
mod tensor;

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use safetensors::tensor::Metadata;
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
/// Tensors are read when they are asked for. Replacing or deleting the file meanwhile is harmless.
#[derive(Debug)]
pub struct Checkpoint {
    path: PathBuf,
    // It is not mapped, since safe code could then shorten it and crash the process.
    file: Mutex<File>,
    data_start: u64,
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
            if !path.metadata()?.is_file() {
                let (found, remedy) = ("is a folder or a pipe", "name one .safetensors file");
                return Err(Fault::Encoding { found, remedy });
            }
            let file = File::open(path)?;
            let (data_start, header) = read_header(&file)?;
            Ok(Self { path: path.to_owned(), file: file.into(), data_start, header })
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
                let (values, layout) = (tensor.to_vec(fit)?, DenseLayout::row_major(rows, cols));
                to_sparse(&DenseArray { values, layout, is_vector: false }, packing)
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
        Some(Tensor { info: self.header.info(name)?, checkpoint: self })
    }
}

/// Where the data starts, and the header.
fn read_header(file: &File) -> Result<(u64, Metadata), Fault> {
    let mut start = Vec::new();
    file.take(8).read_to_end(&mut start)?;
    parse_header(file, &start).map_err(|fault| {
        let (found, remedy) = match &start[..] {
            b"version " => ("is a Git LFS pointer", "fetch its contents with `git lfs pull`"),
            [b'P', b'K', 3, 4, ..] => (
                "is a zip archive, such as `torch.save` writes",
                "save it with the safetensors package",
            ),
            _ => return fault,
        };
        Fault::Encoding { found, remedy }
    })
}

fn parse_header(file: &File, start: &[u8]) -> Result<(u64, Metadata), Fault> {
    // The parser aborts if it runs out of memory, and takes 32 bytes for each digit in a list.
    const BYTES_PER_BYTE: u64 = 48;
    const MAX_BYTES: u64 = 100_000_000;
    const WRONG_LENGTH: Fault = Fault::Encoding {
        found: "is not as long as its header says",
        remedy: "its download or copy may be incomplete",
    };
    let invalid = |cause| Fault::Damaged { what: "this is not a valid safetensors file", cause };
    let length =
        start.try_into().map(u64::from_le_bytes).ok().filter(|&length| length <= MAX_BYTES);
    let length = length.ok_or_else(|| invalid("it has no header of up to 100 MB".to_owned()))?;
    let data_bytes = file.metadata()?.len().checked_sub(8 + length).ok_or(WRONG_LENGTH)?;
    check_memory(length * BYTES_PER_BYTE)?;
    let mut text = Vec::new();
    file.take(length).read_to_end(&mut text)?;
    // Deserialising checks that the tensors lie back to back, and are as long as their shapes.
    let header: Metadata =
        serde_json::from_slice(&text).map_err(|error| invalid(error.to_string()))?;
    if header.data_len() as u64 == data_bytes {
        Ok((8 + length, header))
    } else {
        Err(WRONG_LENGTH)
    }
}
