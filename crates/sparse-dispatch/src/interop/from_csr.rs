//! The way back to other crates' matrices.

use sparse_format::backend::zeroed;
use sparse_format::{Csr, Element, FormatError};

use crate::Result;

/// Another crate's sparse matrix, made from one of ours. Each has its crate's feature.
///
/// | Feature | Types |
/// |---|---|
/// | `sprs` | `CsMatI`, by rows |
/// | `faer` | `SparseRowMat` and `SparseColMat` |
/// | `nalgebra` | `CsrMatrix` and `CscMatrix` |
pub trait FromCsr<T>: Sized {
    /// Copies the matrix.
    ///
    /// # Errors
    /// If there is not enough memory, or the index type cannot count the offsets.
    fn from_csr(csr: &Csr<T>) -> Result<Self>;
}

/// A matrix's offsets, columns and values, with each number as `offset` or `index` gives it.
#[allow(clippy::type_complexity)]
pub(super) fn arrays<T: Element, O: bytemuck::Zeroable, I: bytemuck::Zeroable>(
    csr: &Csr<T>,
    offset: impl Fn(usize) -> O,
    index: impl Fn(usize) -> I,
) -> Result<(Vec<O>, Vec<I>, Vec<T>), FormatError> {
    fn mapped<E: Copy, U: bytemuck::Zeroable>(
        items: &[E],
        map: impl Fn(E) -> U,
    ) -> Result<Vec<U>, FormatError> {
        let mut all = zeroed(items.len())?;
        all.iter_mut().zip(items).for_each(|(to, &item)| *to = map(item));
        Ok(all)
    }
    Ok((
        mapped(csr.pattern().offsets(), |own| offset(own as usize))?,
        mapped(csr.pattern().columns(), |own| index(own as usize))?,
        mapped(csr.values(), |value| value)?,
    ))
}
