//! Adjacent rows, each a copy of the last shifted right by one, as in a stencil.
//!
//! Only the first row's columns are stored, and X is read by whole vectors. Where each diagonal also
//! keeps one value, only the first row's values are stored.
//!
//! Words: the first row, the counts of slices and diagonals, and whether the values are constant;
//! the first row's columns; and then, if constant, its values as accumulators.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Kind;
use super::geometry::SLICE_ROWS;
use super::pack::Packer;
use super::read::{Reader, SlotValues};
use super::values::same_bits;
use crate::CpuError;
use crate::runtime::vector_output::VectorOutput;
use crate::simd::{Isa, Lanes, Level, Octet, Stored, on_octets};

/// The slices that are summed at once. Their `f64` sums fill half of AVX2's registers.
const TALL: usize = 4;

/// The slices whose values are stored together, diagonal by diagonal.
#[inline(always)]
pub(super) fn slice_groups(slices: usize) -> impl Iterator<Item = Range<usize>> {
    let tall = (0..slices / TALL).map(|group| group * TALL..(group + 1) * TALL);
    tall.chain((slices / TALL * TALL..slices).map(|slice| slice..slice + 1))
}

impl<T: Stored> Packer<'_, T> {
    /// Whether `row` has the columns of the one above, plus one.
    pub fn continues_diagonals(&self, row: usize) -> bool {
        let [above, here] = [row - 1, row].map(|row| &self.columns[self.entries(row)]);
        above.len() == here.len() && above.iter().zip(here).all(|(above, &here)| above + 1 == here)
    }

    /// `rows` are whole slices, and all but the first continue the diagonals.
    pub fn push_diagonals(&mut self, rows: Range<usize>) -> Result<(), CpuError> {
        self.count(Kind::Diagonals)?;
        let (first, slices) = (self.entries(rows.start), rows.len() / SLICE_ROWS);
        let (len, values) = (first.len(), &self.values[first.start..][..rows.len() * first.len()]);
        let is_constant =
            !self.changing_values && same_bits(&values[len..], &values[..values.len() - len]);
        self.push_words(&[rows.start, slices, len, is_constant.into()].map(|word| word as u32))?;
        self.push_words(&self.columns[first.clone()])?;
        if is_constant {
            let mut values = values[..len].iter().map(|value| [value.widen()]);
            return values.try_for_each(|value| self.push_words(bytemuck::cast_slice(&value)));
        }
        for group in slice_groups(slices) {
            for entry in first.clone() {
                for slice in group.clone() {
                    self.push_values(SLICE_ROWS, |lane| entry + (slice * SLICE_ROWS + lane) * len)?;
                }
            }
        }
        Ok(())
    }
}

/// # Safety
/// `reader` is at `count` stretches of diagonals, and the operands are as `Packed::run` asks.
#[inline(never)]
pub(super) unsafe fn run<T: Stored, V: SlotValues<T>>(
    level: Level,
    reader: Reader<V>,
    count: u32,
    x: *const T::Accumulator,
    out: VectorOutput<'_, T::Accumulator>,
) -> Reader<V> {
    on_octets!(level, simd => {
        let (Reader { mut words, mut values }, x, out) = (reader, x, out);
        for _ in 0..count {
            // SAFETY: see `read`. `push_diagonals` wrote `len` columns, and as many constants.
            unsafe {
                let [first_row, slices, len, is_constant] = *words.next::<[u32; 4]>();
                let len = len as usize;
                let columns = std::slice::from_raw_parts(words.take(len), len);
                let constants = if is_constant != 0 { Some(words.take(len)) } else { None };
                let out = out.starting_at(first_row as usize);
                let stretch = Stretch::<T> { columns, constants, x, out };
                let (slices, mut slice) = (slices as usize, 0);
                while slice + TALL <= slices {
                    stretch.sum::<_, V, TALL>(simd, &mut values, slice * SLICE_ROWS);
                    slice += TALL;
                }
                for slice in slice..slices {
                    stretch.sum::<_, V, 1>(simd, &mut values, slice * SLICE_ROWS);
                }
            }
        }
        Reader { words, values }
    })
}

#[derive(Clone, Copy)]
struct Stretch<'a, T: Stored> {
    columns: &'a [u32],
    constants: Option<*const T::Accumulator>,
    x: *const T::Accumulator,
    out: VectorOutput<'a, T::Accumulator>,
}

impl<T: Stored> Stretch<'_, T> {
    /// # Safety
    /// The stretch has `N` slices from `row` on, and `values` is at theirs unless it is constant.
    #[inline(always)]
    unsafe fn sum<S: Isa, V: SlotValues<T>, const N: usize>(
        self,
        simd: S,
        values: &mut V,
        row: usize,
    ) {
        let mut sums = [Octet::<T, S>::zeros(simd); N];
        let x = self.x.wrapping_add(row);
        // SAFETY: each of these rows has the first row's columns, shifted by its distance.
        unsafe {
            let at = |col: u32, slice: usize| x.add(col as usize + slice * SLICE_ROWS).cast();
            if let Some(constants) = self.constants {
                for (diagonal, &col) in self.columns.iter().enumerate() {
                    let value =
                        Octet::<T, S>::splat(simd, constants.add(diagonal).read_unaligned());
                    for (slice, sum) in sums.iter_mut().enumerate() {
                        *sum =
                            value.mul_add(Octet::<T, S>::load_array(simd, *at(col, slice)), *sum);
                    }
                }
            } else {
                for &col in self.columns {
                    for (slice, sum) in sums.iter_mut().enumerate() {
                        let x = Octet::<T, S>::load_array(simd, *at(col, slice));
                        *sum = values.next_slot(simd).mul_add(x, *sum);
                    }
                }
            }
            for (slice, sums) in sums.into_iter().enumerate() {
                self.out.set_adjacent_rows(simd, row + slice * SLICE_ROWS, sums);
            }
        }
    }
}
