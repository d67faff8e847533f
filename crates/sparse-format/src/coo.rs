//! Coordinate lists.

use crate::borrowed::Words;
use crate::csr::Excess;
use crate::error::check_length;
use crate::memory::reserve;
use crate::pattern::first_out_of_range;
use crate::shape::check_extent;
use crate::sort::sort;
use crate::{Csr, Element, FormatError, Shape};

/// A matrix as a list of entries in any order. Entries at the same position add up.
#[derive(Clone, Debug, PartialEq)]
pub struct Coo<T> {
    shape: Shape,
    rows: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Element> Coo<T> {
    /// Takes each entry's row, column and value.
    ///
    /// # Errors
    /// If the lengths differ, or an entry lies outside `shape`.
    pub fn new(
        shape: impl Into<Shape>,
        rows: Vec<u32>,
        columns: Vec<u32>,
        values: Vec<T>,
    ) -> Result<Self, FormatError> {
        let shape = shape.into().check()?;
        check_extent("entries", rows.len())?;
        check_length("column indices", rows.len(), columns.len())?;
        check_length("values", rows.len(), values.len())?;
        let outside = first_out_of_range(Words::Narrow(&rows), shape.rows())
            .or_else(|| first_out_of_range(Words::Narrow(&columns), shape.cols()));
        if let Some(entry) = outside {
            let (row, col) = (rows[entry] as usize, columns[entry] as usize);
            return Err(FormatError::EntryOutOfRange { row, col, shape });
        }
        Ok(Self { shape, rows, columns, values })
    }

    /// Collects `(row, column, value)` entries.
    ///
    /// # Errors
    /// If an entry lies outside `shape`, or there is not enough memory.
    pub fn from_triplets(
        shape: impl Into<Shape>,
        triplets: impl IntoIterator<Item = (usize, usize, T)>,
    ) -> Result<Self, FormatError> {
        let mut coo = Self::empty(shape)?;
        triplets.into_iter().try_for_each(|(row, col, value)| coo.push(row, col, value))?;
        Ok(coo)
    }

    /// A matrix without entries, to [`push`](Self::push) them onto.
    ///
    /// # Errors
    /// If `shape` is past the limits.
    pub fn empty(shape: impl Into<Shape>) -> Result<Self, FormatError> {
        Self::new(shape, Vec::new(), Vec::new(), Vec::new())
    }

    /// Adds an entry, or adds to one.
    ///
    /// # Errors
    /// If it lies outside the matrix, or there is no room for it. The matrix is then unchanged.
    #[inline]
    pub fn push(&mut self, row: usize, col: usize, value: T) -> Result<(), FormatError> {
        if row >= self.shape.rows() || col >= self.shape.cols() {
            return Err(FormatError::EntryOutOfRange { row, col, shape: self.shape });
        }
        check_extent("entries", self.nnz() + 1)?;
        reserve(&mut self.rows, 1)?;
        reserve(&mut self.columns, 1)?;
        reserve(&mut self.values, 1)?;
        self.rows.push(row as u32);
        self.columns.push(col as u32);
        self.values.push(value);
        Ok(())
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of entries listed, duplicates included.
    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    /// Each entry's row.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Each entry's column.
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// Each entry's value.
    pub fn values(&self) -> &[T] {
        &self.values
    }

    /// Each entry's value, to change in place.
    pub fn values_mut(&mut self) -> &mut [T] {
        &mut self.values
    }

    /// Every `(row, column, value)`, in the order given.
    pub fn triplets(&self) -> impl ExactSizeIterator<Item = (usize, usize, T)> + Clone {
        (0..self.nnz()).map(|i| (self.rows[i] as usize, self.columns[i] as usize, self.values[i]))
    }

    /// Sorts the entries, and sums duplicates in the order given. Explicit zeros are kept.
    ///
    /// # Errors
    /// If there is not enough memory, or duplicates of an integer or `e4m3` add up past its range.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        self.sorted(Excess::Refuse)
    }

    /// The same, with a choice for such sums. It is not API.
    #[doc(hidden)]
    pub fn sorted(&self, excess: Excess) -> Result<Csr<T>, FormatError> {
        let entries = self.rows.iter().zip(&self.columns).zip(&self.values);
        sort(
            excess,
            self.shape,
            &self.rows,
            entries.map(|((&row, &col), &value)| (row, col, value)),
        )
    }
}
