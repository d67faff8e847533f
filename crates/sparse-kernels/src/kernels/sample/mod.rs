//! The sampled product, at blocks or at single entries. The pattern alone chooses its kernel.

mod launch {
    pub mod blocks;
    pub mod entries;
}

use sparse_format::{Matrix, Sample};

use self::launch::blocks::Blocks;
use self::launch::entries::Entries;
use crate::kernels::launch::*;

static MODULE: Module = module!("sample");

/// A pattern on the device. One that is not BSR counts as its CSR.
pub enum Pattern {
    Entries(Entries),
    Blocks(Blocks),
}

impl Pattern {
    pub fn new<T: Element>(cuda: &Cuda, matrix: &Matrix<T>) -> Result<Self> {
        match matrix {
            Matrix::Bsr(bsr) if bsr.block_size() > 1 => {
                Blocks::new::<T>(cuda, bsr.block_size(), bsr.pattern()).map(Self::Blocks)
            }
            other => Entries::new::<T>(cuda, other.to_csr()?.pattern()).map(Self::Entries),
        }
    }

    pub fn scratch_bytes<T>(&self, width: usize) -> usize {
        if let Self::Entries(entries) = self { entries.scratch_bytes::<T>(width) } else { 0 }
    }

    /// # Safety
    /// As for [`Entries::launch`].
    pub unsafe fn launch<T: Element>(
        &self,
        stream: CUstream,
        sample: Sample<'_, T, Device>,
        scratch: CUdeviceptr,
    ) -> Result<()> {
        // SAFETY: our caller vouches for the same.
        unsafe {
            match self {
                Self::Entries(entries) => entries.launch(stream, sample, scratch),
                Self::Blocks(blocks) => blocks.launch(stream, sample),
            }
        }
    }
}
