//! Lists the entries of a run of tiles.

use fearless_simd::prelude::*;

use super::Tiles;
use super::geometry::{DEPTH, EMPTY_ROW, TILE, WIDTH};
use crate::runtime::entries::{Room, Take};
use crate::simd::{Level, Stored, on_octets};

impl<T: Stored> Tiles<T> {
    pub fn list(&self, level: Level, first_row: usize, take: Take<'_>) {
        let is_filled = |&(_, &place): &(usize, &u8)| place != EMPTY_ROW;
        let mut filled =
            (first_row..).zip(&self.places).filter(is_filled).map(|(row, _)| row as u32);
        let (mut room, mut row) = (Room::new(), 0);
        on_octets!(level, simd => {
            let mut batcher = room.batcher(take);
            for (tile, descriptor) in self.descriptors.iter().enumerate() {
                // The rows of the entries in their own order. The filling starts where no row is left.
                let (mut rows, mut len) = ([[0; WIDTH]; DEPTH], 0);
                while len < TILE {
                    let (lane, step) = (len / DEPTH, len % DEPTH);
                    if descriptor.continues[step] >> lane & 1 == 0 {
                        let Some(next) = filled.next() else { break };
                        row = next;
                    }
                    rows[step][lane] = row;
                    len += 1;
                }
                for (step, rows) in rows.into_iter().enumerate() {
                    let (slot, live) = (tile * DEPTH + step, (len + DEPTH - 1 - step) / DEPTH);
                    let values = T::load(simd, &self.values[slot].0).to_array();
                    batcher.push_first(live, rows, self.columns.slot(slot), values);
                }
            }
        });
    }
}
