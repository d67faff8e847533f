//! From a dense matrix to blocks: all that hold something, or those of the largest norm.

use tile_layout::{AsDense, DenseRef};

use super::norms::{Norms, Ranking};
use super::{block_grid, row_pieces, stored_count};
use crate::dense::DenseRows;
use crate::memory::{check_padding, zeroed};
use crate::shape::check_extent;
use crate::{Bsr, CsrPattern, Element, Format, FormatError, Shape};

impl<T: Element> Bsr<T> {
    /// Stores every block that has a non-zero.
    ///
    /// # Errors
    /// If `block_size` is zero, or the blocks would be too large.
    pub fn from_dense(
        dense: &(impl AsDense<T> + ?Sized),
        block_size: usize,
    ) -> Result<Self, FormatError> {
        Self::prune(dense, block_size, 1.0)
    }

    /// Keeps the `round(density * blocks)` blocks of the largest Frobenius norm, less any that are
    /// all zero. A block with a NaN outranks all others, and the earlier block in row-major order
    /// wins a tie.
    ///
    /// # Errors
    /// If `density` is not from 0 to 1, `block_size` is zero, or the blocks would be too large.
    pub fn prune(
        dense: &(impl AsDense<T> + ?Sized),
        block_size: usize,
        density: f64,
    ) -> Result<Self, FormatError> {
        let dense = dense.as_dense();
        let (pattern, mut rows) =
            (strongest_blocks(dense, block_size, density, Ranking::Norm)?, DenseRows::new(dense)?);
        let shape = rows.shape();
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

/// The pattern that [`Bsr::prune`] keeps, or the one that scores choose.
///
/// # Errors
/// As for that.
pub fn strongest_blocks<T: Element>(
    dense: DenseRef<'_, T>,
    block_size: usize,
    density: f64,
    ranking: Ranking,
) -> Result<CsrPattern, FormatError> {
    if !(0.0..=1.0).contains(&density) {
        return Err(FormatError::Density { density });
    }
    let grid = block_grid(Shape::new(dense.layout().rows(), dense.layout().cols()), block_size)?;
    let mut norms = Norms::new(dense, grid, block_size, ranking)?;
    let blocks = grid.rows().saturating_mul(grid.cols());
    let room = (density * blocks as f64).round() as usize;
    // The largest norm to be dropped. Blocks that tie with it take up what room is left.
    let (cutoff, above) = if room < blocks {
        ranked(&mut norms, room)
    } else {
        let non_zero = |row| norms.row(row).iter().filter(|&&norm| norm != 0).count();
        (0, (0..grid.rows()).map(non_zero).sum())
    };
    let mut ties = if cutoff == 0 { 0 } else { room - above };
    check_extent("blocks", above + ties)?;

    let (mut offsets, mut columns) = (zeroed(grid.rows() + 1)?, zeroed(above + ties)?);
    let mut kept = 0;
    for (block_row, end) in offsets[1..].iter_mut().enumerate() {
        for (block_col, &norm) in norms.row(block_row).iter().enumerate() {
            let is_tie_kept = (norm == cutoff) & (ties > 0);
            ties -= usize::from(is_tie_kept);
            // Writing every column and keeping some avoids a branch that cannot be predicted.
            if let Some(next) = columns.get_mut(kept) {
                *next = block_col as u32;
            }
            kept += usize::from((norm > cutoff) | is_tie_kept);
        }
        *end = kept as u32;
    }
    Ok(CsrPattern::new(grid, offsets, columns))
}

/// The norm at `rank` in falling order, and how many are larger. It is found a digit at a time, from
/// counts, so the norms need not be held or moved.
fn ranked<T: Element>(norms: &mut Norms<'_, T>, rank: usize) -> (u64, usize) {
    const DIGIT_BITS: usize = 16;
    let mut counts = vec![0_usize; 1 << DIGIT_BITS];
    let (mut found, mut known_bits, mut above) = (0, 0, 0);
    for shift in (0..64).step_by(DIGIT_BITS).rev() {
        counts.fill(0);
        for block_row in 0..norms.block_rows() {
            for norm in norms.row(block_row).iter().filter(|&norm| norm & known_bits == found) {
                counts[usize::from((norm >> shift) as u16)] += 1;
            }
        }
        let mut digit = counts.len() - 1;
        while above + counts[digit] <= rank {
            above += counts[digit];
            digit -= 1;
        }
        found |= (digit as u64) << shift;
        known_bits = u64::MAX << shift;
    }
    (found, above)
}
