//! What a plan needs of a device.

mod cpu;
#[cfg(feature = "cuda")]
pub(crate) mod cuda;

use std::fmt::Debug;
use std::sync::Arc;

use sparse_format::{Csr, Element, Matrix, Product, Sample};
use tile_layout::{AsDenseMut, DenseRef, Space};

use crate::{Kernel, Result, Target};

/// A device to run on: [`Cpu`](crate::Cpu), or `Cuda` with the `cuda` feature.
///
/// Code that is generic over it runs on both. Copies to and from the device are explicit.
///
/// ```
/// use sparse_dispatch::{Backend, Csr, Plan, PlanOptions, Result};
///
/// fn walk<B: Backend>(backend: &B, a: Csr<f32>, start: &[f32], steps: usize) -> Result<Vec<f32>> {
///     let plan = Plan::new(backend, a, PlanOptions::new().expected_runs(steps))?;
///     let mut x = backend.upload(start)?;
///     let mut y = backend.zeros(start.len())?;
///     for _ in 0..steps {
///         plan.spmv(&x, &mut y)?;
///         std::mem::swap(&mut x, &mut y);
///     }
///     backend.download(&x)
/// }
///
/// let doubling = Csr::new((1, 1), vec![0, 1], vec![0], vec![2.0])?;
/// assert_eq!(walk(&sparse_dispatch::Cpu::new(), doubling, &[1.0], 3)?, [8.0]);
/// # Ok::<(), sparse_dispatch::Error>(())
/// ```
pub trait Backend: Engine<Self::Space> + Clone + Debug + Send + Sync + 'static {
    /// Where its operands live.
    type Space: Space;

    /// An owned vector there: `Vec<T>` on the CPU.
    type Buffer<T: Element>: AsDenseMut<T, Self::Space> + Send + Sync + 'static;

    /// What the planner knows of it.
    fn target(&self) -> Target;

    /// Copies to the device.
    ///
    /// # Errors
    /// If it is out of memory.
    fn upload<T: Element>(&self, values: &[T]) -> Result<Self::Buffer<T>>;

    /// Allocates zeros on the device.
    ///
    /// # Errors
    /// If it is out of memory.
    fn zeros<T: Element>(&self, len: usize) -> Result<Self::Buffer<T>>;

    /// Waits for earlier products, and copies to the host.
    ///
    /// # Errors
    /// If the copy, or earlier work on the device, failed.
    fn download<T: Element>(&self, buffer: &Self::Buffer<T>) -> Result<Vec<T>>;

    /// Waits for earlier products. Those on the CPU are finished when they return.
    ///
    /// # Errors
    /// If earlier work on the device failed.
    fn synchronize(&self) -> Result<()>;
}

/// The half of [`Backend`] that only plans use. It cannot be named outside, which seals both.
pub trait Engine<S: Space> {
    type Scratch: Send;
    type Prepared<T: Element>: Prepared<T, S, Self::Scratch>;
    type Sampler<T: Element>: PreparedSampler<T, S, Self::Scratch>;
    type Gather<T: Element>: Gather<T, S>;

    /// `kernels` are the target's. `exact` is the matrix without its fill, if it has any.
    fn prepare<T: Element>(
        &self,
        matrix: &Matrix<T>,
        exact: Option<Arc<Csr<T>>>,
        kernels: &[Kernel],
    ) -> Result<Self::Prepared<T>>;

    fn prepare_sampler<T: Element>(&self, matrix: &Matrix<T>) -> Result<Self::Sampler<T>>;

    fn prepare_gather<T: Element>(&self, order: Vec<u32>) -> Result<Self::Gather<T>>;

    /// `vector` is one contiguous column.
    fn to_host<T: Element>(&self, vector: DenseRef<'_, T, S>) -> Result<Vec<T>>;
}

/// A matrix that is ready for some kernels.
pub trait Prepared<T: Element, S: Space, Scratch>: Send + Sync + 'static {
    fn bytes(&self, kernel: Kernel) -> usize;

    fn scratch(&self, width: usize) -> Result<Scratch>;

    fn fits(&self, scratch: &Scratch, width: usize) -> bool;

    fn multiply(
        &self,
        kernel: Kernel,
        product: Product<'_, T, S>,
        scratch: &mut Scratch,
    ) -> Result<()>;

    /// Returns false if it must be prepared anew instead.
    fn set_values(&mut self, values: DenseRef<'_, T, S>) -> Result<bool>;
}

/// A pattern that is ready for sampled products.
pub trait PreparedSampler<T: Element, S, Scratch>: Send + Sync + 'static {
    fn scratch(&self, width: usize) -> Result<Scratch>;

    fn fits(&self, scratch: &Scratch, width: usize) -> bool;

    fn sample(&self, sample: Sample<'_, T, S>, scratch: &mut Scratch) -> Result<()>;
}

/// Takes `vector[order[i]]` for each `i`, or zero where that is past its end.
pub trait Gather<T, S>: Send + Sync + 'static {
    fn apply(&mut self, vector: DenseRef<'_, T, S>) -> Result<DenseRef<'_, T, S>>;
}
