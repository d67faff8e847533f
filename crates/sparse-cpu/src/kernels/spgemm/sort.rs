//! Puts a row's distinct columns in order: a few by ranking them, and more through a bitmap.

use fearless_simd::i32x8;
use fearless_simd::prelude::*;

use super::Result;
use super::masks::Masks;
use super::terms::Factors;
use crate::runtime::memory::zeroed;
use crate::simd::{Isa, OCTET};

/// Up to here, comparing every pair in vectors beats the bitmap (`cargo xtask bench python/products`).
pub(super) const MAX_RANKED: usize = 176;
/// How far past its last element a list may be read or written.
pub(super) const SLACK: usize = 2 * OCTET;

/// For each of sixteen keys, how many of `all` are less.
#[inline(always)]
pub(super) fn count_less<S: Isa>(simd: S, keys: &[i32; SLACK], all: &[i32]) -> [i32x8<S>; 2] {
    let keys = [i32x8::from_slice(simd, &keys[..OCTET]), i32x8::from_slice(simd, &keys[OCTET..])];
    let mut counts = [i32x8::splat(simd, 0); 2];
    for &other in all {
        counts[0] -= keys[0].simd_gt(other).to_vector();
        counts[1] -= keys[1].simd_gt(other).to_vector();
    }
    counts
}

/// Sorts the first `len` keys, which are distinct and below 2³¹ - 1. Both lists have slack.
#[inline(always)]
pub(super) fn rank(simd: impl Isa, keys: &mut [u32], len: usize, sorted: &mut [u32]) {
    let (keys, sorted) = (bytemuck::cast_slice_mut(&mut keys[..len + SLACK]), &mut sorted[..=len]);
    keys[len..].fill(i32::MAX);
    for own in keys.as_chunks::<SLACK>().0.iter().take(len.div_ceil(SLACK)) {
        let counts = count_less(simd, own, &keys[..len]);
        for (ranks, own) in counts.into_iter().zip(own.as_chunks::<OCTET>().0) {
            for (rank, key) in ranks.to_array().into_iter().zip(*own) {
                // SAFETY: a count of `len` keys is at most that.
                unsafe { *sorted.get_unchecked_mut(rank as usize) = key as u32 };
            }
        }
    }
}

/// A bit for each column. Each method that empties it does so in the time of the words in use.
pub(super) struct Bitmap {
    bits: Vec<u64>,
    /// The words that are not zero.
    used: Vec<u32>,
    len: usize,
    /// For sorting those: a bit for each word, and the result.
    summary: Vec<u64>,
    sorted: Vec<u32>,
}

impl Bitmap {
    pub fn new(cols: usize) -> Result<Self> {
        let words = cols.div_ceil(64);
        Ok(Self {
            bits: zeroed(words)?,
            used: zeroed(words + SLACK)?,
            len: 0,
            summary: zeroed(words.div_ceil(64))?,
            sorted: zeroed(words + SLACK)?,
        })
    }

    /// Marks these words, given how many are in use, and returns how many then are.
    ///
    /// # Safety
    /// It has each word, and no mask is zero.
    #[inline(always)]
    unsafe fn mark<const N: usize>(
        &mut self,
        mut len: usize,
        words: [u32; N],
        masks: [u64; N],
    ) -> usize {
        let (bits, used, mut are_new) =
            (self.bits.as_mut_ptr(), self.used.as_mut_ptr(), [false; N]);
        // SAFETY: our caller vouches for the words, and the list grows only by a new one.
        unsafe {
            for lane in 0..N {
                let word = &mut *bits.add(words[lane] as usize);
                are_new[lane] = *word == 0;
                *word |= masks[lane];
            }
            for lane in 0..N {
                *used.add(len) = words[lane];
                len += usize::from(are_new[lane]);
            }
        }
        len
    }

    /// # Safety
    /// It was made for these columns.
    #[inline(always)]
    pub unsafe fn mark_columns(&mut self, columns: &[u32]) {
        let ((quads, last), mut len) = (columns.as_chunks::<4>(), self.len);
        // SAFETY: our caller vouches for them.
        unsafe {
            for quad in quads {
                len = self.mark(len, quad.map(|col| col / 64), quad.map(|col| 1 << (col % 64)));
            }
            for col in last {
                len = self.mark(len, [col / 64], [1 << (col % 64)]);
            }
        }
        self.len = len;
    }

    /// # Safety
    /// It was made for B's columns, and `factors` came from `masks`.
    #[inline(always)]
    pub unsafe fn mark_row(&mut self, masks: &Masks, factors: &Factors<'_, f32>, row: usize) {
        let mut len = self.len;
        factors.walk(
            factors.a.span(row),
            #[inline(always)]
            |_, span| {
                for word in span {
                    // SAFETY: our caller vouches for them, and a mask holds at least one column.
                    unsafe {
                        let (bits, word) = (
                            *masks.bits.get_unchecked(word),
                            *factors.b.columns.get_unchecked(word),
                        );
                        len = self.mark(len, [word], [bits]);
                    }
                }
            },
        );
        self.len = len;
    }

    /// Empties it, and says how many columns it held.
    #[inline(always)]
    pub fn take_count(&mut self) -> usize {
        let used = &self.used[..std::mem::take(&mut self.len)];
        used.iter()
            .map(|&word| std::mem::take(&mut self.bits[word as usize]).count_ones() as usize)
            .sum()
    }

    /// Empties it into a list with slack, in rising order, and gives the length of that.
    #[inline(always)]
    pub fn take_sorted(&mut self, simd: impl Isa, columns: &mut [u32]) -> usize {
        let (len, mut end) = (std::mem::take(&mut self.len), 0);
        let Self { bits, used, summary, sorted, .. } = self;
        if bits.len() <= 2 * len {
            for (word, bits) in bits.iter_mut().enumerate() {
                end = expand(word as u32, std::mem::take(bits), columns, end);
            }
            return end;
        }
        if len <= MAX_RANKED / 3 {
            rank(simd, used, len, sorted);
        } else if summary.len() <= 16 * len {
            used[..len].iter().for_each(|&word| summary[word as usize / 64] |= 1 << (word % 64));
            let groups = summary.iter_mut().enumerate().filter(|(_, words)| **words != 0);
            groups.fold(0, |end, (group, words)| {
                expand(group as u32, std::mem::take(words), sorted, end)
            });
        } else {
            sorted[..len].copy_from_slice(&used[..len]);
            sorted[..len].sort_unstable();
        }
        for &word in &sorted[..len] {
            end = expand(word, std::mem::take(&mut bits[word as usize]), columns, end);
        }
        end
    }
}

/// Appends the places of a word's bits to a list that ends at `end`, and returns its new end.
///
/// It writes four at a time, needed or not, since a loop over them would mispredict its end.
#[inline(always)]
fn expand(word: u32, mut bits: u64, list: &mut [u32], mut end: usize) -> usize {
    let last = end + bits.count_ones() as usize;
    loop {
        for place in &mut list[end..end + 4] {
            *place = 64 * word + bits.trailing_zeros();
            bits &= bits.wrapping_sub(1);
        }
        end += 4;
        if end >= last {
            return last;
        }
    }
}
