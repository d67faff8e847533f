//! ELL.

use crate::memory::{check_padding, zeroed};
use crate::{Csr, Element, Format, FormatError, Shape};

/// A matrix whose rows all have as many slots as the longest has entries.
///
/// Entry `slot` of `row` lies at `slot * pitch + row`. A row's unused slots come last, and hold the
/// column [`PADDING`](Self::PADDING) and the value zero, as do the rows that fill out the pitch.
#[derive(Clone, Debug, PartialEq)]
pub struct Ell<T> {
    shape: Shape,
    nnz: usize,
    width: usize,
    pitch: usize,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Element> Ell<T> {
    /// The column of a slot that holds no entry.
    pub const PADDING: u32 = u32::MAX;

    /// Converts. The pitch is the number of rows, rounded up to a multiple of `alignment`.
    ///
    /// # Errors
    /// If `alignment` is zero, or padding would make the matrix both ten times larger and over
    /// 256 MiB.
    pub fn from_csr(csr: &Csr<T>, alignment: usize) -> Result<Self, FormatError> {
        let longest = csr.pattern().row_lengths().max().unwrap_or(0);
        Self::from_heads(csr, longest, alignment, Format::Ell)
    }

    /// Takes the first `width` entries of each row, for a matrix in `format` that keeps the rest.
    pub(crate) fn from_heads(
        csr: &Csr<T>,
        width: usize,
        alignment: usize,
        format: Format,
    ) -> Result<Self, FormatError> {
        if alignment == 0 {
            return Err(FormatError::Zero { what: "alignment" });
        }
        let shape = csr.shape();
        let pitch = shape.rows().next_multiple_of(alignment);
        let nnz = csr.pattern().row_lengths().map(|length| length.min(width)).sum();
        let slots = pitch.saturating_mul(width);
        let stored = slots.saturating_add(csr.nnz() - nnz);
        check_padding(format, csr.nnz(), stored, size_of::<u32>() + size_of::<T>())?;

        let mut columns = zeroed(slots)?;
        columns.fill(Self::PADDING);
        let mut values = zeroed(slots)?;
        for row in 0..shape.rows() {
            let (row_columns, row_values) = csr.row(row);
            for (slot, (&col, &value)) in (0..width).zip(row_columns.iter().zip(row_values)) {
                (columns[slot * pitch + row], values[slot * pitch + row]) = (col, value);
            }
        }
        Ok(Self { shape, nnz, width, pitch, columns, values })
    }

    /// Converts back, without the padding.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        Csr::from_rows(self.shape, self.nnz, |row| self.row(row))
    }

    pub(crate) fn row(&self, row: usize) -> impl Iterator<Item = (u32, T)> {
        let places = (0..self.width).map(move |slot| slot * self.pitch + row);
        let slots = places.map(|place| (self.columns[place], self.values[place]));
        slots.take_while(|&(col, _)| col != Self::PADDING)
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of entries, without the padding.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// The number of slots in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The distance from one of a row's slots to the next.
    pub fn pitch(&self) -> usize {
        self.pitch
    }

    /// Each slot's column, or [`PADDING`](Self::PADDING).
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// Each slot's value.
    pub fn values(&self) -> &[T] {
        &self.values
    }
}
