//! Lists one task's entries.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::geometry::{GROUP_ROWS, WINDOW};
use super::{Packed, WindowEnd};
use crate::runtime::entries::{Batcher, Room, Take};
use crate::runtime::partition::{Partition, steps};
use crate::simd::{Level, Stored, on_octets};

impl<T: Stored> Packed<T> {
    pub fn list(&self, level: Level, partition: &Partition, task: usize, take: Take<'_>) {
        let (task, mut room) = (&partition.tasks[task], Room::new());
        on_octets!(level, simd => {
            let mut batcher = room.batcher(take);
            let mut live_lanes = &*self.live_lanes;
            for (index, group) in self.groups.iter().enumerate() {
                let first = (task.rows.start + index * GROUP_ROWS) as u32;
                let rows: [u32; GROUP_ROWS] = std::array::from_fn(|lane| first + lane as u32);
                for slot in index * self.width..index * self.width + group.used as usize {
                    let (columns, values) = (self.columns.slot(slot), T::load(simd, &self.values[slot].0).to_array());
                    let mut live = if group.is_ragged { *live_lanes.split_off_first().expect("a slot has one") } else { u8::MAX };
                    if live == u8::MAX {
                        batcher.push_first(GROUP_ROWS, rows, columns, values);
                        continue;
                    }
                    while live != 0 {
                        let lane = live.trailing_zeros() as usize;
                        batcher.push(rows[lane] as usize, columns[lane] as usize, values[lane]);
                        live &= live - 1;
                    }
                }
            }
            let (mut done, mut long) = (WindowEnd::default(), 0);
            for (rows, &end) in steps(task.rows.clone(), WINDOW).zip(&self.windows) {
                for stretch in &self.stretches[done.stretches..end.stretches] {
                    let entries = long..long + stretch.len as usize;
                    long = self.list_long(rows.start + stretch.row as usize, entries, &mut batcher);
                }
                for entry in done.coordinates..end.coordinates {
                    let [row, col] = self.coordinates[entry].map(|index| index as usize);
                    batcher.push(rows.start + row, col, self.coordinate_values[entry].widen());
                }
                done = end;
            }
            for piece in &partition.pieces[task.pieces.clone()] {
                long = self.list_long(piece.row, long..long + piece.entries.len(), &mut batcher);
            }
        });
    }

    /// Returns where the entries end.
    #[inline(always)]
    fn list_long(
        &self,
        row: usize,
        entries: Range<usize>,
        batcher: &mut Batcher<'_, T::Accumulator>,
    ) -> usize {
        for (&col, value) in
            self.long_columns[entries.clone()].iter().zip(&self.long_values[entries.clone()])
        {
            batcher.push(row, col as usize, value.widen());
        }
        entries.end
    }
}
