//! Device memory that a product may use while it runs.

use sparse_format::internal::check_scratch;

use super::{Cuda, DeviceBuffer, Result};

/// Working memory for one call at a time, from [`CudaMatrix::scratch`](crate::CudaMatrix::scratch)
/// or [`CudaSampler::scratch`](crate::CudaSampler::scratch). Dropping it waits for the GPU.
///
/// It holds nothing between calls, so it serves any matrix or sampler that it fits.
#[derive(Debug)]
pub struct Scratch {
    pub(crate) memory: DeviceBuffer<u8>,
}

impl Scratch {
    pub(crate) fn check(&self, cuda: &Cuda, width: usize, needed: usize) -> Result<()> {
        cuda.space().check_holds("the scratch", self.memory.space())?;
        Ok(check_scratch(width, needed, self.memory.len())?)
    }
}
