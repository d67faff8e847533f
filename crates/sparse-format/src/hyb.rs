//! ELL with an overflow list.

use crate::memory::zeroed;
use crate::{Coo, Csr, Element, Ell, Format, FormatError, Shape};

/// A matrix that keeps the start of each row in [`Ell`], and the rest in [`Coo`].
#[derive(Clone, Debug, PartialEq)]
pub struct Hyb<T> {
    ell: Ell<T>,
    overflow: Coo<T>,
}

impl<T: Element> Hyb<T> {
    /// Converts. The ELL part has `width` slots a row, or by default the
    /// [median row length](crate::CsrPattern::median_row_length), and a pitch that is a multiple of
    /// `alignment`.
    ///
    /// # Errors
    /// If `alignment` is zero, or padding would make the matrix both ten times larger and over
    /// 256 MiB.
    pub fn from_csr(
        csr: &Csr<T>,
        width: Option<usize>,
        alignment: usize,
    ) -> Result<Self, FormatError> {
        let width = width.unwrap_or_else(|| csr.pattern().median_row_length());
        let ell = Ell::from_heads(csr, width, alignment, Format::Hyb)?;
        let count = csr.nnz() - ell.nnz();
        let (mut rows, mut columns, mut values) = (zeroed(count)?, zeroed(count)?, zeroed(count)?);
        let mut start = 0;
        for (row, length) in csr.pattern().row_lengths().enumerate().filter(|row| row.1 > width) {
            let (row_columns, row_values) = csr.row(row);
            let end = start + length - width;
            rows[start..end].fill(row as u32);
            columns[start..end].copy_from_slice(&row_columns[width..]);
            values[start..end].copy_from_slice(&row_values[width..]);
            start = end;
        }
        Ok(Self { ell, overflow: Coo::new(csr.shape(), rows, columns, values)? })
    }

    /// Converts back, without the padding.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        let (rest, mut next) = (&self.overflow, 0);
        Csr::from_rows(self.shape(), self.nnz(), |row| {
            let first = next;
            next += rest.rows()[first..].iter().take_while(|&&at| at as usize == row).count();
            self.ell.row(row).chain((first..next).map(|at| (rest.columns()[at], rest.values()[at])))
        })
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.ell.shape()
    }

    /// The number of entries in both parts, without the padding.
    pub fn nnz(&self) -> usize {
        self.ell.nnz() + self.overflow.nnz()
    }

    /// The first entries of each row.
    pub fn ell(&self) -> &Ell<T> {
        &self.ell
    }

    /// The other entries, by row and then by column.
    pub fn overflow(&self) -> &Coo<T> {
        &self.overflow
    }
}
