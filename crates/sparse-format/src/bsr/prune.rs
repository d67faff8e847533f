//! From a dense matrix to blocks: all that hold something, or those of the largest norm.

use tile_layout::{AsDense, DenseRef};

use super::{block_grid, row_pieces, span, stored_count};
use crate::dense::DenseRows;
use crate::memory::{check_padding, zeroed};
use crate::shape::check_extent;
use crate::{Bsr, CsrPattern, Dtype, Element, Format, FormatError, Shape};

impl<T: Element> Bsr<T> {
    /// Stores every block that has a non-zero.
    ///
    /// # Errors
    /// If `block_size` is zero, or the blocks would be too large.
    pub fn from_dense(dense: &impl AsDense<T>, block_size: usize) -> Result<Self, FormatError> {
        Self::prune(dense, block_size, 1.0)
    }

    /// Keeps the `round(density * blocks)` blocks of the largest Frobenius norm, less any that are
    /// all zero. A block with a NaN outranks all others, and the earlier block in row-major order
    /// wins a tie.
    ///
    /// # Errors
    /// If `density` is not from 0 to 1, `block_size` is zero, or the blocks would be too large.
    pub fn prune(
        dense: &impl AsDense<T>,
        block_size: usize,
        density: f64,
    ) -> Result<Self, FormatError> {
        if !(0.0..=1.0).contains(&density) {
            return Err(FormatError::Density { density: density.to_string() });
        }
        let mut rows = DenseRows::new(dense.as_dense())?;
        let shape = rows.shape();
        let grid = block_grid(shape, block_size)?;
        let pattern = strongest(&block_norms(dense.as_dense(), grid, block_size)?, grid, density)?;

        let stored = stored_count(pattern.nnz(), block_size);
        let elements = shape.rows().saturating_mul(shape.cols());
        check_padding(Format::Bsr(block_size), elements, stored, size_of::<T>())?;
        let mut values = zeroed(stored)?;
        for row in 0..shape.rows() {
            let line = rows.row(row);
            for (cols, start) in row_pieces(&pattern, block_size, shape.cols(), row) {
                values[start..start + cols.len()].copy_from_slice(&line[cols]);
            }
        }
        Ok(Self { shape, block_size, pattern, values })
    }
}

/// Each block's norm, row-major, as bits that sort like it, with NaN on top.
fn block_norms<T: Element>(
    dense: DenseRef<'_, T>,
    grid: Shape,
    size: usize,
) -> Result<Vec<u64>, FormatError> {
    let mut rows = DenseRows::new(dense)?;
    let shape = rows.shape();
    let mut norms = zeroed(grid.rows().saturating_mul(grid.cols()))?;
    // Summing down the columns first vectorises for any block size.
    let mut squares = zeroed::<f64>(shape.cols())?;
    for (block_row, norms) in norms.chunks_exact_mut(grid.cols().max(1)).enumerate() {
        let lines = span(block_row, size, shape.rows());
        squares.fill(0.0);
        for row in lines.clone() {
            for (sum, value) in squares.iter_mut().zip(rows.row(row)) {
                let value = value.to_f64();
                *sum += value * value;
            }
        }
        for (block_col, (bits, squares)) in norms.iter_mut().zip(squares.chunks(size)).enumerate() {
            let sum: f64 = squares.iter().sum();
            // Only the square of an f64 can overflow or vanish.
            let norm = if T::DTYPE == Dtype::F64 && !sum.is_normal() && !sum.is_nan() {
                let cols = span(block_col, size, shape.cols());
                let places = lines.clone().flat_map(|row| cols.clone().map(move |col| (row, col)));
                let values = places.filter_map(|(row, col)| Some(dense.get(row, col)?.to_f64()));
                values.filter(|&value| value != 0.0).fold(0.0, f64::hypot)
            } else {
                sum.sqrt()
            };
            *bits = if norm.is_nan() { u64::MAX } else { norm.to_bits() };
        }
    }
    Ok(norms)
}

/// Where the largest non-zero norms are.
fn strongest(norms: &[u64], grid: Shape, density: f64) -> Result<CsrPattern, FormatError> {
    let non_zero = norms.iter().filter(|&&norm| norm != 0).count();
    let count = non_zero.min((density * norms.len() as f64).round() as usize);
    check_extent("blocks", count)?;
    // The largest norm to be dropped. Blocks that tie with it take up what room is left.
    let cutoff = if count == non_zero {
        0
    } else {
        let mut ranked = zeroed(norms.len())?;
        ranked.copy_from_slice(norms);
        *ranked.select_nth_unstable(norms.len() - 1 - count).1
    };
    let mut ties = count - norms.iter().filter(|&&norm| norm > cutoff).count();

    let (mut offsets, mut columns) = (zeroed(grid.rows() + 1)?, zeroed(count)?);
    let mut kept = 0;
    for (block_row, norms) in norms.chunks_exact(grid.cols().max(1)).enumerate() {
        for (block_col, &norm) in norms.iter().enumerate() {
            if norm > cutoff || (norm == cutoff && ties > 0) {
                ties -= usize::from(norm == cutoff);
                columns[kept] = block_col as u32;
                kept += 1;
            }
        }
        offsets[block_row + 1] = kept as u32;
    }
    Ok(CsrPattern { shape: grid, offsets, columns })
}
