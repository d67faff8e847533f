//! Compressed sparse columns.

use crate::{Csr, Element, FormatError, Shape};

/// A matrix in compressed sparse columns, with each column's rows sorted and unique.
///
/// ```
/// use sparse_format::Csc;
///
/// let a = Csc::new((2, 2), vec![0, 1, 3], vec![0, 1, 0], vec![1.0, 3.0, 2.0])?;
/// assert_eq!(a.to_csr()?.values(), [1.0, 2.0, 3.0]);
/// # Ok::<(), sparse_format::FormatError>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Csc<T> {
    pub(crate) transpose: Csr<T>,
}

impl<T: Element> Csc<T> {
    /// Takes CSC arrays. Unsorted columns are sorted, duplicates are summed in the order given, and
    /// explicit zeros are kept. Like [`Csr::new`], it then remembers the order given.
    ///
    /// # Errors
    /// Names the first length, offset or row that does not fit `shape`.
    pub fn new(
        shape: impl Into<Shape>,
        offsets: Vec<u32>,
        rows: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let transpose = Csr::new(shape.into().check()?.transposed(), offsets, rows, values);
        Ok(Self { transpose: transpose.map_err(swap_axes)? })
    }

    /// Converts.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn from_csr(csr: &Csr<T>) -> Result<Self, FormatError> {
        Ok(Self { transpose: csr.transposed()? })
    }

    /// Converts.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        self.transpose.transposed()
    }

    /// The transpose in CSR, which has the same arrays, so nothing is copied.
    pub fn into_transposed(self) -> Csr<T> {
        self.transpose
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.transpose.shape().transposed()
    }

    /// The number of stored entries, explicit zeros included.
    pub fn nnz(&self) -> usize {
        self.transpose.nnz()
    }

    /// Where each column starts, and then where the last one ends.
    pub fn offsets(&self) -> &[u32] {
        self.transpose.pattern().offsets()
    }

    /// Each entry's row.
    pub fn rows(&self) -> &[u32] {
        self.transpose.pattern().columns()
    }

    /// The entries, by column and then by row.
    pub fn values(&self) -> &[T] {
        self.transpose.values()
    }
}

/// Restates an error about the transpose in the caller's terms.
pub(crate) fn swap_axes(error: FormatError) -> FormatError {
    match error {
        FormatError::WrongLength { what: "row offsets", expected, found } => {
            FormatError::WrongLength { what: "column offsets", expected, found }
        }
        FormatError::OffsetEnds { first, last, nnz, .. } => {
            FormatError::OffsetEnds { axis: "column", first, last, nnz }
        }
        FormatError::OffsetsDecrease { index, start, end, .. } => {
            FormatError::OffsetsDecrease { axis: "column", index, start, end }
        }
        FormatError::EntryOutOfRange { row, col, shape } => {
            FormatError::EntryOutOfRange { row: col, col: row, shape: shape.transposed() }
        }
        other => other,
    }
}
