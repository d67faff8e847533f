//! Memory that a product may use while it runs.

use crate::CpuError;
use crate::runtime::memory::{CACHE_LINE, zeroed_huge_pages};

/// Working memory for one call at a time, from a matrix's or a sampler's `scratch`.
///
/// It holds nothing between calls, so it serves any matrix or sampler that it fits.
pub struct Scratch {
    words: Vec<u64>,
}

/// The start is moved up to a cache line. An allocator asked for that alignment would write the zeros.
const SLACK_WORDS: usize = CACHE_LINE / size_of::<u64>() - 1;

impl Scratch {
    /// Zeroed pages cost nothing until they are used, so callers size this for the worst operands.
    pub(crate) fn new(bytes: usize) -> Result<Self, CpuError> {
        let words = bytes.div_ceil(size_of::<u64>()) + SLACK_WORDS;
        Ok(Self { words: zeroed_huge_pages(words)? })
    }

    pub(crate) fn held_bytes(&self) -> usize {
        sparse_format::backend::held(&self.words)
    }

    #[inline]
    pub(crate) fn bytes(&self) -> usize {
        (self.words.len() - SLACK_WORDS) * size_of::<u64>()
    }

    /// All of it, starting on a cache line, and holding whatever the last product left there.
    pub(crate) fn as_mut_slice<A: bytemuck::Pod>(&mut self) -> &mut [A] {
        let skipped = self.words.as_ptr().addr().wrapping_neg() % CACHE_LINE / size_of::<u64>();
        let words = size_of::<A>().div_ceil(size_of::<u64>());
        let len = (self.words.len() - SLACK_WORDS) / words * words;
        bytemuck::cast_slice_mut(&mut self.words[skipped..][..len])
    }
}

impl std::fmt::Debug for Scratch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Scratch").field("bytes", &self.bytes()).finish()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_word_that_is_left_over_from_wide_elements_is_passed_over() {
        assert_eq!(super::Scratch::new(24).unwrap().as_mut_slice::<[f64; 2]>().len(), 1);
    }
}
