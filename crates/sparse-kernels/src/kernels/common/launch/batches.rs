//! Runs the kernels for vectors on batches of X's columns.

use super::*;
use crate::kernels::common::PANEL_COLUMNS;

/// The columns of X in one launch. A grid could take 65,535, but scratch grows with this.
const MAX_BATCH_COLUMNS: usize = 1024;
/// A batch takes more scratch only if one column does.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// Some adjacent columns of a product.
#[derive(Clone, Copy)]
pub struct Batch<T: Element> {
    pub operands: Operands<T>,
    pub width: u32,
    pub scratch: CUdeviceptr,
}

/// A kernel's entry points: for one column in each pass over the matrix, and perhaps for a panel.
#[derive(Debug)]
pub struct Forms {
    column: EntryPoint,
    panel: Option<EntryPoint>,
}

impl Forms {
    /// Loads `<name>_column` and `<name>_panel`.
    pub fn load<T: Element>(
        cuda: &Cuda,
        module: &Module,
        name: &str,
        threads: u32,
    ) -> Result<Self> {
        Self::load_with(name, |name| EntryPoint::load(cuda, module, name, T::DTYPE, threads))
    }

    /// The same, in a way of the caller's.
    pub fn load_with(name: &str, load: impl Fn(&str) -> Result<EntryPoint>) -> Result<Self> {
        let load = |form| load(&format!("{name}_{form}"));
        Ok(Self::new(load("column")?, load("panel")?))
    }

    pub fn new(column: EntryPoint, panel: EntryPoint) -> Self {
        Self { column, panel: Some(panel) }
    }

    /// The entry point for this width, and the passes that it takes.
    pub fn for_width(&self, width: usize) -> (&EntryPoint, usize) {
        match &self.panel {
            Some(panel) if width > 1 => (panel, width.div_ceil(PANEL_COLUMNS)),
            _ => (&self.column, width),
        }
    }
}

impl From<EntryPoint> for Forms {
    fn from(column: EntryPoint) -> Self {
        Self { column, panel: None }
    }
}

/// Launches a kernel on a batch.
type Step<T> = dyn Fn(CUstream, Batch<T>) -> Result<()> + Send + Sync;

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

    /// Adds a launch of `blocks` for each pass over the matrix, with the `args` of a batch.
    ///
    /// # Safety
    /// Once the earlier launches have run, these must meet the kernel's contract for any operands
    /// that fit the matrix. `self` or `args` must own every array that they name.
    pub unsafe fn then<Args>(
        mut self,
        kernel: impl Into<Forms>,
        blocks: u32,
        args: impl Fn(Batch<T>) -> Args + Send + Sync + 'static,
    ) -> Self {
        let forms = kernel.into();
        self.steps.push(Box::new(move |stream, batch| {
            let (kernel, passes) = forms.for_width(batch.width as usize);
            // SAFETY: our caller vouches for the arguments. Only `launch` calls this, and its caller
            // vouches for the batch.
            unsafe { kernel.launch(stream, [blocks, passes as u32], args(batch)) }
        }));
        self
    }

    /// For a packer that has no other kernel.
    pub fn into_layout(mut self) -> Box<Layout<T>> {
        Layout::single(std::mem::take(&mut self.arrays.slots), self)
    }

    /// The most columns in a batch, and the scratch for each.
    fn batch(&self) -> (usize, usize) {
        let bytes = self.sums_per_column as usize * size_of::<T::Accumulator>();
        let most = (MAX_BATCH_BYTES / bytes.max(1)).clamp(1, MAX_BATCH_COLUMNS);
        // A batch that ends in part of a panel would waste a pass.
        (if most < PANEL_COLUMNS { most } else { most - most % PANEL_COLUMNS }, bytes)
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
            let (operands, width) = (operands.skip_columns(first), most.min(width - first) as u32);
            self.steps
                .iter()
                .try_for_each(|step| step(stream, Batch { operands, width, scratch }))?;
        }
        Ok(())
    }
}
