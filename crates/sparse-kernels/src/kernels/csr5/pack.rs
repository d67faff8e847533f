//! Points the segments of CSR5's tiles at rows, for `csr5/csr5.cuh`.

use bytemuck::{Pod, Zeroable};
use sparse_format::CsrPattern;

use crate::kernels::common::pack::segments::{ENTRIES, PackedTiles};
use crate::kernels::common::pack::split_rows::SplitRows;

const CONSECUTIVE: u32 = u32::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Pointer {
    row: u32,
    first_empty_offset: u32,
    carry: u32,
    carries_first: u16,
    carries_last: u16,
}

#[derive(Debug, Default)]
pub(crate) struct Pointers {
    pub tiles: Vec<Pointer>,
    pub empty_offsets: Vec<u32>,
    pub empty_rows: Vec<u32>,
    pub split: SplitRows,
}

impl Pointers {
    pub fn new<T>(pattern: &CsrPattern, tiles: &PackedTiles<T>) -> Self {
        let empty_rows = pattern.row_lengths().zip(0..).filter(|&(length, _)| length == 0);
        let mut pointers =
            Self { empty_rows: empty_rows.map(|(_, row)| row).collect(), ..Self::default() };
        let is_split = |row: u32| {
            let entries = pattern.row_range(row as usize);
            entries.start / ENTRIES != (entries.end - 1) / ENTRIES
        };
        for span in tiles.first_segments.windows(2) {
            let rows = &tiles.segment_rows[span[0] as usize..span[1] as usize];
            let (first, last) = (rows[0], rows[rows.len() - 1]);
            let mut first_empty_offset = CONSECUTIVE;
            if (last - first) as usize >= rows.len() {
                first_empty_offset = pointers.empty_offsets.len() as u32;
                pointers.empty_offsets.extend(rows.iter().map(|row| row - first));
            }
            let carry = pointers.split.carries();
            let [carries_first, carries_last] = [Some(first), (last != first).then_some(last)]
                .map(|row| row.filter(|&row| is_split(row)))
                .map(|row| row.map(|row| pointers.split.push_carry(row)).is_some().into());
            let pointer =
                Pointer { row: first, first_empty_offset, carry, carries_first, carries_last };
            pointers.tiles.push(pointer);
        }
        pointers
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    #[test]
    fn only_shared_rows_are_carried() {
        let lengths = [3, 0, 253, 300, 0, 9].into_iter().enumerate();
        let triplets = lengths.flat_map(|(row, n)| (0..n).map(move |col| (row, col, 1.0_f32)));
        let csr = Coo::from_triplets((6, 300), triplets).unwrap().to_csr().unwrap();
        let tiles = PackedTiles::new(&csr).unwrap();
        let pointers = Pointers::new(csr.pattern(), &tiles);
        assert_eq!((pointers.empty_rows, pointers.empty_offsets), (vec![1, 4], vec![0, 2, 0, 2]));
        let carried = pointers.tiles.iter().map(|tile| (tile.carries_first, tile.carries_last));
        assert_eq!(carried.collect::<Vec<_>>(), [(0, 0), (1, 0), (1, 0)]);
    }
}
