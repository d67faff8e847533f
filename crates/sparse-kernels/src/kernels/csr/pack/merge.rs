//! Cuts a CSR matrix into tiles of equal work, for `csr/merge.cuh` and `csr/wide.cuh`.
//!
//! A tile ends with a row wherever that wastes little of it. So only long rows are ever split, and
//! most matrices need neither scratch nor a second launch.

use bytemuck::{Pod, Zeroable};

use crate::kernels::common::pack::split_rows::SplitRows;
use crate::kernels::csr::geometry::{CSR_ALIGNMENT, MERGE_SLOTS};

/// The most that a tile holds.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    /// The entries that a block loads, counted from an aligned one.
    pub slots: usize,
    /// Entries and row ends together.
    pub steps: usize,
    /// The rows that it ends or has entries of.
    pub rows: usize,
    /// The room that it leaves unused in order not to split a row.
    pub slack: usize,
}

impl Limits {
    pub const CSR_MERGE: Self = Self { slots: MERGE_SLOTS, steps: 1152, rows: 1152, slack: 128 };
}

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

#[derive(Debug)]
pub(crate) struct Partition {
    /// Every tile, and then the end of the matrix.
    pub tiles: Vec<Tile>,
    pub split: SplitRows,
}

impl Partition {
    /// Takes the offsets of a valid CSR matrix.
    pub fn new(offsets: &[u32], limits: Limits) -> Self {
        let mut tile = Tile::default();
        let (mut tiles, mut split) = (vec![tile], SplitRows::default());
        while (tile.row as usize) < offsets.len() - 1 {
            let (row, entry) = tile_end(offsets, tile.row as usize, tile.entry as usize, limits);
            let (row, entry) = (row as u32, entry as u32);
            if tile.starts_mid_row != 0 && row > tile.row {
                split.push_carry(tile.row);
            }
            let starts_mid_row = entry > offsets[row as usize];
            if starts_mid_row {
                split.push_carry(row);
            }
            tile =
                Tile { row, entry, carry: split.carries(), starts_mid_row: starts_mid_row.into() };
            tiles.push(tile);
        }
        Self { tiles, split }
    }
}

/// The row and entry at which the next tile starts.
fn tile_end(offsets: &[u32], row: usize, entry: usize, limits: Limits) -> (usize, usize) {
    let entry_limit = entry - entry % CSR_ALIGNMENT + limits.slots;
    let (step_limit, row_limit) = (row + entry + limits.steps, row + limits.rows);
    let fitting =
        offsets[row + 1..].iter().zip(row + 1..=row_limit).take_while(|&(&end, end_row)| {
            end as usize <= entry_limit && end_row + end as usize <= step_limit
        });
    let end_row = row + fitting.count();
    let reached = entry.max(offsets[end_row] as usize);
    let room = entry_limit.min(step_limit - end_row) - reached;
    match offsets.get(end_row + 1) {
        // The row's last entry stays behind, so that its end never opens a tile alone.
        Some(&end) if room > limits.slack && end_row < row_limit => {
            (end_row, (reached + room).min(end as usize - 1))
        }
        _ => (end_row, reached),
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::MAX_EXTENT;

    use super::*;

    const SLOTS: usize = Limits::CSR_MERGE.slots;
    const STEPS: usize = Limits::CSR_MERGE.steps;
    const SLACK: usize = Limits::CSR_MERGE.slack;

    fn partition(lengths: &[usize]) -> Partition {
        partition_within(lengths, Limits::CSR_MERGE)
    }

    /// Partitions, and checks all that the kernels assume.
    fn partition_within(lengths: &[usize], limits: Limits) -> Partition {
        let mut offsets = vec![0];
        for &length in lengths {
            offsets.push(offsets[offsets.len() - 1] + length as u32);
        }
        let partition = Partition::new(&offsets, limits);
        let last = partition.tiles[partition.tiles.len() - 1];
        assert_eq!((last.row as usize, last.entry), (lengths.len(), offsets[lengths.len()]));

        let mut row_of_carry = Vec::new();
        for &[tile, next] in partition.tiles.array_windows() {
            let steps = (next.row - tile.row + next.entry - tile.entry) as usize;
            let slots = (next.entry - tile.entry) as usize + tile.entry as usize % CSR_ALIGNMENT;
            let rows = (next.row - tile.row + next.starts_mid_row) as usize;
            let fits = slots <= limits.slots && rows <= limits.rows;
            assert!((1..=limits.steps).contains(&steps) && fits, "{tile:?} to {next:?}");
            let is_full = steps + limits.slack >= limits.steps
                || slots + limits.slack >= limits.slots
                || rows == limits.rows;
            assert!(is_full || next == last, "{tile:?} to {next:?}");
            assert_eq!(tile.starts_mid_row != 0, tile.entry > offsets[tile.row as usize]);
            assert_eq!(tile.carry as usize, row_of_carry.len());
            row_of_carry
                .extend((tile.starts_mid_row != 0 && next.row > tile.row).then_some(tile.row));
            row_of_carry.extend((next.starts_mid_row != 0).then_some(next.row));
        }
        assert_eq!(partition.split.carries() as usize, row_of_carry.len());

        let mut summed_into = vec![u32::MAX; row_of_carry.len()];
        let (split_rows, long_rows) = partition.split.clone().long_first();
        for (index, split) in split_rows.iter().enumerate() {
            summed_into[split.first_carry as usize..split.end_carry as usize].fill(split.row);
            assert_eq!(split.is_long(), index < long_rows);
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
            assert_eq!(partition(&[length; 700]).split.carries(), 0, "{length}");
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
            partition_within(&lengths, Limits { slots: 256, steps: 272, rows: 16, slack: 128 });
        }
    }

    #[test]
    fn the_largest_matrix_does_not_overflow() {
        let (rows, long_rows) = partition(&[2000, 0, MAX_EXTENT - 2001, 1]).split.long_first();
        let rows: Vec<_> = rows.iter().map(|split| split.row).collect();
        assert_eq!((rows, long_rows), (vec![2, 0], 1));
    }
}
