//! Slots that name a column for each lane: the inner loops of both slices and lone rows.
//!
//! A *pair* names two adjacent columns for each lane, and has two slots of values: those of the even
//! lanes' entries, and then of the odd lanes'. A *single* names one. A *ragged* single has a word
//! before it that counts its real lanes.

use std::array::from_fn;

use fearless_simd::prelude::*;

use super::Columns;
use super::geometry::SLICE_ROWS;
use super::pack::Packer;
use super::read::{Reader, SlotValues};
use crate::CpuError;
use crate::simd::{Index, Isa, Lanes, Octet, Stored, gather, prefetch};

/// Far enough ahead in the words to cover the latency of memory.
const WORDS_AHEAD: usize = 256;

impl<T: Stored> Packer<'_, T> {
    /// Each of `entries` is the first of two.
    #[inline(always)]
    pub fn push_pair(
        &mut self,
        form: Columns,
        entries: [usize; SLICE_ROWS],
    ) -> Result<(), CpuError> {
        self.push_columns(form, entries)?;
        self.push_values(SLICE_ROWS, |lane| entries[lane & !1] + lane % 2)?;
        self.push_values(SLICE_ROWS, |lane| entries[lane | 1] + lane % 2)
    }

    #[inline(always)]
    pub fn push_single(
        &mut self,
        form: Columns,
        entries: [usize; SLICE_ROWS],
    ) -> Result<(), CpuError> {
        self.push_columns(form, entries)?;
        self.push_values(SLICE_ROWS, |lane| entries[lane])
    }

    /// Padded lanes repeat the first lane's column, which costs no extra cache line.
    pub fn push_ragged(&mut self, form: Columns, entries: &[usize]) -> Result<(), CpuError> {
        self.push_words(&[entries.len() as u32])?;
        self.push_columns(form, from_fn(|lane| *entries.get(lane).unwrap_or(&entries[0])))?;
        self.push_values(entries.len(), |lane| entries[lane])
    }

    #[inline(always)]
    fn push_columns(
        &mut self,
        form: Columns,
        entries: [usize; SLICE_ROWS],
    ) -> Result<(), CpuError> {
        let columns: [u32; SLICE_ROWS] = from_fn(|lane| self.columns[entries[lane]]);
        match form {
            Columns::Narrow(base) => self.push_narrow(from_fn(|lane| columns[lane] - base)),
            Columns::Wide => self.push_words(&columns),
        }
    }
}

/// The methods read what the packer's wrote, with `x` moved on to the base of narrow columns.
impl<V> Reader<V> {
    /// The sum of each lane's pairs.
    #[inline(always)]
    pub unsafe fn pairs<T: Stored, S: Isa, I: Index>(
        &mut self,
        simd: S,
        count: u32,
        x: *const T::Accumulator,
    ) -> Octet<T, S>
    where
        V: SlotValues<T>,
    {
        let mut sums = [Octet::<T, S>::zeros(simd); 2];
        if count == 0 {
            return sums[0];
        }
        for _ in 0..count {
            // SAFETY: see `read`. Both of a pair's columns are real.
            unsafe {
                let columns = I::unpack(self.columns::<T, I>());
                for odd in 0..2 {
                    let two = |pair: usize| x.add(columns[2 * pair + odd]).cast::<[_; 2]>().read();
                    let ([a, b], [c, d], [e, f], [g, h]) = (two(0), two(1), two(2), two(3));
                    let x = Octet::<T, S>::load_array(simd, [a, b, c, d, e, f, g, h]);
                    sums[odd] = self.values.next_slot(simd).mul_add(x, sums[odd]);
                }
            }
        }
        let ([a, b, c, d, e, f, g, h], [i, j, k, l, m, n, o, p]) =
            (sums[0].to_array(), sums[1].to_array());
        Octet::<T, S>::load_array(simd, [a, i, c, k, e, m, g, o])
            + Octet::<T, S>::load_array(simd, [b, j, d, l, f, n, h, p])
    }

    /// Adds `full` singles to `sums`, and then `ragged` ones.
    #[inline(always)]
    pub unsafe fn singles<T: Stored, S: Isa, I: Index>(
        &mut self,
        simd: S,
        [full, ragged]: [u32; 2],
        x: *const T::Accumulator,
        mut sums: Octet<T, S>,
    ) -> Octet<T, S>
    where
        V: SlotValues<T>,
    {
        // SAFETY: see `read`.
        unsafe {
            for _ in 0..full {
                let x = gather(simd, x, self.columns::<T, I>());
                sums = self.values.next_slot(simd).mul_add(x, sums);
            }
            for _ in 0..ragged {
                let live = *self.words.next::<u32>() as u8;
                let x = gather(simd, x, self.columns::<T, I>());
                let x = x.keep_first(simd, live);
                sums = self.values.next_slot(simd).mul_add(x, sums);
            }
        }
        sums
    }

    #[inline(always)]
    unsafe fn columns<'a, T: Stored, I: Index>(&mut self) -> &'a [I; SLICE_ROWS]
    where
        V: SlotValues<T>,
    {
        if V::IS_IN_MEMORY {
            prefetch(self.words.front.wrapping_add(WORDS_AHEAD));
        }
        // SAFETY: see `read`.
        unsafe { self.words.next() }
    }
}
