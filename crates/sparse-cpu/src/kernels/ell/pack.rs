//! Converts one task's rows from CSR to groups and their overflow.

use std::array::from_fn;
use std::ops::Range;

use sparse_format::Csr;

use super::geometry::{GROUP_ROWS, WINDOW};
use super::{Group, Packed, Stretch, WindowEnd};
use crate::CpuError;
use crate::runtime::columns::{Columns, push_lanes};
use crate::runtime::memory::{extend, push, reserve, trim, with_capacity, with_huge_pages};
use crate::runtime::partition::{Partition, steps};
use crate::simd::{Slot, Stored};

pub(super) fn pack<T: Stored>(
    csr: &Csr<T>,
    width: usize,
    partition: &Partition,
    task: usize,
) -> Result<Packed<T>, CpuError> {
    let (pattern, task) = (csr.pattern(), &partition.tasks[task]);
    let [start, end] = [task.rows.start, task.rows.end].map(|row| pattern.offsets()[row] as usize);
    let groups = task.rows.len().div_ceil(GROUP_ROWS);
    let mut packed = Packed {
        width,
        groups: with_capacity(groups)?,
        columns: Columns::new(pattern, start..end, groups * width)?,
        values: with_huge_pages(groups * width)?,
        live_lanes: Vec::new(),
        windows: with_capacity(task.rows.len().div_ceil(WINDOW))?,
        coordinates: Vec::new(),
        coordinate_values: Vec::new(),
        stretches: Vec::new(),
        long_columns: Vec::new(),
        long_values: Vec::new(),
    };
    for window in steps(task.rows.clone(), WINDOW) {
        for rows in steps(window.clone(), GROUP_ROWS) {
            let mut lanes = [const { 0..0 }; GROUP_ROWS];
            for (entries, row) in lanes.iter_mut().zip(rows) {
                *entries = pattern.row_range(row);
                if entries.len() > width {
                    let overflow = entries.start + width..entries.end;
                    packed.push_overflow(csr, row - window.start, overflow)?;
                    entries.end = entries.start + width;
                }
            }
            packed.push_group(csr, &lanes)?;
        }
        let (coordinates, stretches) = (packed.coordinates.len(), packed.stretches.len());
        packed.windows.push(WindowEnd { coordinates, stretches });
    }
    for piece in &partition.pieces[task.pieces.clone()] {
        packed.push_long(csr, piece.entries.clone())?;
    }
    trim(&mut packed.coordinates)?;
    trim(&mut packed.coordinate_values)?;
    trim(&mut packed.long_columns)?;
    trim(&mut packed.long_values)?;
    Ok(packed)
}

impl<T: Stored> Packed<T> {
    fn push_group(
        &mut self,
        csr: &Csr<T>,
        lanes: &[Range<usize>; GROUP_ROWS],
    ) -> Result<(), CpuError> {
        let lengths: [_; GROUP_ROWS] = from_fn(|lane| lanes[lane].len());
        let used = lengths.into_iter().fold(0, usize::max);
        let is_ragged = lengths != [used; GROUP_ROWS];
        if is_ragged {
            // Each lane's bit is set where its padding starts, and then toggles all later slots.
            let first = self.live_lanes.len();
            reserve(&mut self.live_lanes, used + 1)?;
            self.live_lanes.resize(first + used + 1, 0);
            (0..GROUP_ROWS).for_each(|lane| self.live_lanes[first + lengths[lane]] |= 1 << lane);
            self.live_lanes.pop();
            self.live_lanes[first..].iter_mut().fold(u8::MAX, |live, mask| {
                *mask ^= live;
                *mask
            });
        }
        self.groups.push(Group { used: used as u32, is_ragged });
        self.columns.push(csr.pattern().columns(), lanes, self.width);
        push_lanes(&mut self.values, Slot::zeros(), csr.values(), lanes, self.width, |value| value);
        Ok(())
    }

    fn push_overflow(
        &mut self,
        csr: &Csr<T>,
        row: usize,
        entries: Range<usize>,
    ) -> Result<(), CpuError> {
        let (row, len) = (row as u32, entries.len() / GROUP_ROWS * GROUP_ROWS);
        if len > 0 {
            push(&mut self.stretches, Stretch { row, len: len as u32 })?;
            self.push_long(csr, entries.start..entries.start + len)?;
        }
        let rest = entries.start + len..entries.end;
        extend(
            &mut self.coordinates,
            csr.pattern().columns()[rest.clone()].iter().map(|&col| [row, col]),
        )?;
        extend(&mut self.coordinate_values, csr.values()[rest].iter().copied())
    }

    fn push_long(&mut self, csr: &Csr<T>, entries: Range<usize>) -> Result<(), CpuError> {
        extend(&mut self.long_columns, csr.pattern().columns()[entries.clone()].iter().copied())?;
        extend(&mut self.long_values, csr.values()[entries].iter().copied())
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;

    use super::*;

    #[test]
    fn rows_are_cut_at_the_width_into_slots_stretches_and_coordinates() {
        let lengths = [2, 1, 13, 0, 2, 2, 2, 2, 1];
        let rows = lengths.into_iter().enumerate();
        let triplets = rows.flat_map(|(row, n)| (0..n).map(move |col| (row, col, 1.0_f32)));
        let csr = Coo::from_triplets((9, 13), triplets).unwrap().to_csr().unwrap();
        let packed =
            pack(&csr, 2, &Partition::splitting_rows(csr.pattern().as_rows(), 1), 0).unwrap();
        assert_eq!(packed.values.len(), 4);
        assert_eq!(packed.live_lanes, [0b1111_0111, 0b1111_0101, 0b1]);
        assert!(packed.long_columns.into_iter().eq(2..10));
        assert_eq!(packed.coordinates, [[2, 10], [2, 11], [2, 12]]);
    }
}
