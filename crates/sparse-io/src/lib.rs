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

#![forbid(unsafe_code)]

mod error;
mod generator;
mod limits;
mod matrix_market;
mod npy;
mod output;
mod rows;
mod source;

pub use error::{Error, Fault};
pub use generator::Generator;
pub use matrix_market::read_matrix_market;
pub use npy::{DenseArray, npy_dtype, read_npy, write_npy_matrix, write_npy_vector};
pub use source::Source;
