//! Eight rows of like length, one in each lane.
//!
//! Words: the counts of pairs, singles and ragged singles, a byte each; the rows, as 16-bit distances
//! from the step's first; and then the [`gathers`](super::gathers).

use std::array::from_fn;

use super::geometry::SLICE_ROWS;
use super::pack::Packer;
use super::read::{Reader, SlotValues};
use super::window::Row;
use super::{Columns, Kind};
use crate::CpuError;
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Index, Level, Stored, on_octets};

impl<T: Stored> Packer<'_, T> {
    /// `rows` are by falling length, and lie within 16 bits after `first_row`.
    pub fn push_slice(
        &mut self,
        first_row: u32,
        columns: Columns,
        rows: &[Row; SLICE_ROWS],
    ) -> Result<(), CpuError> {
        self.count(Kind::Slices { first_row, columns })?;
        let pairs = rows.iter().map(|row| row.pair_count).min().unwrap_or(0);
        let (shortest, longest) = (rows[SLICE_ROWS - 1].len as u8, rows[0].len as u8);
        let counts = [pairs, shortest - 2 * pairs, longest - shortest, 0];
        self.push_words(&[u32::from_ne_bytes(counts)])?;
        self.push_narrow(from_fn(|lane| rows[lane].row - first_row))?;

        let starts: [usize; SLICE_ROWS] = from_fn(|lane| rows[lane].start as usize);
        let take_first = |bits: &mut u64| {
            let place = bits.trailing_zeros() as usize;
            *bits &= bits.wrapping_sub(1);
            place
        };
        // A bit for each entry that is yet to be written.
        let mut left: [u64; SLICE_ROWS] = from_fn(|lane| (1 << rows[lane].len) - 1);
        let mut firsts: [u64; SLICE_ROWS] = from_fn(|lane| rows[lane].pairs);
        for _ in 0..pairs {
            let entries = from_fn(|lane| {
                let place = take_first(&mut firsts[lane]);
                left[lane] &= !(3 << place);
                starts[lane] + place
            });
            self.push_pair(columns, entries)?;
        }
        for slot in 2 * pairs..longest {
            let entries = match pairs {
                0 => from_fn(|lane| starts[lane] + usize::from(slot)),
                _ => from_fn(|lane| starts[lane] + take_first(&mut left[lane])),
            };
            if slot < shortest {
                self.push_single(columns, entries)?;
            } else {
                let live = rows.partition_point(|row| row.len > slot.into());
                self.push_ragged(columns, &entries[..live])?;
            }
        }
        Ok(())
    }
}

/// # Safety
/// `reader` is at `count` slices with columns of type `I`. `x` and `out` start at their first column
/// and row, and are as `Packed::run` asks.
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
            // SAFETY: see `read`. The rows are the task's own.
            unsafe {
                let [pairs, full, ragged, _] = *reader.words.next::<[u8; 4]>();
                let rows = reader.words.next();
                let sums = reader.pairs::<T, _, I>(simd, pairs.into(), x);
                let sums = reader.singles::<T, _, I>(simd, [full.into(), ragged.into()], x, sums);
                out.set_rows(simd, rows, sums);
            }
        }
        reader
    })
}
