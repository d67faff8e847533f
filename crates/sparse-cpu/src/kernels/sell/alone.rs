//! One row or piece across all lanes, because it is long or no others are near its length.
//!
//! Words: its row, its base column, and the counts of runs, singles and ragged singles; the
//! first column of each run of eight; and then the [`gathers`](super::gathers).

use std::ops::Range;

use fearless_simd::prelude::*;

use super::geometry::SLICE_ROWS;
use super::pack::Packer;
use super::read::{Reader, SlotValues};
use super::{Columns, Kind};
use crate::CpuError;
use crate::runtime::memory::reserve;
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Index, Lanes, Level, Octet, Stored, on_octets};

impl<T: Stored> Packer<'_, T> {
    /// `target` counts pieces if it is one, and otherwise rows.
    pub fn push_alone(
        &mut self,
        is_piece: bool,
        target: u32,
        entries: Range<usize>,
    ) -> Result<(), CpuError> {
        let columns = &self.columns[entries.clone()];
        let (least, most) = (*columns.first().unwrap_or(&0), *columns.last().unwrap_or(&0));
        let is_narrow = u16::try_from(most - least).is_ok();
        let (base, form) =
            if is_narrow { (least, Columns::Narrow(least)) } else { (0, Columns::Wide) };
        self.count(Kind::Alone { are_pieces: is_piece, is_narrow })?;

        let (header, mut scattered) = (self.words.len(), std::mem::take(&mut self.scattered));
        self.push_words(&[target, base, 0, 0, 0])?;
        scattered.clear();
        reserve(&mut scattered, entries.len())?;
        let (mut entry, mut runs) = (entries.start, 0);
        while entry < entries.end {
            let (col, last) = (self.columns[entry], entry + SLICE_ROWS - 1);
            if last < entries.end && (self.columns[last] - col) as usize == SLICE_ROWS - 1 {
                self.push_words(&[col - base])?;
                self.push_values(SLICE_ROWS, |lane| entry + lane)?;
                (entry, runs) = (entry + SLICE_ROWS, runs + 1);
            } else {
                scattered.push(entry);
                entry += 1;
            }
        }
        let (full, last) = scattered.as_chunks();
        full.iter().try_for_each(|&entries| self.push_single(form, entries))?;
        if !last.is_empty() {
            self.push_ragged(form, last)?;
        }
        let counts = [runs, full.len() as u32, u32::from(!last.is_empty())];
        self.words[header + 2..][..counts.len()].copy_from_slice(&counts);
        self.scattered = scattered;
        Ok(())
    }
}

/// # Safety
/// `reader` is at `count` rows of `out` with columns of type `I`, and the operands are as
/// `Packed::run` asks.
#[inline(never)]
pub(super) unsafe fn run<T: Stored, V: SlotValues<T>, I: Index>(
    level: Level,
    reader: Reader<V>,
    count: u32,
    x: *const T::Accumulator,
    out: VectorOutput<'_, T::Accumulator>,
) -> Reader<V> {
    on_octets!(level, simd => {
        let (mut reader, x, out) = (reader, x, out);
        for _ in 0..count {
            // SAFETY: see `read`. All eight of a run's columns are real, and the row is the task's own.
            unsafe {
                let header = reader.words.next::<[u32; 5]>();
                let x = x.add(header[1] as usize);
                let mut sums = Octet::<T, _>::zeros(simd);
                for _ in 0..header[2] {
                    let x = &*x.add(*reader.words.next::<u32>() as usize).cast();
                    let x = Octet::<T, _>::load_array_ref(simd, x);
                    sums = reader.values.next_slot(simd).mul_add(x, sums);
                }
                let sums = reader.singles::<T, _, I>(simd, [header[3], header[4]], x, sums);
                out.set_row(header[0] as usize, sums.reduce_sum());
            }
        }
        reader
    })
}
