//! NumPy's `.npy` files.

mod header;
mod read;
mod write;

use std::path::Path;

use sparse_format::{Element, Matrix};

use crate::dense::{Packing, to_sparse};
use crate::fit::Fit;
use crate::scalars::Scalar;
use crate::{Error, Fault};
pub(crate) use header::{Header, read_header, type_name};
pub use read::read_npy;
pub(crate) use read::{read_declared, read_pieces, scalar, shape};
pub(crate) use write::write_header;
pub use write::{write_npy_matrix, write_npy_vector};

/// Reads a 2-D file and drops its zeros.
pub(crate) fn read_sparse<T: Element>(
    path: &Path,
    packing: Packing,
    fit: Fit,
) -> Result<(Matrix<T>, Scalar), Error> {
    let (array, scalar) = read_declared::<T>(path, fit)?;
    if array.is_vector {
        let shape = vec![array.layout.rows() as u64];
        return Err(Fault::Rank { expected: "a 2-D", shape }.in_file(path));
    }
    Ok((to_sparse(&array, packing).map_err(|fault| fault.in_file(path))?, scalar))
}
