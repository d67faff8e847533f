//! What a micro-kernel is given: consecutive blocks of one block row, and a packed panel of X.

use sparse_format::StreamWords;

use crate::simd::{Level, Stored};

/// The `B` of a micro-kernel that learns its block size only when it runs.
pub(super) const ANY_SIZE: usize = 0;
/// The `B` of one that serves each multiple of this size that a sheet holds.
pub(super) const LARGE: usize = 32;

/// Adds a run's product to its sums.
///
/// # Safety
/// The run is as [`Run`] describes, and its block size and panel are those of the kernel.
pub(super) type MicroKernel<T> = unsafe fn(Level, &Run<'_, T>);

pub(super) struct Run<'a, T: Stored> {
    pub words: Words<'a>,
    /// Where the first block's column is among the words.
    pub first_word: usize,
    pub blocks: usize,
    pub size: usize,
    /// The rows to compute: all of a block's, or as many as a sheet holds.
    pub rows: usize,
    /// The first of those rows, in the first block. A vector can be read from any value on.
    pub values: *const T,
    /// The panel, with a row for each column of the block grid.
    pub x: *const T::Accumulator,
    /// How far apart the columns of a narrow panel are.
    pub depth: usize,
    /// The first of those rows in a sheet.
    pub sums: *mut T::Accumulator,
    /// Where in Y they will go, and how many bytes apart Y's rows are. It is only prefetched.
    pub y: (*const u8, usize),
}

impl<T: Stored> Run<'_, T> {
    /// The block size and the number of rows, as constants if `B` gives them.
    #[inline(always)]
    pub fn extents<const B: usize>(&self) -> (usize, usize) {
        match B {
            ANY_SIZE => (self.size, self.rows),
            LARGE => (self.size / LARGE * LARGE, self.rows),
            _ => (B, B),
        }
    }

    /// # Safety
    /// `block` is below `self.blocks`.
    #[inline(always)]
    pub unsafe fn column(&self, block: usize) -> usize {
        // SAFETY: `Pass::run` made the run from one record, and our caller keeps within it.
        unsafe { self.words.at(self.first_word + block) }
    }

    /// Like `column`, but goes on into the next rows, and is wrong for the two words between them.
    #[inline(always)]
    pub fn likely_column(&self, block: usize) -> usize {
        // SAFETY: `BlockStream::new` writes at least one word, and `min` keeps to the last.
        unsafe { self.words.at((self.first_word + block).min(self.words.len() - 1)) }
    }
}

/// The words of a block stream.
#[derive(Clone, Copy)]
pub(super) struct Words<'a>(pub StreamWords<'a>);

impl Words<'_> {
    #[inline(always)]
    pub fn len(self) -> usize {
        match self.0 {
            StreamWords::U16(words) => words.len(),
            StreamWords::U32(words) => words.len(),
        }
    }

    /// # Safety
    /// `word` is below the length.
    #[inline(always)]
    pub unsafe fn at(self, word: usize) -> usize {
        // SAFETY: our caller vouches for the index.
        unsafe {
            match self.0 {
                StreamWords::U16(words) => usize::from(*words.get_unchecked(word)),
                StreamWords::U32(words) => *words.get_unchecked(word) as usize,
            }
        }
    }
}
