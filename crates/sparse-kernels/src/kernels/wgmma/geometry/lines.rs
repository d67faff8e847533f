//! Which operands divide into lines of aligned 16-byte pieces, as the copy engine (TMA) needs of X.

use sparse_format::Dtype;
use tile_layout::DenseLayout;

const PIECE_BYTES: usize = 16;
const PITCH_LIMIT: u64 = 1 << 40;
/// Coordinates are signed 32-bit numbers, and the last tile reaches past the edge.
const LONGEST_SIDE: usize = (1 << 31) - 512;

/// A dense operand as equally spaced lines of adjacent elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lines {
    /// Whether the lines are rows, rather than columns.
    pub by_rows: bool,
    pub length: usize,
    pub count: usize,
    pub pitch_bytes: usize,
}

impl Lines {
    /// The lines of X, if a tensor map can describe them and `wgmma` can read them.
    pub fn of_x(dtype: Dtype, x: DenseLayout, address: usize) -> Option<Self> {
        let size = dtype.size();
        // `wgmma` transposes only 16-bit elements.
        let by_rows = || Self::along(true, size, x, address).filter(|_| size == 2);
        Self::along(false, size, x, address).or_else(by_rows).filter(|lines| {
            (lines.pitch_bytes as u64) < PITCH_LIMIT
                && lines.length.max(lines.count) <= LONGEST_SIDE
        })
    }

    /// The rows or columns, if each is contiguous, starts on a piece and ends before the next.
    pub fn along(by_rows: bool, size: usize, layout: DenseLayout, address: usize) -> Option<Self> {
        let columns = if by_rows { layout.transposed() } else { layout };
        let (length, count) = (columns.rows(), columns.cols());
        let line_bytes = length.checked_mul(size)?;
        let pitch_bytes = match count {
            1 => line_bytes.checked_next_multiple_of(PIECE_BYTES)?,
            _ => columns.col_stride().checked_mul(size)?,
        };
        let is_aligned = (address | pitch_bytes).is_multiple_of(PIECE_BYTES);
        (columns.has_contiguous_columns() && is_aligned && pitch_bytes >= line_bytes)
            .then_some(Self { by_rows, length, count, pitch_bytes })
    }
}

/// An empty X is never read.
pub(crate) fn can_address(dtype: Dtype, x: DenseLayout, address: usize) -> bool {
    (x.is_empty() && x.cols() <= LONGEST_SIDE) || Lines::of_x(dtype, x, address).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hopper_takes_only_what_a_tensor_map_describes() {
        for (dtype, x, address, by_rows) in [
            (Dtype::F16, DenseLayout::col_major(40, 3), 16, Some(false)),
            (Dtype::F16, DenseLayout::col_major(40, 3), 8, None),
            (Dtype::F16, DenseLayout::col_major(36, 3), 0, None),
            (Dtype::F16, DenseLayout::strided(36, 3, 1, 40), 0, Some(false)),
            (Dtype::F16, DenseLayout::vector(36), 0, Some(false)),
            (Dtype::F16, DenseLayout::row_major(36, 8), 0, Some(true)),
            (Dtype::F16, DenseLayout::row_major(36, 12), 0, None),
            (Dtype::F16, DenseLayout::strided(36, 1, 8, 1), 0, Some(true)),
            (Dtype::F16, DenseLayout::strided(36, 8, 16, 2), 0, None),
            (Dtype::F16, DenseLayout::strided(32, 8, 1, 0), 0, None),
            (Dtype::F16, DenseLayout::strided(32, 8, 1, 8), 0, None),
            (Dtype::F16, DenseLayout::col_major(8, 1 << 31), 0, None),
            (Dtype::I8, DenseLayout::col_major(48, 3), 0, Some(false)),
            (Dtype::I8, DenseLayout::col_major(40, 3), 0, None),
            (Dtype::E4m3, DenseLayout::row_major(32, 16), 0, None),
        ] {
            let found = Lines::of_x(dtype, x, address).map(|lines| lines.by_rows);
            assert_eq!(found, by_rows, "{dtype} {x} at {address}");
        }
        assert!(can_address(Dtype::I8, DenseLayout::row_major(0, 7), 1));
    }
}
