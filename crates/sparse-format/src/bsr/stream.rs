//! A block pattern as one sequence of words, read front to back.

use std::ops::Range;

use crate::memory::{collected, reserve};
use crate::shape::check_extent;
use crate::{CsrPattern, FormatError, Shape};

/// A block pattern compiled so that a product needs no searching.
///
/// The first word is the number of non-empty block rows. Each of those follows as its position, its
/// number of blocks, and each block's column, with rows and columns ascending. The blocks of a
/// [`Bsr`](crate::Bsr) matrix are already in this order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BlockStream {
    grid: Shape,
    words: Storage,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Storage {
    U16(Vec<u16>),
    U32(Vec<u32>),
}

/// The words of a [`BlockStream`], which are 16-bit when every one fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamWords<'a> {
    /// 16-bit words.
    U16(&'a [u16]),
    /// 32-bit words.
    U32(&'a [u32]),
}

/// A non-empty block row of a [`BlockStream`].
#[derive(Clone, Copy, Debug)]
pub struct StreamRow<'a> {
    words: StreamWords<'a>,
    record: usize,
    first_block: usize,
}

impl BlockStream {
    /// Compiles a pattern of blocks, such as [`Bsr::pattern`](crate::Bsr::pattern).
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn new(blocks: &CsrPattern) -> Result<Self, FormatError> {
        let filled = || blocks.row_lengths().zip(0..).filter(|&(count, _)| count > 0);
        let mut words = Vec::new();
        reserve(&mut words, 1 + 2 * filled().count() + blocks.nnz())?;
        words.push(0);
        for (count, row) in filled() {
            words[0] += 1;
            words.extend([row, count as u32]);
            words.extend(&blocks.columns[blocks.row_range(row as usize)]);
        }
        Self::narrowest(blocks.shape, words)
    }

    /// Takes the words of a stream over a `grid` of block rows and block columns.
    ///
    /// # Errors
    /// If words are missing or left over, a position is out of range or order, or a row is empty.
    pub fn decode(grid: impl Into<Shape>, words: StreamWords<'_>) -> Result<Self, FormatError> {
        let (grid, len) = (grid.into().check()?, words.len());
        let read = |word| {
            if word < len { Ok(words.at(word)) } else { Err(FormatError::StreamTruncated { len }) }
        };
        let read_position = |word, what, allowed: &mut Range<usize>| {
            let position = read(word)?;
            if !allowed.contains(&position) {
                let allowed = allowed.clone();
                return Err(FormatError::StreamPosition { word, what, position, allowed });
            }
            allowed.start = position + 1;
            Ok(position)
        };
        let (mut next, mut rows) = (1, 0..grid.rows());
        for _ in 0..read(0)? {
            let block_row = read_position(next, "block row", &mut rows)?;
            let (count, mut cols) = (read(next + 1)?, 0..grid.cols());
            if count == 0 {
                return Err(FormatError::StreamEmptyRow { block_row });
            }
            next += 2;
            for _ in 0..count {
                read_position(next, "block column", &mut cols)?;
                next += 1;
            }
        }
        crate::error::check_length("stream words", next, len)?;
        let words = collected(len, (0..len).map(|word| words.at(word) as u32))?;
        let stream = Self::narrowest(grid, words)?;
        check_extent("blocks", stream.block_count())?;
        Ok(stream)
    }

    fn narrowest(grid: Shape, words: Vec<u32>) -> Result<Self, FormatError> {
        let words = match words.iter().fold(0, |bits, word| bits | word) >> u16::BITS {
            0 => Storage::U16(collected(words.len(), words.iter().map(|&word| word as u16))?),
            _ => Storage::U32(words),
        };
        Ok(Self { grid, words })
    }

    /// The number of block rows and block columns.
    pub fn grid(&self) -> Shape {
        self.grid
    }

    /// The number of blocks.
    pub fn block_count(&self) -> usize {
        self.words().len() - 1 - 2 * self.words().at(0)
    }

    /// The words.
    pub fn words(&self) -> StreamWords<'_> {
        match &self.words {
            Storage::U16(words) => StreamWords::U16(words),
            Storage::U32(words) => StreamWords::U32(words),
        }
    }

    /// The non-empty block rows, in order.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = StreamRow<'_>> + Clone {
        let words = self.words();
        let mut next = StreamRow { words, record: 1, first_block: 0 };
        (0..words.at(0)).map(move |_| {
            let (row, count) = (next, next.blocks().len());
            next.record += 2 + count;
            next.first_block += count;
            row
        })
    }
}

impl StreamWords<'_> {
    fn len(self) -> usize {
        match self {
            Self::U16(words) => words.len(),
            Self::U32(words) => words.len(),
        }
    }

    #[inline]
    fn at(self, word: usize) -> usize {
        match self {
            Self::U16(words) => words[word].into(),
            Self::U32(words) => words[word] as usize,
        }
    }
}

impl StreamRow<'_> {
    /// Its position.
    #[inline]
    pub fn block_row(self) -> usize {
        self.words.at(self.record)
    }

    /// Where its blocks lie among all the blocks.
    #[inline]
    pub fn blocks(self) -> Range<usize> {
        self.first_block..self.first_block + self.words.at(self.record + 1)
    }

    /// Each block's column.
    #[inline]
    pub fn block_columns(self) -> impl ExactSizeIterator<Item = usize> + Clone {
        (0..self.blocks().len()).map(move |block| self.words.at(self.record + 2 + block))
    }
}
