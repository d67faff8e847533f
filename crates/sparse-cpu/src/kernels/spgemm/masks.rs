//! B's pattern as the words of a bitmap, so that one step marks all of a row's columns in a word.

use sparse_format::assembly::Offsets;

use super::Result;
use super::operand::Rows;
use super::terms::Factors;
use crate::Cpu;
use crate::runtime::memory::{Shared, zeroed};
use crate::runtime::pool;

pub(super) struct Masks {
    offsets: Offsets,
    words: Vec<u32>,
    pub bits: Vec<u64>,
}

impl Masks {
    /// A word takes about this many times as long as an entry (`cargo xtask bench python/products`).
    const WORD_COST: usize = 3;
    const SAMPLED_ROWS: usize = 256;

    /// There are none unless the rows that A reads have several entries in a word, and are read
    /// often enough to repay making them.
    pub fn of(cpu: &Cpu, a: Rows<'_>, b: Rows<'_>, multiplications: u64) -> Result<Option<Self>> {
        let step = a.columns.len().div_ceil(Self::SAMPLED_ROWS).max(1) | 1;
        let sampled =
            a.columns.iter().step_by(step).map(|&inner| &b.columns[b.span(inner as usize)]);
        let (entries, words) = sampled.fold((0, 0), |(entries, words), row| {
            // The start of a long row stands for all of it.
            let start = &row[..row.len().min(256)];
            (
                entries + row.len(),
                words + (word_count(start) * row.len()).div_ceil(start.len().max(1)),
            )
        });
        if words * Self::WORD_COST >= entries || multiplications < 4 * b.columns.len() as u64 {
            return Ok(None);
        }

        let (threads, mut offsets) = (b.threads(cpu), zeroed::<u32>(b.count() + 1)?);
        let ends = Shared(offsets[1..].as_mut_ptr());
        pool::run(threads, threads, &|part| {
            for row in b.share(threads, part) {
                // SAFETY: parts have disjoint rows.
                unsafe { *ends.at(row) = word_count(&b.columns[b.span(row)]) as u32 };
            }
        });
        let count = offsets.iter().map(|&words| u64::from(words)).sum();
        let offsets = Offsets::of_counts(offsets, count)?;
        let (mut words, mut bits) = (zeroed(count as usize)?, zeroed(count as usize)?);
        let (to_words, to_bits) = (Shared(words.as_mut_ptr()), Shared(bits.as_mut_ptr()));
        pool::run(threads, threads, &|part| {
            for row in b.share(threads, part) {
                let (mut end, mut last, mut mask) = (offsets.words().at(row), u32::MAX, 0_u64);
                for &col in &b.columns[b.span(row)] {
                    let is_new = std::mem::replace(&mut last, col / 64) != col / 64;
                    mask = std::hint::select_unpredictable(is_new, 0, mask) | 1 << (col % 64);
                    end += usize::from(is_new);
                    // SAFETY: `word_count` counted these, and parts have disjoint rows.
                    unsafe { (*to_words.at(end - 1), *to_bits.at(end - 1)) = (last, mask) };
                }
            }
        });
        Ok(Some(Self { offsets, words, bits }))
    }

    /// The factors whose B has a column for each word.
    pub fn factors<'a>(&'a self, a: Rows<'a>, cols: usize) -> Factors<'a, f32> {
        let b =
            Rows { cols: cols.div_ceil(64), offsets: self.offsets.words(), columns: &self.words };
        Factors::of_patterns(a, b)
    }
}

/// How many stretches of these columns lie each within one word.
fn word_count(columns: &[u32]) -> usize {
    let pairs = columns.iter().zip(columns.get(1..).unwrap_or_default());
    let changes: u32 = pairs.map(|(left, right)| u32::from(left / 64 != right / 64)).sum();
    changes as usize + usize::from(!columns.is_empty())
}
