//! A matrix about to be written, with its element type erased so that writers compile once.

use std::ops::Range;

use sparse_format::{Csr, CsrPattern, Element};

use crate::fit::Fit;
use crate::scalars::Scalar;

/// Gets the work done and the work in all.
pub(crate) type Progress<'a> = &'a mut dyn FnMut(u64, u64);

pub(crate) struct Export<'a> {
    pub(crate) pattern: &'a CsrPattern,
    bytes: &'a [u8],
    in_memory: Scalar,
    /// The type to write, which holds every value exactly.
    pub(crate) scalar: Scalar,
    /// Every value is 1, and need not be written.
    pub(crate) is_pattern: bool,
}

impl<'a> Export<'a> {
    pub(crate) fn new<T: Element>(matrix: &'a Csr<T>) -> Self {
        let (bytes, scalar) = (bytemuck::cast_slice(matrix.values()), Scalar::of(T::DTYPE));
        Self { pattern: matrix.pattern(), bytes, in_memory: scalar, scalar, is_pattern: false }
    }

    /// A complex entry gives its two parts.
    pub(crate) fn values(&self, entries: Range<usize>) -> Vec<f64> {
        let (size, mut values) = (self.in_memory.size(), Vec::with_capacity(entries.len()));
        let bytes = &self.bytes[entries.start * size..entries.end * size];
        self.in_memory
            .part()
            .decode(bytes, Fit::Exact, &mut values)
            .expect("f64 holds every element");
        values
    }
}
