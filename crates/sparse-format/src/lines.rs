//! Small jobs on the rows, columns and diagonal of a CSR matrix.

use std::ops::Range;

use num_traits::Zero;

use crate::error::check_length;
use crate::memory::{collected, copied, zeroed};
use crate::{Csr, CsrPattern, Element, FormatError};

impl<T: Element> Csr<T> {
    /// The entry at this position, if one is stored.
    pub fn get(&self, row: usize, col: usize) -> Option<T> {
        let (columns, values) = (row < self.shape().rows()).then(|| self.row(row))?;
        columns.binary_search(&col.try_into().ok()?).ok().map(|place| values[place])
    }

    /// The main diagonal, with zero where there is no entry.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn diagonal(&self) -> Result<Vec<T>, FormatError> {
        let len = self.shape().rows().min(self.shape().cols());
        collected(len, (0..len).map(|row| self.get(row, row).unwrap_or_default()))
    }

    /// Each row's sum, added in the order of its columns.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn row_sums(&self) -> Result<Vec<T::Accumulator>, FormatError> {
        let add = |sum: T::Accumulator, value: &T| sum + value.widen();
        let sums =
            (0..self.shape().rows()).map(|row| self.row(row).1.iter().fold(Zero::zero(), add));
        collected(sums.len(), sums)
    }

    /// Each column's sum, added in the order of its rows.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn column_sums(&self) -> Result<Vec<T::Accumulator>, FormatError> {
        let mut sums = zeroed(self.shape().cols())?;
        for (&col, value) in self.pattern().columns().iter().zip(self.values()) {
            sums[col as usize] += value.widen();
        }
        Ok(sums)
    }

    /// Multiplies each row by its own factor, and rounds as [`Element::narrow`] does.
    ///
    /// # Errors
    /// If there is not one factor for each row.
    pub fn scale_rows(&mut self, factors: &[T::Accumulator]) -> Result<(), FormatError> {
        check_length("row factors", self.shape().rows(), factors.len())?;
        let (pattern, values) = self.split_mut();
        for (row, &factor) in factors.iter().enumerate() {
            for value in &mut values[pattern.row_range(row)] {
                *value = T::narrow(value.widen() * factor);
            }
        }
        Ok(())
    }

    /// Multiplies each column by its own factor, and rounds as [`Element::narrow`] does.
    ///
    /// # Errors
    /// If there is not one factor for each column.
    pub fn scale_columns(&mut self, factors: &[T::Accumulator]) -> Result<(), FormatError> {
        check_length("column factors", self.shape().cols(), factors.len())?;
        let (pattern, values) = self.split_mut();
        for (&col, value) in pattern.columns().iter().zip(values) {
            *value = T::narrow(value.widen() * factors[col as usize]);
        }
        Ok(())
    }

    /// A copy of these rows.
    ///
    /// # Errors
    /// If they are not all in the matrix, or there is not enough memory.
    pub fn slice_rows(&self, rows: Range<usize>) -> Result<Self, FormatError> {
        let shape = self.shape();
        if rows.start > rows.end || rows.end > shape.rows() {
            return Err(FormatError::RowRange { rows, shape });
        }
        let offsets = &self.pattern().offsets()[rows.start..=rows.end];
        let entries = offsets[0] as usize..offsets[rows.len()] as usize;
        let pattern = CsrPattern::new(
            (rows.len(), shape.cols()).into(),
            collected(offsets.len(), offsets.iter().map(|offset| offset - offsets[0]))?,
            copied(&self.pattern().columns()[entries.clone()])?,
        );
        Ok(Self::from_canonical(pattern, copied(&self.values()[entries])?))
    }
}
