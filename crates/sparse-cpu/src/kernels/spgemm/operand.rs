//! The caller's matrices as rows with 32-bit indices, copied only as far as they have to be.

use std::borrow::Cow;
use std::ops::Range;

use sparse_format::assembly::{Offsets, rebased, small_limit};
use sparse_format::backend::{Compressed, RowsRef, Words, with_words};
use sparse_format::{CsrPattern, Field, LargeCsr, OperandError, Shape};

use super::{Pair, Result};
use crate::Cpu;
use crate::runtime::memory::{Shared, collect, zeroed, zeroed_huge_pages};
use crate::runtime::partition::{MIN_THREAD_COST, last_within};
use crate::runtime::pool;

/// Offsets that rise to the number of entries, and columns below `cols`. Unsafe code relies on that.
/// A row may be unsorted, and hold duplicates.
#[derive(Clone, Copy)]
pub(super) struct Rows<'a> {
    pub cols: usize,
    pub offsets: Words<'a>,
    pub columns: &'a [u32],
}

impl<'a> Rows<'a> {
    pub fn of(pattern: &'a CsrPattern) -> Self {
        let cols = pattern.shape().cols();
        Self { cols, offsets: Words::Narrow(pattern.offsets()), columns: pattern.columns() }
    }

    pub fn count(self) -> usize {
        self.offsets.count() - 1
    }

    #[inline(always)]
    pub fn span(self, row: usize) -> Range<usize> {
        self.offsets.at(row)..self.offsets.at(row + 1)
    }

    #[inline(always)]
    pub fn entries(self, rows: Range<usize>) -> Range<usize> {
        self.offsets.at(rows.start)..self.offsets.at(rows.end)
    }

    /// The `index`th of `parts` stretches of rows that have about as many entries and rows.
    pub fn share(self, parts: usize, index: usize) -> Range<usize> {
        let weight = |row: usize| self.offsets.at(row) + row;
        let edge = |index: usize| {
            last_within(0..self.offsets.count(), weight(self.count()) * index / parts, weight)
        };
        edge(index)..edge(index + 1)
    }

    pub fn threads(self, cpu: &Cpu) -> usize {
        ((self.columns.len() + self.count()) / MIN_THREAD_COST).clamp(1, cpu.threads())
    }
}

pub(super) struct Operand<'a, T: Clone> {
    pub shape: Shape,
    /// Those that were given, unless it has its own.
    offsets: (Words<'a>, Option<Offsets>),
    columns: Cow<'a, [u32]>,
    pub values: Cow<'a, [T]>,
}

impl<'a, T: Field> Operand<'a, T> {
    pub fn new(cpu: &Cpu, matrix: Compressed<'a, T>) -> Result<Self> {
        let narrow = |words| -> Result<_> {
            Ok(match words {
                Words::Narrow(words) => Cow::Borrowed(words),
                Words::Wide(words) => Cow::Owned(collect(words.iter().map(|&word| word as u32))?),
            })
        };
        cpu.check_matrix(matrix)?;
        let (rows, values) = (matrix.rows(), matrix.values().into());
        // B's offsets are read at random, so a smaller copy of them repays its making.
        let is_wasteful = matches!(rows.offsets, Words::Wide(_)) && !matrix.is_large();
        let own = is_wasteful.then(|| rebased(rows.offsets).map(Offsets::Narrow)).transpose()?;
        let (offsets, columns) = ((rows.offsets, own), narrow(rows.columns)?);
        let given = Self { shape: rows.shape, offsets, columns, values };
        if matrix.is_by_columns() { given.transposed(cpu) } else { Ok(given) }
    }

    /// The operands of `A B`.
    pub fn factors(cpu: &Cpu, [a, b]: Pair<'a, T>) -> Result<[Self; 2]> {
        OperandError::check_factors(a.shape(), b.shape())?;
        Ok([Self::new(cpu, a)?, Self::new(cpu, b)?])
    }

    /// One whose rows are sorted, and have no duplicates.
    pub fn sorted(cpu: &Cpu, matrix: Compressed<'a, T>) -> Result<Self> {
        let given = Self::new(cpu, matrix)?;
        let (rows, threads) = (given.rows(), given.rows().threads(cpu));
        let rises = |row| rows.columns[rows.span(row)].is_sorted_by(|left, right| left < right);
        let parts =
            pool::try_map(threads, threads, |part| Ok(rows.share(threads, part).all(rises)));
        if !parts?.contains(&false) {
            return Ok(given);
        }
        let rows = RowsRef {
            shape: given.shape,
            offsets: rows.offsets,
            columns: Words::Narrow(rows.columns),
        };
        Ok(Self::owning(given.shape, LargeCsr::sorted(rows, &given.values)?.into_arrays()))
    }

    fn owning(shape: Shape, (offsets, columns, values): (Offsets, Vec<u32>, Vec<T>)) -> Self {
        Self {
            shape,
            offsets: (Words::Narrow(&[]), Some(offsets)),
            columns: columns.into(),
            values: values.into(),
        }
    }

    pub fn rows(&self) -> Rows<'_> {
        let offsets = self.offsets.1.as_ref().map_or(self.offsets.0, Offsets::words);
        Rows { cols: self.shape.cols(), offsets, columns: &self.columns }
    }

    /// Each of its rows is in rising order.
    pub fn transposed(&self, cpu: &Cpu) -> Result<Operand<'static, T>> {
        let rows = self.rows();
        let (mut columns, mut values) =
            (zeroed_huge_pages(self.values.len())?, zeroed_huge_pages(self.values.len())?);
        let (to_columns, to_values) = (Shared(columns.as_mut_ptr()), Shared(values.as_mut_ptr()));
        let given = &*self.values;
        // SAFETY: each place is below the number of entries, and is given out once.
        let offsets = by_column(cpu, rows, 0..rows.count(), |place, row, entry| unsafe {
            (*to_columns.at(place), *to_values.at(place)) = (row as u32, given[entry]);
        })?;
        let offsets = match values.len() > small_limit() {
            true => Offsets::Wide(offsets),
            false => Offsets::Narrow(rebased(Words::Wide(&offsets))?),
        };
        Ok(Operand::owning(self.shape.transposed(), (offsets, columns, values)))
    }
}

/// Sorts the entries of these rows by column, keeping their order within each. It calls `put` once
/// with each place, the row and the entry that go there, and returns where each column starts.
pub(super) fn by_column(
    cpu: &Cpu,
    matrix: Rows<'_>,
    rows: Range<usize>,
    put: impl Fn(usize, usize, usize) + Sync,
) -> Result<Vec<u64>> {
    let (all, cols) = (matrix.entries(rows.clone()), matrix.cols);
    // Each part has a cursor for every column.
    let parts = (all.len() / MIN_THREAD_COST.max(2 * cols)).clamp(1, cpu.threads());
    let edge = |part: usize| {
        let first = all.start + pool::share(all.len(), parts, part).start;
        rows.start
            + with_words!(matrix.offsets, all => all[rows.clone()].partition_point(|&start| (start as usize) < first))
    };
    let own = |part: usize| edge(part)..if part + 1 == parts { rows.end } else { edge(part + 1) };
    let mut cursors = pool::try_map(parts, parts, |part| {
        let mut counts = zeroed::<u64>(cols)?;
        matrix.columns[matrix.entries(own(part))].iter().for_each(|&col| counts[col as usize] += 1);
        Ok(counts)
    })?;
    let (mut offsets, mut next) = (zeroed::<u64>(cols + 1)?, 0);
    for (col, end) in offsets[1..].iter_mut().enumerate() {
        cursors.iter_mut().for_each(|own| next += std::mem::replace(&mut own[col], next));
        *end = next;
    }
    pool::for_each(parts, cursors.iter_mut().enumerate(), |(part, cursors)| {
        for row in own(part) {
            for (entry, &col) in matrix.span(row).zip(&matrix.columns[matrix.span(row)]) {
                put(cursors[col as usize] as usize, row, entry);
                cursors[col as usize] += 1;
            }
        }
    });
    Ok(offsets)
}

/// The columns that B uses, numbered anew in their order. Working memory then follows B's entries.
pub(super) struct Renumbering {
    /// The old number of each.
    used: Vec<u32>,
    /// The new column of each of B's entries.
    columns: Vec<u32>,
}

impl Renumbering {
    /// There is none unless B is far wider than it has entries.
    pub fn of(b: Rows<'_>) -> Result<Option<Self>> {
        if b.cols <= 8 * b.columns.len() + (1 << 16) {
            return Ok(None);
        }
        let mut used = collect(b.columns.iter().copied())?;
        used.sort_unstable();
        used.dedup();
        let rank = |col: &u32| used.partition_point(|other| other < col) as u32;
        Ok(Some(Self { columns: collect(b.columns.iter().map(rank))?, used }))
    }

    pub fn apply<'a>(this: &'a Option<Self>, b: Rows<'a>) -> Rows<'a> {
        this.as_ref().map_or(b, |new| Rows { cols: new.used.len(), columns: &new.columns, ..b })
    }

    pub fn undo(this: &Option<Self>, columns: &mut [u32]) {
        if let Some(Self { used, .. }) = this {
            columns.iter_mut().for_each(|col| *col = used[*col as usize]);
        }
    }
}
