//! Counts the entries of each row of a product, and refuses one that would not fit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use sparse_format::assembly::Offsets;
use sparse_format::backend::available_memory;
use sparse_format::{Element, FormatError};

use super::Result;
use super::accumulator::Accumulator;
use super::masks::Masks;
use super::operand::Rows;
use super::repeats::Repeats;
use super::sort::MAX_RANKED;
use super::tasks::Tasks;
use super::terms::Factors;
use crate::Cpu;
use crate::runtime::memory::{Shared, zeroed};
use crate::simd::on_octets;

/// What a product's rows were found to be like.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Census {
    pub multiplications: u64,
    /// The rows that are not empty, by what sorts their columns.
    pub ranked_rows: usize,
    pub bitmap_rows: usize,
    /// Those whose columns follow from the row above.
    pub repeated_rows: usize,
    /// The words that hold B's entries, if its rows are marked a word at a time.
    pub words: Option<usize>,
    /// Whether the entry that each term goes to is kept.
    pub has_slots: bool,
}

/// What an entry of a result takes, and how many its type can hold.
#[derive(Clone, Copy)]
pub(super) struct Budget {
    pub entry_bytes: usize,
    pub limit: u64,
}

impl Budget {
    pub fn of<T: Element>(limit: u64) -> Self {
        Self { entry_bytes: size_of::<u32>() + size_of::<T>(), limit }
    }
}

/// The most that a result may take.
pub(super) struct Room {
    entry_bytes: u64,
    limit: u64,
    available: Option<u64>,
}

impl Room {
    /// For a result of at most this many entries.
    pub fn new(most_entries: u64, Budget { entry_bytes, limit }: Budget) -> Self {
        let entry_bytes = entry_bytes as u64;
        Self {
            entry_bytes,
            limit,
            available: available_memory(most_entries.saturating_mul(entry_bytes)),
        }
    }

    /// For a result that is held as it is found, and so must leave the machine some memory.
    pub fn halved(self) -> Self {
        Self { available: self.available.map(|bytes| bytes / 2), ..self }
    }

    pub fn entries(&self) -> u64 {
        self.available.map_or(u64::MAX, |bytes| bytes / self.entry_bytes).min(self.limit)
    }

    /// `counted` is the share of the result in which there were this many entries.
    pub fn check(&self, entries: u64, counted: f64) -> Result<()> {
        if entries <= self.entries() {
            return Ok(());
        }
        let entries = (entries as f64 / counted) as u64;
        let bytes = entries.saturating_mul(self.entry_bytes);
        Err(FormatError::result_too_large((entries, counted < 1.0), bytes, self.available).into())
    }
}

/// A product whose rows have been counted.
pub(super) struct Counted {
    pub tasks: Tasks,
    pub masks: Option<Masks>,
    pub offsets: Offsets,
    /// For each row that repeats the one above in its task, one more than its shift. It may be empty.
    shifts: Vec<u8>,
}

impl Counted {
    /// A has as many columns as B has rows.
    pub fn new(cpu: &Cpu, a: Rows<'_>, b: Rows<'_>, budget: Budget) -> Result<Self> {
        Self::up_to(usize::MAX, cpu, [a, b], budget)
    }

    /// Likewise, for a result that keeps at most `longest` entries of a row.
    pub fn up_to(longest: usize, cpu: &Cpu, [a, b]: [Rows<'_>; 2], budget: Budget) -> Result<Self> {
        let tasks = Tasks::new(cpu, a, b)?;
        let masks = Masks::of(cpu, a, b, tasks.multiplications)?;
        let room = Room::new(tasks.multiplications.min((a.count() * b.cols) as u64), budget);
        let mut offsets = zeroed::<u32>(a.count() + 1)?;
        let counts = Shared(offsets[1..].as_mut_ptr());
        let repeats = Repeats::of(cpu, a, b)?;
        let mut shifts = zeroed::<u8>(if repeats.is_some() { a.count() } else { 0 })?;
        let to_shifts = Shared(shifts.as_mut_ptr());
        let (total, counted_rows) = (AtomicU64::new(0), AtomicUsize::new(0));
        tasks.try_map(|mut taken| {
            let mut accumulator = Accumulator::new(Factors::of_patterns(a, b), &masks)?;
            while total.load(Relaxed) <= room.entries()
                && let Some(rows) = taken.next()
            {
                let (mut sum, mut count) = (0, 0);
                on_octets!(cpu.level, _simd => for row in rows.clone().filter(|&row| !a.span(row).is_empty()) {
                    // SAFETY: tasks have disjoint rows.
                    unsafe {
                        match repeats.as_ref().filter(|_| row > rows.start).and_then(|all| all.shift(row)) {
                            Some(shift) => *to_shifts.at(row) = shift as u8 + 1,
                            None => count = accumulator.count(row).min(longest),
                        }
                        *counts.at(row) = count as u32;
                    }
                    sum += count as u64;
                });
                total.fetch_add(sum, Relaxed);
                counted_rows.fetch_max(rows.end, Relaxed);
            }
            Ok(())
        })?;
        let total = total.into_inner();
        room.check(total, tasks.share_before(counted_rows.into_inner()))?;
        Ok(Self { tasks, masks, offsets: Offsets::of_counts(offsets, total)?, shifts })
    }

    /// How far on from the row above a row's columns are, if it repeats that within its task.
    #[inline(always)]
    pub fn shift(&self, row: usize) -> Option<u32> {
        self.shifts.get(row).and_then(|&shift| u32::from(shift).checked_sub(1))
    }

    pub fn nnz(&self) -> usize {
        self.offsets.words().at(self.offsets.words().count() - 1)
    }

    pub fn census(&self) -> Census {
        let most_ranked = if self.masks.is_some() { 0 } else { MAX_RANKED };
        let offsets = self.offsets.words();
        let gathered = (0..offsets.count() - 1).filter(|&row| self.shift(row).is_none());
        let lengths = gathered.map(|row| offsets.at(row + 1) - offsets.at(row));
        Census {
            multiplications: self.tasks.multiplications,
            ranked_rows: lengths.clone().filter(|len| (1..=most_ranked).contains(len)).count(),
            bitmap_rows: lengths.filter(|&len| len > most_ranked).count(),
            repeated_rows: self.shifts.iter().filter(|&&shift| shift > 0).count(),
            words: self.masks.as_ref().map(|masks| masks.bits.len()),
            has_slots: false,
        }
    }
}
