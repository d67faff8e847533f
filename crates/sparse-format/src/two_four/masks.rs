//! The two encodings of a 2:4 pattern.

use crate::error::check_length;
use crate::memory::{collected, copied, zeroed};
use crate::{FormatError, Shape};

pub(super) const GROUPS_PER_WORD: usize = 8;

/// The lowest bit of every nibble.
const LOW_BITS: u32 = 0x1111_1111;

/// The positions that a [`TwoFour`](crate::TwoFour) matrix keeps, a bit for each column.
///
/// Each row has `ceil(cols / 32)` words, and column `c` is bit `c % 32` of word `c / 32`. Every
/// group of four columns has exactly two bits set, and bits past the last column are zero.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Masks {
    shape: Shape,
    words: Vec<u32>,
}

/// A 2:4 pattern as sparse tensor cores read it.
///
/// It is laid out like [`Masks`], but a group that keeps positions `p < q` has the nibble `p + 4q`.
/// Nibbles past the last column are `0x4`, because zero is undefined in hardware.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Indices {
    words_per_row: usize,
    words: Vec<u32>,
}

impl Masks {
    /// Takes the words for a shape that `kept_count` accepted.
    pub(super) fn new(shape: Shape, words: Vec<u32>) -> Result<Self, FormatError> {
        let masks = Self { shape, words };
        let (per_row, groups) = (masks.words_per_row(), shape.cols() / 4);
        check_length("mask words", shape.rows() * per_row, masks.words.len())?;
        for (row, words) in masks.words.chunks_exact(per_row.max(1)).enumerate() {
            for (&word, first) in words.iter().zip((0..).step_by(GROUPS_PER_WORD)) {
                let unused = (first + GROUPS_PER_WORD).saturating_sub(groups);
                let counts: u32 = (0..4).map(|bit| (word >> bit) & LOW_BITS).sum();
                let wrong = counts ^ ((2 * LOW_BITS) >> (4 * unused));
                if wrong != 0 {
                    let nibble = wrong.trailing_zeros() / 4;
                    let (group, mask) = (first + nibble as usize, (word >> (4 * nibble)) & 0xF);
                    return Err(if group < groups {
                        FormatError::GroupMask { row, group, mask }
                    } else {
                        FormatError::MaskPastEnd { row, group, mask, cols: shape.cols() }
                    });
                }
            }
        }
        Ok(masks)
    }

    pub(super) fn blank(shape: Shape) -> Result<Self, FormatError> {
        Ok(Self { shape, words: zeroed(shape.rows() * shape.cols().div_ceil(32))? })
    }

    pub(super) fn try_clone(&self) -> Result<Self, FormatError> {
        Ok(Self { shape: self.shape, words: copied(&self.words)? })
    }

    pub(super) fn shape(&self) -> Shape {
        self.shape
    }

    /// The words, row after row.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    pub(super) fn words_mut(&mut self) -> &mut [u32] {
        &mut self.words
    }

    /// `ceil(cols / 32)`.
    pub fn words_per_row(&self) -> usize {
        self.shape.cols().div_ceil(32)
    }

    /// The kept positions of each of a row's groups.
    #[inline]
    pub(super) fn row(&self, row: usize) -> impl Iterator<Item = [usize; 2]> {
        let words = &self.words[row * self.words_per_row()..];
        (0..self.shape.cols() / 4).map(move |group| {
            kept_positions(words[group / GROUPS_PER_WORD] >> (group % GROUPS_PER_WORD * 4))
        })
    }

    /// The same pattern in index form.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_indices(&self) -> Result<Indices, FormatError> {
        let words = collected(self.words.len(), self.words.iter().map(|&word| index_word(word)))?;
        Ok(Indices { words_per_row: self.words_per_row(), words })
    }
}

impl Indices {
    /// The words, row after row.
    pub fn words(&self) -> &[u32] {
        &self.words
    }

    /// `ceil(cols / 32)`.
    pub fn words_per_row(&self) -> usize {
        self.words_per_row
    }
}

/// Turns eight mask nibbles into index nibbles at once. An empty nibble gives `0x4`.
#[inline]
fn index_word(masks: u32) -> u32 {
    let [has_0, has_1, has_2, has_3] = [0, 1, 2, 3].map(|bit| (masks >> bit) & LOW_BITS);
    let lower = (has_1 & !has_0) | ((has_2 & has_3) << 1);
    let upper = (has_3 | (has_2 ^ LOW_BITS)) | ((has_2 | has_3) << 1);
    lower | (upper << 2)
}

/// The two positions that the lowest nibble of `mask` keeps, lower first.
#[inline]
pub(super) fn kept_positions(mask: u32) -> [usize; 2] {
    // Nibble `m` is the index form of mask `m`.
    const INDEX_OF_MASK: u64 = 0x000E_0DC0_0980_4000;
    let index = (INDEX_OF_MASK >> (4 * (mask & 0xF))) as usize;
    [index & 3, (index >> 2) & 3]
}
