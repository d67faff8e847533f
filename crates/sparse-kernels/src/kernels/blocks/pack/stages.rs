//! The block stream, regrouped into the stages that `blocks/grouped.cuh` walks.

use sparse_format::BlockStream;

use super::pieces::Source;
use crate::kernels::blocks::geometry::Tiling;

const UNUSED_SLOT: u32 = u32::MAX;

#[derive(Debug, Default)]
pub(crate) struct Stages {
    /// Each band's first stage, and then the end.
    pub band_offsets: Vec<u32>,
    /// Each stage's first piece, and then the end.
    pub piece_offsets: Vec<u32>,
    pub x_rows: Vec<u32>,
    pub directories: Vec<u8>,
    pub sources: Vec<Source>,
}

/// Sorts by column, and then by row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Piece {
    col: u32,
    row_in_band: u16,
    slot: u8,
    block: u32,
}

impl Stages {
    /// `cols` is the matrix's number of columns.
    pub fn new(stream: &BlockStream, cols: usize, tiling: Tiling) -> Self {
        let mut stages = Self { band_offsets: vec![0], piece_offsets: vec![0], ..Self::default() };
        let (mut rows, mut pieces) = (stream.rows().peekable(), Vec::new());
        for band in 0..stream.grid().rows().div_ceil(tiling.block_rows) {
            pieces.clear();
            while let Some(row) = rows.next_if(|row| row.block_row() / tiling.block_rows == band) {
                let row_in_band = (row.block_row() % tiling.block_rows) as u16;
                for (block, column) in row.blocks().zip(row.block_columns()) {
                    let inside = column * tiling.block..cols.min((column + 1) * tiling.block);
                    let piece =
                        |col| Piece { col: col as u32, row_in_band, slot: 0, block: block as u32 };
                    pieces.extend(inside.step_by(tiling.depth).map(piece));
                }
            }
            pieces.sort_unstable();
            let mut rest = pieces.as_mut_slice();
            while !rest.is_empty() {
                let count = stages.assign_slots(rest, tiling);
                let (stage, later) = rest.split_at_mut(count);
                stages.push(stage, cols, tiling);
                rest = later;
            }
            stages.band_offsets.push(stages.piece_offsets.len() as u32 - 1);
        }
        stages
    }

    /// Gives slots to as many of the first pieces as a stage holds, and returns their number.
    fn assign_slots(&mut self, pieces: &mut [Piece], tiling: Tiling) -> usize {
        let (start, mut room) = (self.x_rows.len(), tiling.pieces);
        let (mut has_lone_piece, mut count) = (0_u128, 0);
        for piece in pieces {
            // A pair is paid for by its first piece.
            let row = 1 << piece.row_in_band;
            let cost =
                if tiling.pairs_pieces() { 2 * usize::from(has_lone_piece & row == 0) } else { 1 };
            let slots = &self.x_rows[start..];
            let needs_slot = slots.last() != Some(&piece.col);
            if cost > room || (needs_slot && slots.len() == tiling.slots) {
                break;
            }
            self.x_rows.extend(needs_slot.then_some(piece.col));
            piece.slot = (self.x_rows.len() - start - 1) as u8;
            (room, has_lone_piece, count) = (room - cost, has_lone_piece ^ row, count + 1);
        }
        self.x_rows.resize(start + tiling.slots, UNUSED_SLOT);
        count
    }

    fn push(&mut self, pieces: &mut [Piece], cols: usize, tiling: Tiling) {
        let start = self.directories.len();
        self.directories.resize(start + tiling.directory_bytes(), 0);
        let (ranges, slots) = self.directories[start..].split_at_mut(tiling.directory_slots());

        pieces.sort_unstable_by_key(|piece| (piece.row_in_band, piece.slot));
        let (layout, mut end) = (tiling.piece_layout(), 0);
        for row in pieces.chunk_by_mut(|left, right| left.row_in_band == right.row_in_band) {
            let first = end;
            let mut push = |slot, source| {
                slots[end] = slot;
                self.sources.push(source);
                end += 1;
            };
            if tiling.pairs_pieces() {
                alternate_slots(row);
            }
            for piece in &*row {
                push(piece.slot, layout.source(piece.block as usize, piece.col as usize, cols));
            }
            if tiling.pairs_pieces() && row.len() % 2 == 1 {
                // An even and an odd slot of zeros follow the real ones.
                push(tiling.slots as u8 + 1 - row[row.len() - 1].slot % 2, Source::ZEROS);
            }
            let range = [first as u16, end as u16];
            let place = usize::from(row[0].row_in_band) * size_of_val(&range);
            ranges[place..][..size_of_val(&range)].copy_from_slice(bytemuck::bytes_of(&range));
        }
        self.piece_offsets.push(self.sources.len() as u32);
    }
}

/// Pairs even slots with odd ones while both last, since such a pair has no bank conflict.
fn alternate_slots(row: &mut [Piece]) {
    for second in (1..row.len()).step_by(2) {
        let parity = row[second - 1].slot % 2;
        if let Some(distance) = row[second..].iter().position(|piece| piece.slot % 2 != parity) {
            row.swap(second, second + distance);
        }
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Bsr;

    use super::*;

    fn stages(cols: usize, rows: &[&[u32]], tiling: Tiling) -> Stages {
        let (block, columns) = (tiling.block, rows.concat());
        let offsets = (0..=rows.len()).map(|row| rows[..row].concat().len() as u32).collect();
        let values = vec![0.0_f32; columns.len() * block * block];
        let matrix = Bsr::new((rows.len() * block, cols), block, offsets, columns, values).unwrap();
        Stages::new(&BlockStream::new(matrix.pattern()).unwrap(), cols, tiling)
    }

    #[test]
    fn rows_share_slots_and_pairs_avoid_bank_conflicts() {
        let tiling = Tiling::new(2, 4);
        let stages = stages(39, &[&[1, 4, 9], &[], &[3, 4, 7]], tiling);
        assert_eq!(stages.x_rows[..6], [4, 12, 16, 28, 36, UNUSED_SLOT]);
        assert_eq!(stages.directories[..12], [0, 0, 4, 0, 0, 0, 0, 0, 4, 0, 8, 0]);
        assert_eq!(stages.directories[tiling.directory_slots()..][..8], [0, 2, 4, 33, 1, 2, 3, 32]);
        assert_eq!(stages.sources[2..4], [Source { first_value: 32, inside: 3 }, Source::ZEROS]);

        let mut row = [0, 2, 4, 5, 7].map(|slot| Piece { col: 0, row_in_band: 0, slot, block: 0 });
        alternate_slots(&mut row);
        assert_eq!(row.map(|piece| piece.slot), [0, 5, 4, 7, 2]);
    }

    #[test]
    fn a_column_too_full_for_one_stage_goes_on_in_the_next() {
        let stages = stages(32, &[&[0_u32, 1][..]; 33], Tiling::new(2, 16));
        assert_eq!(stages.band_offsets, [0, 3, 4]);
        assert_eq!(stages.piece_offsets, [0, 28, 56, 64, 66]);
        assert_eq!(stages.x_rows[8..11], [0, 16, UNUSED_SLOT]);
    }

    #[test]
    fn pieces_outside_the_matrix_are_left_out() {
        let stages = stages(64 + 17, &[&[1]], Tiling::new(4, 64));
        assert_eq!(stages.x_rows, [64, 80]);
        assert_eq!(stages.sources[1], Source { first_value: 16, inside: 1 });
    }
}
