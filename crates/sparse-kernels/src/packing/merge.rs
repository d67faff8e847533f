//! Cuts a CSR matrix into tiles of equal work, for `spmv/csr_merge.cuh`.
//!
//! A tile ends with a row wherever that wastes little of it. So only long rows are ever split, and
//! most matrices need neither scratch nor a second launch.

use bytemuck::{Pod, Zeroable};

use super::CSR_ALIGNMENT;

/// The entries that a block loads, counted from an aligned one.
const SLOTS: usize = 1024;
/// The entries and row ends that a block walks.
const STEPS: usize = 1152;
/// The most room that a tile leaves unused in order not to split a row.
const SLACK: usize = SLOTS / 8;
/// The most parts that the lanes of a short row in `spmv/sum_carries.cuh` load in one round.
const SHORT_ROW_CARRIES: u32 = 64;

/// Where a tile starts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tile {
    row: u32,
    entry: u32,
    /// How many carries the earlier tiles write.
    carry: u32,
    starts_mid_row: u32,
}

/// A row that several tiles share, and where their parts of its sum lie.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct SplitRow {
    row: u32,
    first_carry: u32,
    end_carry: u32,
}

impl SplitRow {
    fn is_long(&self) -> bool {
        self.end_carry - self.first_carry > SHORT_ROW_CARRIES
    }
}

#[derive(Debug)]
pub(crate) struct Partition {
    /// Every tile, and then the end of the matrix.
    pub tiles: Vec<Tile>,
    /// The long ones come first.
    pub split_rows: Vec<SplitRow>,
    pub long_rows: usize,
    pub carries: usize,
}

impl Partition {
    /// Takes the offsets of a valid CSR matrix.
    pub fn new(offsets: &[u32]) -> Self {
        let mut tile = Tile::default();
        let mut tiles = vec![tile];
        let mut split_rows = Vec::new();
        let mut first_carry = 0;
        while (tile.row as usize) < offsets.len() - 1 {
            let (row, entry) = tile_end(offsets, tile.row as usize, tile.entry as usize);
            let (row, entry) = (row as u32, entry as u32);
            let mut carry = tile.carry;
            if tile.starts_mid_row != 0 && row > tile.row {
                carry += 1;
                split_rows.push(SplitRow { row: tile.row, first_carry, end_carry: carry });
                first_carry = carry;
            }
            let starts_mid_row = u32::from(entry > offsets[row as usize]);
            tile = Tile { row, entry, carry: carry + starts_mid_row, starts_mid_row };
            tiles.push(tile);
        }
        split_rows.sort_by_key(|split| !split.is_long());
        let long_rows = split_rows.partition_point(SplitRow::is_long);
        Self { tiles, split_rows, long_rows, carries: tile.carry as usize }
    }
}

/// The row and entry at which the next tile starts.
fn tile_end(offsets: &[u32], row: usize, entry: usize) -> (usize, usize) {
    let entry_limit = entry - entry % CSR_ALIGNMENT + SLOTS;
    let step_limit = row + entry + STEPS;
    let fitting = offsets[row + 1..].iter().zip(row + 1..).take_while(|&(&end, end_row)| {
        end as usize <= entry_limit && end_row + end as usize <= step_limit
    });
    let end_row = row + fitting.count();
    let reached = entry.max(offsets[end_row] as usize);
    let room = entry_limit.min(step_limit - end_row) - reached;
    match offsets.get(end_row + 1) {
        // The row's last entry stays behind, so that its end never opens a tile alone.
        Some(&end) if room > SLACK => (end_row, (reached + room).min(end as usize - 1)),
        _ => (end_row, reached),
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::MAX_EXTENT;

    use super::*;

    /// Partitions, and checks all that the two kernels assume.
    fn partition(lengths: &[usize]) -> Partition {
        let mut offsets = vec![0];
        for &length in lengths {
            offsets.push(offsets[offsets.len() - 1] + length as u32);
        }
        let partition = Partition::new(&offsets);
        let last = partition.tiles[partition.tiles.len() - 1];
        assert_eq!((last.row as usize, last.entry), (lengths.len(), offsets[lengths.len()]));

        let mut row_of_carry = Vec::new();
        for &[tile, next] in partition.tiles.array_windows() {
            let steps = (next.row - tile.row + next.entry - tile.entry) as usize;
            let slots = (next.entry - tile.entry) as usize + tile.entry as usize % CSR_ALIGNMENT;
            assert!((1..=STEPS).contains(&steps) && slots <= SLOTS, "{tile:?} to {next:?}");
            let is_full = steps + SLACK >= STEPS || slots + SLACK >= SLOTS;
            assert!(is_full || next == last, "{tile:?} to {next:?}");
            assert_eq!(tile.starts_mid_row != 0, tile.entry > offsets[tile.row as usize]);
            assert_eq!(tile.carry as usize, row_of_carry.len());
            row_of_carry
                .extend((tile.starts_mid_row != 0 && next.row > tile.row).then_some(tile.row));
            row_of_carry.extend((next.starts_mid_row != 0).then_some(next.row));
        }
        assert_eq!(partition.carries, row_of_carry.len());

        let mut summed_into = vec![u32::MAX; partition.carries];
        for (index, split) in partition.split_rows.iter().enumerate() {
            summed_into[split.first_carry as usize..split.end_carry as usize].fill(split.row);
            assert_eq!(split.is_long(), index < partition.long_rows);
        }
        assert_eq!(summed_into, row_of_carry);
        partition
    }

    #[test]
    fn empty_rows_count_as_work() {
        assert_eq!(partition(&[]).tiles.len(), 1);
        assert_eq!(partition(&[0; STEPS]).tiles.len(), 2);
        assert_eq!(partition(&[0; STEPS + 1]).tiles.len(), 3);
    }

    #[test]
    fn short_rows_are_never_split() {
        for length in 0..=SLACK {
            assert_eq!(partition(&[length; 700]).carries, 0, "{length}");
        }
    }

    #[test]
    fn a_row_may_end_anywhere_near_a_limit() {
        for empty_rows in [0, 1, SLACK - 1, SLACK, SLACK + 1, 500] {
            for length in (STEPS - 504..STEPS - 496).chain(SLOTS - 9..SLOTS + 9) {
                partition(&[vec![3], vec![0; empty_rows], vec![length, 0, length]].concat());
            }
        }
    }

    #[test]
    fn skewed_rows_give_valid_tiles() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let lengths: Vec<_> = (0..300).map(|_| rng.usize(..1 << 18) >> rng.u32(..40)).collect();
            partition(&lengths);
        }
    }

    #[test]
    fn the_largest_matrix_does_not_overflow() {
        let partition = partition(&[2000, 0, MAX_EXTENT - 2001, 1]);
        let rows: Vec<_> = partition.split_rows.iter().map(|split| split.row).collect();
        assert_eq!((rows, partition.long_rows), (vec![2, 0], 1));
    }
}
