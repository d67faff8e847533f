//! Gathers a CSR matrix's entries into blocks: first their pattern, and then their values.

use super::{block_grid, span};
use crate::memory::zeroed;
use crate::{Csr, CsrPattern, Element, FormatError};

/// Divides a column by a block size with a multiplication, which is exact below 2³¹.
#[derive(Clone, Copy)]
struct Divisor {
    multiplier: u64,
    shift: u32,
}

impl Divisor {
    #[inline]
    fn new(size: usize) -> Self {
        let shift = 31 + size.next_power_of_two().ilog2();
        Self { multiplier: (1_u64 << shift).div_ceil(size as u64), shift }
    }

    #[inline]
    fn divide(self, col: u32) -> usize {
        ((u64::from(col) * self.multiplier) >> self.shift) as usize
    }
}

/// The blocks that hold an entry.
pub(super) fn touched_blocks(entries: &CsrPattern, size: usize) -> Result<CsrPattern, FormatError> {
    let grid = block_grid(entries.shape, size)?;
    let divisor = Divisor::new(size);
    // For each block column, one more than the last block row that met it.
    let mut met = zeroed::<u32>(grid.cols())?;
    let mut offsets = zeroed::<u32>(grid.rows() + 1)?;
    // Room that stays unused is never touched, and so costs no memory.
    let most = entries.nnz().min(grid.rows().saturating_mul(grid.cols()));
    let mut columns = zeroed::<u32>(most + 1)?;
    let mut in_row = zeroed::<u32>(entries.nnz().min(grid.cols()) + 1)?;
    let mut count = 0;
    for (block_row, mark) in (0..grid.rows()).zip(1..) {
        let (first, mut above) = (count, &[][..]);
        for row in span(block_row, size, entries.shape.rows()) {
            let here = &entries.columns[entries.row_range(row)];
            if std::mem::replace(&mut above, here) == here {
                continue;
            }
            let here = distinct_blocks(here, divisor, &mut in_row);
            if *here == columns[first..count] {
                continue;
            }
            for &block_col in here {
                columns[count] = block_col;
                count += usize::from(std::mem::replace(&mut met[block_col as usize], mark) != mark);
            }
        }
        columns[first..count].sort_unstable();
        offsets[block_row + 1] = count as u32;
    }
    columns.truncate(count);
    columns.shrink_to_fit();
    Ok(CsrPattern { shape: grid, offsets, columns })
}

/// The block columns of one row, found without a branch. `found` has room for one more.
fn distinct_blocks<'a>(columns: &[u32], divisor: Divisor, found: &'a mut [u32]) -> &'a [u32] {
    let (mut count, mut previous) = (0, usize::MAX);
    for block_col in columns.iter().map(|&col| divisor.divide(col)) {
        found[count] = block_col as u32;
        count += usize::from(block_col != previous);
        previous = block_col;
    }
    &found[..count]
}

/// Writes each entry to its place among the zeroed `values` of the blocks that it touches.
#[inline(always)]
pub(super) fn fill_blocks<T: Element>(
    csr: &Csr<T>,
    blocks: &CsrPattern,
    size: usize,
    values: &mut [T],
) -> Result<(), FormatError> {
    let (divisor, area) = (Divisor::new(size), size.saturating_mul(size));
    // For each block column of the current block row, what takes a column to its place in a row.
    let mut shifts = zeroed::<u32>(blocks.shape.cols())?;
    for block_row in 0..blocks.shape.rows() {
        let own = blocks.row_range(block_row);
        if own.is_empty() {
            continue;
        }
        let (columns, band) =
            (&blocks.columns[own.clone()], &mut values[own.start * area..own.end * area]);
        let mut has_shifts = false;
        for (within, row) in span(block_row, size, csr.shape().rows()).enumerate() {
            let (row_columns, row_values) = csr.row(row);
            if row_values.len() == columns.len() * size {
                for (block, line) in band.chunks_exact_mut(area).zip(row_values.chunks_exact(size))
                {
                    block[within * size..][..size].copy_from_slice(line);
                }
                continue;
            }
            if !std::mem::replace(&mut has_shifts, true) {
                for (block, &col) in columns.iter().enumerate() {
                    shifts[col as usize] = (block * area).wrapping_sub(col as usize * size) as u32;
                }
            }
            let line = &mut band[within * size..];
            for (&col, &value) in row_columns.iter().zip(row_values) {
                line[shifts[divisor.divide(col)].wrapping_add(col) as usize] = value;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::MAX_EXTENT;

    #[test]
    fn division_is_exact_up_to_the_limit() {
        for size in (1..200).chain([65_535, 65_537, (1 << 30) + 1, MAX_EXTENT]) {
            let last = MAX_EXTENT / size * size;
            for col in [0, size - 1, size, last - 1, last, MAX_EXTENT] {
                assert_eq!(Divisor::new(size).divide(col as u32), col / size, "{col} / {size}");
            }
        }
    }
}
