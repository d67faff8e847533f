//! The masks and the starts of `bitmap/layout.cuh`. The device moves the values itself.

use sparse_format::backend::{check_padding, zeroed};
use sparse_format::{CsrPattern, Format, FormatError};

use super::{ROWS, STREAM};

const WARPS: usize = 8;
const WORDS_PER_WARP: usize = 64;
const VALUES_PER_CHUNK: u32 = 8;

/// The words of the masks and then the starts, and how many values the layout has room for.
pub fn metadata(pattern: &CsrPattern) -> Result<(Vec<u32>, usize), FormatError> {
    let (rows, steps) = (pattern.shape().rows(), pattern.shape().cols().div_ceil(STREAM.step));
    let warps = rows.div_ceil(ROWS) * steps * WARPS;
    check_padding(Format::Bitmap, pattern.nnz(), warps * WORDS_PER_WARP, size_of::<u32>())?;
    let mut words = zeroed::<u32>(warps * (WORDS_PER_WARP + 1) + 1)?;
    let (masks, starts) = words.split_at_mut(warps * WORDS_PER_WARP);
    for row in 0..rows {
        for col in pattern.columns()[pattern.row_range(row)].iter().map(|&col| col as usize) {
            let step = row / ROWS * steps + col / STREAM.step;
            let (warp, lane) = (col / 64 % 2 * 4 + row / 32 % 4, row % 8 * 4 + col % 8 / 2);
            let (fragment, register) = (col / 16 % 4, col / 8 % 2 * 2 + row / 8 % 2);
            let word = (step * WARPS + warp) * WORDS_PER_WARP + 2 * lane + row / 16 % 2;
            masks[word] |= 1 << (8 * fragment + 2 * register + col % 2);
        }
    }
    for (warp, own) in masks.chunks(WORDS_PER_WARP).enumerate() {
        let values: u32 = own.iter().map(|mask| mask.count_ones()).sum();
        starts[warp + 1] = starts[warp] + values.div_ceil(VALUES_PER_CHUNK);
    }
    let room = starts[warps] as usize * VALUES_PER_CHUNK as usize;
    Ok((words, room))
}
