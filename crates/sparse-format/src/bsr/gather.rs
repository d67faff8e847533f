//! Gathers a CSR matrix's entries into blocks: first their pattern, and then their values.

use super::{block_grid, span};
use crate::memory::{reserve, zeroed};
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
    // A bit for each block column that the current block row has met, and the words that have one.
    let mut met = zeroed::<u64>(grid.cols().div_ceil(64))?;
    let mut words = zeroed::<u32>(met.len() + 1)?;
    let mut offsets = zeroed::<u32>(grid.rows() + 1)?;
    // Room that stays unused is never touched, and so costs no memory.
    let mut columns = Vec::new();
    reserve(&mut columns, entries.nnz().min(grid.rows().saturating_mul(grid.cols())))?;
    for block_row in 0..grid.rows() {
        let (mut count, mut above) = (0, &[][..]);
        let mut mark = |word: usize, bits: u64| {
            words[count] = word as u32;
            count += usize::from(met[word] == 0);
            met[word] |= bits;
        };
        for row in span(block_row, size, entries.shape.rows()) {
            let here = &entries.columns[entries.row_range(row)];
            if here.is_empty() || std::mem::replace(&mut above, here) == here {
                continue;
            }
            let (mut word, mut bits) = (divisor.divide(here[0]) / 64, 0);
            for block_col in here.iter().map(|&col| divisor.divide(col)) {
                if block_col / 64 != word {
                    mark(word, bits);
                    (word, bits) = (block_col / 64, 0);
                }
                bits |= 1 << (block_col % 64);
            }
            mark(word, bits);
        }
        words[..count].sort_unstable();
        for &word in &words[..count] {
            let mut bits = std::mem::take(&mut met[word as usize]);
            while bits != 0 {
                columns.push(64 * word + bits.trailing_zeros());
                bits &= bits - 1;
            }
        }
        offsets[block_row + 1] = columns.len() as u32;
    }
    columns.shrink_to_fit();
    Ok(CsrPattern::new(grid, offsets, columns))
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
            let place = |col: u32| shifts[divisor.divide(col)].wrapping_add(col) as usize;
            // Where loads may not pass stores, as in many virtual machines, a look-up would wait for
            // the one before it. So a batch makes all of its own first.
            let (cols, given) = (row_columns.as_chunks::<8>(), row_values.as_chunks::<8>());
            for (cols, &given) in cols.0.iter().zip(given.0) {
                let places: [usize; 8] = std::array::from_fn(|entry| place(cols[entry]));
                (0..8).for_each(|entry| line[places[entry]] = given[entry]);
            }
            cols.1.iter().zip(given.1).for_each(|(&col, &value)| line[place(col)] = value);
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
