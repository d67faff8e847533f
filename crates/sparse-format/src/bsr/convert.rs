//! Between BSR and CSR, dense storage and the transpose. Values are only ever moved.

use super::gather::{fill_blocks, touched_blocks};
use super::{row_pieces, stored_count};
use crate::memory::{check_padding, zeroed};
use crate::sort::starts;
use crate::{Bsr, Csr, CsrPattern, Element, Format, FormatError};

impl<T: Element> Bsr<T> {
    /// Stores every block that has an entry, filled out with zeros.
    ///
    /// # Errors
    /// If `block_size` is zero, or the zeros would make the matrix both ten times larger and over
    /// 256 MiB.
    pub fn from_csr(csr: &Csr<T>, block_size: usize) -> Result<Self, FormatError> {
        let (shape, pattern) = (csr.shape(), touched_blocks(csr.pattern(), block_size)?);
        let stored = stored_count(pattern.nnz(), block_size);
        check_padding(Format::Bsr(block_size), csr.nnz(), stored, size_of::<T>())?;
        let mut values = zeroed(stored)?;
        // A constant size turns each copy of a small block's row into a move or two.
        match block_size {
            2 => fill_blocks(csr, &pattern, 2, &mut values),
            3 => fill_blocks(csr, &pattern, 3, &mut values),
            4 => fill_blocks(csr, &pattern, 4, &mut values),
            6 => fill_blocks(csr, &pattern, 6, &mut values),
            size => fill_blocks(csr, &pattern, size, &mut values),
        }?;
        Ok(Self { shape, block_size, pattern, values })
    }

    /// Converts, with an entry at every stored position inside the matrix.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        Csr::from_rows(self.shape, self.nnz(), |row| {
            let pieces = row_pieces(&self.pattern, self.block_size, self.shape.cols(), row);
            let entries = pieces.flat_map(|(cols, start)| cols.zip(&self.values[start..]));
            entries.map(|(col, &value)| (col as u32, value))
        })
    }

    /// Every element, row-major, with +0 outside the blocks.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_dense(&self) -> Result<Vec<T>, FormatError> {
        let width = self.shape.cols();
        let mut dense = zeroed(self.shape.rows().saturating_mul(width))?;
        for (row, line) in dense.chunks_exact_mut(width.max(1)).enumerate() {
            for (cols, start) in row_pieces(&self.pattern, self.block_size, width, row) {
                let stored = &self.values[start..start + cols.len()];
                line[cols].copy_from_slice(stored);
            }
        }
        Ok(dense)
    }

    /// The transpose, with the same block size.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn transposed(&self) -> Result<Self, FormatError> {
        let (grid, size) = (self.pattern.shape, self.block_size);
        let mut offsets = starts(grid.cols(), &self.pattern.columns)?;
        let (mut columns, mut values) = (zeroed(self.pattern.nnz())?, zeroed(self.values.len())?);
        for block_row in 0..grid.rows() {
            for block in self.pattern.row_range(block_row) {
                let next = &mut offsets[self.pattern.columns[block] as usize + 1];
                columns[*next as usize] = block_row as u32;
                let source = &self.values[block * size * size..][..size * size];
                let target = &mut values[*next as usize * size * size..][..size * size];
                for (col, line) in target.chunks_exact_mut(size).enumerate() {
                    line.iter_mut().enumerate().for_each(|(row, v)| *v = source[row * size + col]);
                }
                *next += 1;
            }
        }
        let pattern = CsrPattern::new(grid.transposed(), offsets, columns);
        Ok(Self { shape: self.shape.transposed(), block_size: size, pattern, values })
    }
}
