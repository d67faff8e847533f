//! Lists the entries of blocks.

use sparse_format::Shape;

use super::Blocks;
use crate::runtime::entries::{Batcher, Entries, Room, Take};
use crate::runtime::pool::share;
use crate::simd::Stored;

impl<T: Stored> Entries for Blocks<T> {
    fn count(&self) -> usize {
        self.values.as_slice().len()
    }

    fn parts(&self) -> usize {
        self.cpu.threads()
    }

    fn list(&self, part: usize, take: Take<'_>) {
        let (size, rows, mut room) = (self.size, self.stream.rows(), Room::new());
        let (own, mut batcher) = (share(rows.len(), self.parts(), part), room.batcher(take));
        for row in rows.skip(own.start).take(own.len()) {
            for (block, block_col) in row.blocks().zip(row.block_columns()) {
                let (place, values) =
                    ([row.block_row(), block_col], &self.values.as_slice()[block * size * size..]);
                list_block(
                    self.shape,
                    (place, size),
                    |row, col| values[col * size + row],
                    &mut batcher,
                );
            }
        }
    }
}

/// Lists what lies inside the matrix of the block at this place in the grid.
#[inline(always)]
pub(super) fn list_block<T: Stored>(
    shape: Shape,
    (place, size): ([usize; 2], usize),
    value: impl Fn(usize, usize) -> T,
    batcher: &mut Batcher<'_, T::Accumulator>,
) {
    let [top, left] = place.map(|index| index * size);
    for row in 0..size.min(shape.rows() - top) {
        for col in 0..size.min(shape.cols() - left) {
            batcher.push(top + row, left + col, value(row, col).widen());
        }
    }
}
