//! CSR arrays as the kernels read them, whoever owns them.

use std::ops::Range;

use sparse_format::backend::{RowsRef, Words, with_words};
use sparse_format::{Csr, Element};

use crate::runtime::entries::{BATCH, Batch, Entries, Take};
use crate::runtime::partition::{last_within, steps};
use crate::simd::{Index, Level, OCTET, Stored, on_octets};

/// The entries of one part, for [`Entries`].
const PART: usize = 16 * BATCH;

/// Offsets that rise from 0 to the number of entries, columns within the shape, and a value for each.
/// A row may be unsorted, and hold duplicates.
#[derive(Clone, Copy)]
pub(crate) struct View<'a, T> {
    pub rows: RowsRef<'a>,
    pub values: &'a [T],
    pub level: Level,
}

impl<'a, T: Element> View<'a, T> {
    pub fn of(level: Level, csr: &'a Csr<T>) -> Self {
        Self { rows: csr.pattern().as_rows(), values: csr.values(), level }
    }
}

impl<T: Stored> View<'_, T> {
    /// Hands over these entries, with no branch on a short row's length.
    pub fn list_range(&self, entries: Range<usize>, take: Take<'_>) {
        let RowsRef { offsets, columns, .. } = self.rows;
        let mut row = last_within(0..offsets.count(), entries.start, |row| offsets.at(row));
        let (mut rows, mut narrowed) = ([0; BATCH + OCTET], [0; BATCH]);
        let mut widened = [[T::Accumulator::default(); OCTET]; BATCH / OCTET];
        on_octets!(self.level, simd => for own in steps(entries, BATCH) {
            let mut filled = 0;
            if row + 8 * BATCH < offsets.count() && offsets.at(row + 8 * BATCH) < own.end {
                row = with_words!(offsets, offsets => find_rows(offsets, row, own.clone(), &mut rows));
            } else {
                with_words!(offsets, offsets => for &end in &offsets[row + 1..] {
                    let len = (end as usize).min(own.end) - own.start;
                    loop {
                        rows[filled..][..OCTET].fill(row as u32);
                        filled += OCTET;
                        if filled >= len {
                            break;
                        }
                    }
                    if end as usize >= own.end {
                        break;
                    }
                    (filled, row) = (len, row + 1);
                });
            }
            let columns = match columns.slice(own.clone()) {
                Words::Narrow(columns) => columns,
                Words::Wide(columns) => {
                    narrowed.iter_mut().zip(columns).for_each(|(to, &col)| *to = col as u32);
                    &narrowed[..own.len()]
                }
            };
            let mut values: &[u8] = bytemuck::cast_slice(&self.values[own.clone()]);
            if const { size_of::<T>() < 4 } {
                let (octets, last) = self.values[own.clone()].as_chunks();
                for (to, octet) in widened.iter_mut().zip(octets) {
                    *to = fearless_simd::SimdBase::to_array(T::load(simd, octet));
                }
                let all = &mut widened.as_flattened_mut()[..own.len()];
                all[octets.len() * OCTET..].iter_mut().zip(last).for_each(|(to, value)| *to = value.widen());
                values = bytemuck::cast_slice(all);
            }
            take(Batch { rows: &rows[..own.len()], columns, values });
        });
    }
}

/// Writes the row of each entry, where most rows are empty, and returns the last. None is before `row`.
#[inline(always)]
fn find_rows<O: Index>(
    offsets: &[O],
    mut row: usize,
    entries: Range<usize>,
    rows: &mut [u32],
) -> usize {
    const STEP: usize = 2 * OCTET;
    for (entry, found) in entries.zip(rows) {
        let is_passed = |&end: &O| match size_of::<O>() {
            4 => end.into() as u32 <= entry as u32,
            _ => end.into() <= entry as u64,
        };
        while offsets.get(row + STEP).is_some_and(is_passed) {
            row += STEP;
        }
        row += match offsets[row + 1..].first_chunk::<STEP>() {
            Some(ends) => ends.iter().map(|end| u32::from(is_passed(end))).sum::<u32>() as usize,
            None => offsets[row + 1..].partition_point(is_passed),
        };
        *found = row as u32;
    }
    row
}

impl<T: Stored> Entries for View<'_, T> {
    fn count(&self) -> usize {
        self.values.len()
    }

    fn parts(&self) -> usize {
        self.values.len().div_ceil(PART)
    }

    fn list(&self, part: usize, take: Take<'_>) {
        self.list_range(part * PART..self.values.len().min((part + 1) * PART), take);
    }
}

/// Checked offsets of either width, read by their lower halves, so that one loop serves both.
#[derive(Clone, Copy)]
pub(crate) struct Lows {
    first: *const u32,
    stride: usize,
}

impl Lows {
    pub fn new(words: Words<'_>) -> Self {
        match words {
            Words::Narrow(words) => Self { first: words.as_ptr(), stride: 1 },
            Words::Wide(words) => {
                let first =
                    words.as_ptr().cast::<u32>().wrapping_add(cfg!(target_endian = "big").into());
                Self { first, stride: 2 }
            }
        }
    }

    /// How far the offset at this place lies past an earlier one, if that is less than 2³², as a row is.
    ///
    /// # Safety
    /// The words are still there, and have this place.
    #[inline(always)]
    pub unsafe fn past(self, earlier: usize, place: usize) -> usize {
        // SAFETY: our caller vouches for it.
        unsafe { self.first.add(place.wrapping_mul(self.stride)).read() }
            .wrapping_sub(earlier as u32) as usize
    }
}
