//! Runs the kernels for vectors on batches of X's columns.

use super::*;

/// The columns of X in one launch. A grid could take 65,535, but scratch grows with this.
const MAX_BATCH_COLUMNS: usize = 1024;
/// A batch takes more scratch only if one column does.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// Launches a kernel on a batch's operands, number of columns and scratch.
type Step<T> = dyn Fn(CUstream, Operands<T>, u32, CUdeviceptr) -> Result<()> + Send + Sync;

/// A matrix on the device, with the kernels that run in turn on each batch.
pub struct Batched<T: Element> {
    pub arrays: Uploads,
    /// The bytes that it reads of arrays that it shares with other kernels.
    pub shared_bytes: usize,
    /// The partial sums that it keeps in the scratch.
    pub sums_per_column: u32,
    steps: Vec<Box<Step<T>>>,
}

impl<T: Element> Batched<T> {
    pub fn new(cuda: &Cuda) -> Self {
        Self { arrays: Uploads::new(cuda), shared_bytes: 0, sums_per_column: 0, steps: Vec::new() }
    }

    /// Adds a launch of `blocks` for each column, with the `args` of a batch's operands and scratch.
    ///
    /// # Safety
    /// Once the earlier launches have run, these must meet the kernel's contract for any operands
    /// that fit the matrix. `self` or `args` must own every array that they name.
    pub unsafe fn then<Args>(
        mut self,
        kernel: EntryPoint,
        blocks: u32,
        args: impl Fn(Operands<T>, CUdeviceptr) -> Args + Send + Sync + 'static,
    ) -> Self {
        self.steps.push(Box::new(move |stream, operands, columns, scratch| {
            // SAFETY: our caller vouches for the arguments. Only `launch` calls this, and its caller
            // vouches for the batch.
            unsafe { kernel.launch(stream, [blocks, columns], args(operands, scratch)) }
        }));
        self
    }

    /// The most columns in a batch, and the scratch for each.
    fn batch(&self) -> (usize, usize) {
        let bytes = self.sums_per_column as usize * size_of::<T::Accumulator>();
        ((MAX_BATCH_BYTES / bytes.max(1)).clamp(1, MAX_BATCH_COLUMNS), bytes)
    }
}

impl<T: Element> Prepared<T> for Batched<T> {
    fn bytes(&self) -> usize {
        self.arrays.bytes() + self.shared_bytes
    }

    /// Batches run one after another, so they share their scratch.
    fn scratch_bytes(&self, width: usize) -> usize {
        let (most, bytes) = self.batch();
        bytes * width.min(most)
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let Launch { stream, operands, scratch, .. } = *launch;
        let (width, (most, _)) = (launch.x.layout().cols(), self.batch());
        for first in (0..width).step_by(most) {
            let (operands, columns) =
                (operands.skip_columns(first), most.min(width - first) as u32);
            self.steps.iter().try_for_each(|step| step(stream, operands, columns, scratch))?;
        }
        Ok(())
    }
}
