//! Memory that a product may use while it runs.

use crate::CpuError;

/// Working memory for one product at a time, from [`CpuMatrix::scratch`](crate::CpuMatrix::scratch).
#[derive(Debug)]
pub struct Scratch {
    words: Vec<u64>,
}

impl Scratch {
    /// Zeroed pages cost nothing until they are used, so callers size this for the worst operands.
    pub(crate) fn new(bytes: usize) -> Result<Self, CpuError> {
        let words = bytemuck::allocation::try_zeroed_vec(bytes.div_ceil(size_of::<u64>()));
        Ok(Self { words: words.map_err(|()| CpuError::OutOfMemory { bytes })? })
    }

    pub(crate) fn bytes(&self) -> usize {
        size_of_val(self.words.as_slice())
    }

    pub(crate) fn as_mut_slice<A: bytemuck::Pod>(&mut self) -> &mut [A] {
        bytemuck::cast_slice_mut(&mut self.words)
    }
}
