//! Converts one task's rows from CSR, and writes its streams.

use std::ops::Range;

use sparse_format::Csr;

use super::geometry::SLICE_ROWS;
use super::values::{Supply, ValuesBuilder};
use super::window::{Sorter, WINDOW};
use super::{Kind, Packed, Step};
use crate::CpuError;
use crate::runtime::memory::{CACHE_LINE, push, reserve, with_capacity};
use crate::runtime::partition::{Partition, steps};
use crate::simd::Stored;

/// More values than this are unlikely to stay in a last-level cache between products.
const CACHED_BYTES: usize = 8 << 20;
const L1_LINES: usize = 512;
/// The share of L1 misses in X that the hardware prefetches through (`cargo xtask bench spmv/large`).
const MAX_INTERLEAVED_MISSES: f64 = 0.2;

pub(super) fn pack<T: Stored>(
    csr: &Csr<T>,
    partition: &Partition,
    task: usize,
    changing_values: bool,
) -> Result<Packed<T>, CpuError> {
    let task = &partition.tasks[task];
    let offsets = csr.pattern().offsets();
    let pieces = &partition.pieces[task.pieces.clone()];
    let whole_rows = offsets[task.rows.start] as usize..offsets[task.rows.end] as usize;
    let stretches = pieces.iter().map(|piece| piece.entries.clone()).chain([whole_rows.clone()]);
    let entries: usize = stretches.clone().map(|entries| entries.len()).sum();
    let misses = || miss_share::<T, L1_LINES>(&csr.pattern().columns()[whole_rows.clone()]);
    let supply = match size_of_val(csr.values()) > CACHED_BYTES {
        false => Supply::Cached,
        true if misses() < MAX_INTERLEAVED_MISSES => Supply::Interleaved,
        true => Supply::Prefetched,
    };
    let mut packer = Packer {
        offsets,
        columns: csr.pattern().columns(),
        values: csr.values(),
        cols: csr.shape().cols(),
        steps: Vec::new(),
        changing_values,
        words: with_capacity((entries + task.rows.len()) * 2 / 3 + 64)?,
        slots: match changing_values {
            true => ValuesBuilder::plain(entries, supply)?,
            false => ValuesBuilder::new(stretches.map(|entries| &csr.values()[entries]), supply),
        },
        scattered: Vec::new(),
    };
    let mut sorter = Sorter::default();
    if packer.suits_panels(task.rows.len(), whole_rows) {
        packer.push_panels(task.rows.clone(), &mut sorter)?;
    } else {
        for rows in steps(task.rows.clone(), WINDOW) {
            packer.push_window(rows, &mut sorter)?;
        }
    }
    for (index, piece) in task.pieces.clone().zip(pieces) {
        packer.push_alone(true, index as u32, piece.entries.clone())?;
    }
    packer.steps.shrink_to_fit();
    packer.words.shrink_to_fit();
    Ok(Packed { steps: packer.steps, words: packer.words, values: packer.slots.finish()? })
}

/// The share of the first of these columns whose X would miss a cache of this many lines, cold at first.
pub(super) fn miss_share<T: Stored, const LINES: usize>(columns: &[u32]) -> f64 {
    let (sample, mut cached) = (&columns[..columns.len().min(4 * LINES)], [usize::MAX; LINES]);
    let lines = sample.iter().map(|&col| col as usize * size_of::<T::Accumulator>() / CACHE_LINE);
    let misses = lines.filter(|&line| std::mem::replace(&mut cached[line % LINES], line) != line);
    misses.count() as f64 / sample.len().max(1) as f64
}

pub(super) struct Packer<'a, T: Stored> {
    offsets: &'a [u32],
    pub columns: &'a [u32],
    pub values: &'a [T],
    pub cols: usize,
    /// Whether every value needs a slot of its own.
    pub changing_values: bool,
    steps: Vec<Step>,
    pub words: Vec<u32>,
    slots: ValuesBuilder<T>,
    /// Reused for a lone row's entries that are in no run.
    pub scattered: Vec<usize>,
}

impl<T: Stored> Packer<'_, T> {
    pub fn entries(&self, row: usize) -> Range<usize> {
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }

    /// Counts one more item of this kind.
    #[inline]
    pub fn count(&mut self, kind: Kind) -> Result<(), CpuError> {
        match self.steps.last_mut() {
            Some(last) if last.kind == kind => last.count += 1,
            _ => push(&mut self.steps, Step { kind, count: 1 })?,
        }
        Ok(())
    }

    #[inline(always)]
    pub fn push_words(&mut self, words: &[u32]) -> Result<(), CpuError> {
        reserve(&mut self.words, words.len())?;
        self.words.extend_from_slice(words);
        Ok(())
    }

    /// Each of `numbers` fits 16 bits.
    #[inline(always)]
    pub fn push_narrow(&mut self, numbers: [u32; SLICE_ROWS]) -> Result<(), CpuError> {
        let narrow: [u16; SLICE_ROWS] = std::array::from_fn(|lane| numbers[lane] as u16);
        self.push_words(&bytemuck::cast::<_, [u32; SLICE_ROWS / 2]>(narrow))
    }

    /// A slot with the values of `entry` for each lane below `live`, and then zeros.
    #[inline(always)]
    pub fn push_values(
        &mut self,
        live: usize,
        entry: impl Fn(usize) -> usize,
    ) -> Result<(), CpuError> {
        self.slots.push(|lane| if lane < live { self.values[entry(lane)] } else { T::default() })
    }
}
