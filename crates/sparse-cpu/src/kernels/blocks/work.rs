//! Cuts the block stream into items of similar cost, splitting the rows that are too long for one.

use std::ops::Range;

use sparse_format::{CsrPattern, WorkItem};

use crate::runtime::pool::share;

/// Items beyond one a thread let a fast thread help a slow one.
pub(crate) const ITEMS_PER_THREAD: usize = 16;
/// An item of fewer values costs too little to be worth claiming.
const MIN_ITEM_VALUES: usize = 8 << 10;
/// Keeps the items of a large matrix fine enough to be grouped by what the caches hold.
const MAX_ITEM_VALUES: usize = 256 << 10;

/// Every block row is either whole in exactly one item, or covered by consecutive pieces.
pub(super) struct WorkList {
    pub items: Vec<Item>,
    pub splits: Vec<Split>,
    pub pieces: usize,
}

/// Whole block rows, or a piece of one.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Item {
    pub block_rows: Range<usize>,
    /// The place in the stream of the first non-empty row from there on.
    pub record: usize,
    /// The number of blocks before that row.
    pub first_block: usize,
    pub piece: Option<Piece>,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub number: usize,
    /// Counted from the row's first block.
    pub blocks: Range<usize>,
}

/// A block row whose sums are those of its pieces, added in order.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Split {
    pub block_row: usize,
    pub pieces: Range<usize>,
}

impl WorkList {
    pub fn new(pattern: &CsrPattern, size: usize, threads: usize) -> Self {
        let (area, rows) = (size * size, pattern.shape().rows());
        let cost = pattern.nnz() * area + rows * size;
        let fair_share =
            (cost / (threads * ITEMS_PER_THREAD)).clamp(MIN_ITEM_VALUES, MAX_ITEM_VALUES);
        let items = cost.div_ceil(fair_share).max(1);
        let longest_whole = if threads > 1 { (2 * fair_share / area).max(1) } else { usize::MAX };

        let mut list = Self { items: Vec::new(), splits: Vec::new(), pieces: 0 };
        let mut record = 1;
        let item_at = |row: usize, record| Item {
            block_rows: row..row,
            record,
            first_block: pattern.offsets()[row] as usize,
            piece: None,
        };
        for band in WorkItem::balanced(pattern, 1, items).expect("there is at least one item") {
            let mut whole = item_at(band.block_rows().start, record);
            for block_row in band.block_rows() {
                let (count, own_record) = (pattern.row_range(block_row).len(), record);
                record += if count > 0 { 2 + count } else { 0 };
                if count <= longest_whole {
                    whole.block_rows.end += 1;
                    continue;
                }
                list.push_whole(std::mem::replace(&mut whole, item_at(block_row + 1, record)));
                let (first, parts) = (list.pieces, (count * area).div_ceil(fair_share).min(count));
                list.items.extend((0..parts).map(|part| Item {
                    block_rows: block_row..block_row + 1,
                    piece: Some(Piece { number: first + part, blocks: share(count, parts, part) }),
                    ..item_at(block_row, own_record)
                }));
                list.pieces += parts;
                list.splits.push(Split { block_row, pieces: first..list.pieces });
            }
            list.push_whole(whole);
        }
        list
    }

    fn push_whole(&mut self, item: Item) {
        if !item.block_rows.is_empty() {
            self.items.push(item);
        }
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Bsr;

    use super::*;

    #[test]
    fn only_a_long_row_is_split_and_only_for_several_threads() {
        let columns = (0..1).chain(0..400).chain(0..1).collect();
        let values = vec![0.0; 402 * 64];
        let matrix = Bsr::new((32, 3200), 8, vec![0, 1, 1, 401, 402], columns, values).unwrap();
        assert_eq!(WorkList::new(matrix.pattern(), 8, 1).splits, []);

        let list = WorkList::new(matrix.pattern(), 8, 2);
        assert_eq!(list.splits, [Split { block_row: 2, pieces: 0..4 }]);
        let pieces = list.items.iter().filter_map(|item| Some(item.piece.as_ref()?.blocks.clone()));
        assert_eq!(pieces.collect::<Vec<_>>(), [0..100, 100..200, 200..300, 300..400]);
        let last = Item { block_rows: 3..4, record: 406, first_block: 401, piece: None };
        assert_eq!(list.items.last(), Some(&last));
    }
}
