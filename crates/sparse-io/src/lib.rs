//! Readers and writers for matrix files, and generators of test matrices.
//!
//! ```
//! use sparse_io::Source;
//!
//! // A path such as "bcsstk16.mtx.gz" works the same way.
//! let a = Source::new("poisson2d:3".as_ref())?.load::<f64>()?;
//! assert_eq!((a.shape().rows(), a.nnz()), (9, 33));
//! # Ok::<(), sparse_io::Error>(())
//! ```

// The one exception maps a safetensors file.
#![deny(unsafe_code)]

mod checkpoint;
mod conversion;
mod dense;
mod error;
mod export;
mod fit;
mod generator;
mod limits;
mod matrix_market;
mod npy;
mod npz;
mod output;
mod rows;
mod scalars;
mod smtx;
mod source;

pub use checkpoint::{Checkpoint, Pattern, PrunedTensor, Pruning, Unprunable};
pub use conversion::Conversion;
pub use dense::DenseArray;
pub use error::{Error, Fault};
pub use generator::Generator;
pub use matrix_market::{read_matrix_market, write_matrix_market};
pub use npy::{npy_dtype, read_npy, write_npy_matrix, write_npy_vector};
pub use npz::{read_npz, write_npz};
pub use output::write_whole;
pub use smtx::read_smtx;
pub use source::Source;
