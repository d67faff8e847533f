//! Readers and writers for matrix files, and generators of test matrices.
//!
//! ```
//! use sparse_io::Source;
//!
//! // A path such as "bcsstk16.mtx.gz" works the same way.
//! let a = Source::new("poisson2d:3")?.read_csr::<f64>()?;
//! assert_eq!((a.shape().rows(), a.nnz()), (9, 33));
//! # Ok::<(), sparse_io::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | Read whatever a user names | [`Source`] |
//! | Read over two billion entries, or only some rows | [`Source::read_large`] or [`Source::read_rows`] |
//! | Read or write one kind of file, whatever its extension | the `read_` and `write_` functions |
//! | Read many tensors of a model | [`Checkpoint`] |
//! | Read or write complex values | The `complex` feature, and `sparse_format::Complex` as the element type |
//! | Rewrite a file | [`Conversion`] or [`Pruning`] |

#![forbid(unsafe_code)]

mod bands;
mod checkpoint;
mod compression;
mod conversion;
mod dense;
mod edge_list;
mod error;
mod export;
mod fit;
mod foreign;
mod generator;
mod inputs;
mod limits;
mod matrix_market;
mod npy;
mod npz;
mod output;
mod rows;
mod scalars;
mod smtx;
mod source;
mod threads;

pub use checkpoint::{
    Checkpoint, InputAxis, Pattern, PruneOptions, PrunedTensor, Pruning, Unprunable,
};
pub use conversion::Conversion;
pub use dense::DenseArray;
pub use error::{Error, Fault};
pub use generator::Generator;
pub use matrix_market::{read_matrix_market, write_matrix_market};
pub use npy::{read_npy, write_npy_matrix, write_npy_vector};
pub use npz::{read_npz, write_npz};
pub use smtx::read_smtx;
pub use source::Source;

/// What the `sparse` command needs. It is not API: any release may change it.
#[doc(hidden)]
pub mod command {
    pub use crate::checkpoint::Scales;
    pub use crate::error::{is_unprintable, printable};
    pub use crate::inputs::*;
    pub use crate::output::write_whole;
    pub use crate::scalars::Scalar;
    pub use crate::source::{check_room, has_ending};
    pub use crate::threads::start_threads;
}
