//! Converts one task's rows from CSR to slices.

use std::array::from_fn;
use std::ops::Range;

use sparse_format::Csr;

use super::values::{Values, ValuesBuilder};
use super::{Gathers, Packed, Slice, Target};
use crate::CpuError;
use crate::memory::{extend, push, with_capacity};
use crate::partition::Partition;
use crate::simd::{LANES, Stored};

/// Rows are sorted this many at a time, so that a slice's rows stay near each other in X and Y.
const SORT_WINDOW: usize = 2048;
/// A longer row is as fast alone, and faster if it has runs (`cargo xtask bench spmv/files`).
const MAX_SLICED_ROW: usize = 56;
/// The most padded lanes a slice may have. With more, its longest row is cheaper alone.
const MAX_PADDING: usize = 4 * LANES;

pub(super) fn pack<T: Stored>(
    csr: &Csr<T>,
    partition: &Partition,
    task: usize,
) -> Result<Packed<T>, CpuError> {
    let task = &partition.tasks[task];
    let offsets = csr.pattern().offsets();
    let pieces = &partition.pieces[task.pieces.clone()];
    let whole_rows = offsets[task.rows.start] as usize..offsets[task.rows.end] as usize;
    let stretches = pieces.iter().map(|piece| piece.entries.clone()).chain([whole_rows]);
    let entries: usize = stretches.clone().map(|entries| entries.len()).sum();
    let slot_values =
        ValuesBuilder::new(stretches.flat_map(|entries| &csr.values()[entries]), entries);
    // Capacity that stays unused is never touched, and so costs no memory.
    let slots = entries / LANES + entries / (4 * LANES) + 8;
    let mut packer = Packer {
        offsets,
        columns: csr.pattern().columns(),
        values: csr.values(),
        packed: Packed {
            slices: Vec::new(),
            words: Vec::new(),
            narrow: with_capacity(slots + task.rows.len() / LANES)?,
            wide: Vec::new(),
            live_lanes: Vec::new(),
            values: Values::Each(Vec::new()),
        },
        slot_values,
        scattered: Vec::new(),
    };
    for first in task.rows.clone().step_by(SORT_WINDOW) {
        packer.window(first..task.rows.end.min(first + SORT_WINDOW))?;
    }
    for (index, piece) in task.pieces.clone().zip(pieces) {
        packer.alone(Target::Piece(index as u32), piece.entries.clone())?;
    }
    Ok(Packed { values: packer.slot_values.finish(), ..packer.packed })
}

struct Packer<'a, T: Stored> {
    offsets: &'a [u32],
    columns: &'a [u32],
    values: &'a [T],
    /// All but the values, which go to `slot_values`.
    packed: Packed<T>,
    slot_values: ValuesBuilder<T>,
    /// Reused by `alone` for the entries that are in no run.
    scattered: Vec<usize>,
}

impl<T: Stored> Packer<'_, T> {
    fn entries(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    fn window(&mut self, rows: Range<usize>) -> Result<(), CpuError> {
        let mut others = Vec::with_capacity(rows.len());
        let mut streak = 0;
        for row in rows.clone() {
            streak = if streak > 0 && self.continues_diagonals(row) { streak + 1 } else { 1 };
            others.push(row as u32);
            if streak == LANES {
                self.diagonals(row + 1 - LANES)?;
                others.truncate(others.len() - LANES);
                streak = 0;
            }
        }
        let sorted = self.sort_by_falling_length(&others);
        // What does not fill a slice is taken from the long end, where going alone costs least.
        let mut rest = sorted.as_slice();
        while let [longest, shorter @ ..] = rest {
            let whole_slices = rest.len().is_multiple_of(LANES);
            match rest.split_first_chunk().filter(|(slice, _)| whole_slices && self.is_even(slice))
            {
                Some((slice, after)) => {
                    self.rows(rows.start as u32, slice)?;
                    rest = after;
                }
                None => {
                    self.alone(Target::Row(*longest), self.entries(*longest as usize))?;
                    rest = shorter;
                }
            }
        }
        Ok(())
    }

    fn continues_diagonals(&self, row: usize) -> bool {
        let [above, here] = [row - 1, row].map(|row| &self.columns[self.entries(row)]);
        above.len() == here.len() && above.iter().zip(here).all(|(above, &here)| above + 1 == here)
    }

    /// A stable counting sort. Rows too long to slice come first, in their own order.
    fn sort_by_falling_length(&self, rows: &[u32]) -> Vec<u32> {
        let rank = |row: u32| (MAX_SLICED_ROW + 1).saturating_sub(self.entries(row as usize).len());
        let mut next = [0; MAX_SLICED_ROW + 2];
        rows.iter().for_each(|&row| next[rank(row)] += 1);
        let mut start = 0;
        next.iter_mut().for_each(|next| start += std::mem::replace(next, start));
        let mut sorted = vec![0; rows.len()];
        for &row in rows {
            sorted[next[rank(row)]] = row;
            next[rank(row)] += 1;
        }
        sorted
    }

    fn is_even(&self, rows: &[u32; LANES]) -> bool {
        let lengths = rows.map(|row| self.entries(row as usize).len());
        lengths[0] <= MAX_SLICED_ROW
            && lengths[0] * LANES - lengths.iter().sum::<usize>() <= MAX_PADDING
    }

    fn diagonals(&mut self, first_row: usize) -> Result<(), CpuError> {
        let mut entries = self.entries(first_row);
        let length = entries.len();
        let slice = Slice::Diagonals { first_row: first_row as u32, runs: length as u32 };
        push(&mut self.packed.slices, slice)?;
        extend(&mut self.packed.words, self.columns[entries.clone()].iter().copied())?;
        entries.try_for_each(|entry| self.push_values(LANES, |lane| entry + lane * length))
    }

    fn rows(&mut self, base_row: u32, rows: &[u32; LANES]) -> Result<(), CpuError> {
        push(&mut self.packed.narrow, rows.map(|row| (row - base_row) as u16))?;
        let lanes = rows.map(|row| self.entries(row as usize));
        let ends = lanes.iter().filter(|lane| !lane.is_empty()).flat_map(|l| [l.start, l.end - 1]);
        let base = self.narrow_base(ends)?;
        let (full, width) = (lanes[LANES - 1].len(), lanes[0].len());
        for slot in 0..full {
            self.push_gather(base, LANES, |lane| lanes[lane].start + slot)?;
        }
        for slot in full..width {
            let live = lanes.partition_point(|lane| lane.len() > slot);
            self.push_gather(base, live, |lane| lanes[lane].start + slot)?;
        }
        let (full, ragged) = (full as u32, (width - full) as u16);
        let gathers = Gathers { full, ragged, narrow: base.is_some() };
        push(&mut self.packed.slices, Slice::Rows { base_row, gathers })
    }

    fn alone(&mut self, target: Target, entries: Range<usize>) -> Result<(), CpuError> {
        let mut scattered = std::mem::take(&mut self.scattered);
        scattered.clear();
        let (mut entry, mut runs) = (entries.start, 0);
        while entry < entries.end {
            let (col, last) = (self.columns[entry], entry + LANES - 1);
            if last < entries.end && (self.columns[last] - col) as usize == LANES - 1 {
                push(&mut self.packed.words, col)?;
                self.push_values(LANES, |lane| entry + lane)?;
                (entry, runs) = (entry + LANES, runs + 1);
            } else {
                push(&mut scattered, entry)?;
                entry += 1;
            }
        }
        let base =
            self.narrow_base(scattered.first().into_iter().chain(scattered.last()).copied())?;
        let (full, last) = scattered.as_chunks::<LANES>();
        full.iter().try_for_each(|slot| self.push_gather(base, LANES, |lane| slot[lane]))?;
        if !last.is_empty() {
            self.push_gather(base, last.len(), |lane| last[lane])?;
        }
        let (full, ragged) = (full.len() as u32, u16::from(!last.is_empty()));
        let gathers = Gathers { full, ragged, narrow: base.is_some() };
        self.scattered = scattered;
        push(&mut self.packed.slices, Slice::Alone { target, runs, gathers })
    }

    /// Stores and returns the least of these entries' columns, if the rest are within 16 bits of it.
    fn narrow_base(
        &mut self,
        entries: impl Iterator<Item = usize> + Clone,
    ) -> Result<Option<u32>, CpuError> {
        let columns = entries.map(|entry| self.columns[entry]);
        let (least, most) = (columns.clone().min().unwrap_or(0), columns.max().unwrap_or(0));
        if u16::try_from(most - least).is_err() {
            return Ok(None);
        }
        push(&mut self.packed.words, least)?;
        Ok(Some(least))
    }

    /// Padded lanes repeat the first lane's column, which costs no extra cache line.
    #[inline(always)]
    fn push_gather(
        &mut self,
        base: Option<u32>,
        live: usize,
        entry: impl Fn(usize) -> usize,
    ) -> Result<(), CpuError> {
        let columns = from_fn(|lane| self.columns[entry(if lane < live { lane } else { 0 })]);
        match base {
            Some(base) => {
                push(&mut self.packed.narrow, columns.map(|col: u32| (col - base) as u16))?
            }
            None => push(&mut self.packed.wide, columns)?,
        }
        if live < LANES {
            push(&mut self.packed.live_lanes, live as u8)?;
        }
        self.push_values(live, entry)
    }

    #[inline(always)]
    fn push_values(&mut self, live: usize, entry: impl Fn(usize) -> usize) -> Result<(), CpuError> {
        self.slot_values
            .push(|lane| if lane < live { self.values[entry(lane)] } else { T::default() })
    }
}

#[cfg(test)]
mod tests {
    use sparse_format::Coo;
    use tile_layout::{Axis, StorageLevels, repack};

    use super::*;

    fn pack_rows(rows: usize, columns: impl Fn(usize) -> Vec<usize>) -> (Csr<f32>, Packed<f32>) {
        let entries = (0..rows).flat_map(|row| columns(row).into_iter().map(move |col| (row, col)));
        let triplets = entries.zip(1_u16..).map(|((row, col), value)| (row, col, value.into()));
        let csr = Coo::from_triplets((rows, 1 << 20), triplets).unwrap().to_csr().unwrap();
        let packed = pack(&csr, &Partition::splitting_rows(csr.pattern(), 1), 0).unwrap();
        (csr, packed)
    }

    #[test]
    fn slices_of_every_form_follow_their_partitioning() {
        let (m, k) = (Axis::M, Axis::K);
        let place = |tiles: &[_]| {
            StorageLevels::new(tiles).grid(&[k, m]).unwrap().over(&[(m, 16), (k, 3)]).unwrap()
        };
        // Rows one apart are diagonals; 2 apart need 16-bit columns, and 20,000 apart 32-bit ones.
        for (step, bytes) in [(1, 2 * 12), (2, 2 * (4 + 4 * 16)), (20_000, 2 * (16 + 3 * 32))] {
            let (csr, packed) = pack_rows(16, |row| [0, 5, 9].map(|col| col + row * step).into());
            let mut expected = [0.0; 48];
            repack(csr.values(), &place(&[]), &mut expected, &place(&[(m, LANES)]), 0.0).unwrap();
            let Values::Each(slots) = &packed.values else { panic!("no value repeats") };
            assert!(slots.iter().flat_map(|slot| slot.0).eq(expected));
            assert_eq!(packed.bytes() - size_of_val(&expected) - 2 * size_of::<Slice>(), bytes);
        }
    }

    #[test]
    fn a_long_row_goes_alone_and_pads_nothing_else() {
        let (_, packed) = pack_rows(9, |row| if row == 4 { (0..803).collect() } else { vec![7] });
        let gathers = Gathers { full: 0, ragged: 1, narrow: true };
        assert_eq!(packed.slices[0], Slice::Alone { target: Target::Row(4), runs: 100, gathers });
        assert_eq!(packed.values.bytes(), 102 * LANES * size_of::<f32>());
    }
}
