//! What a plan needs of a device.

mod cpu;
#[cfg(feature = "cuda")]
mod cuda;

use std::fmt::Debug;

use sparse_cpu::Cpu;
use sparse_cpu::spgemm::Numeric;
use sparse_format::assembly::ValueMap;
use sparse_format::backend::{Executor, Footprint, Solve, Triangle};
use sparse_format::{Element, Field};
use tile_layout::{AsDense, AsDenseMut, DenseMut, DenseRef, Space};

use crate::triangular::Schedule;
use crate::{Error, Result, Target};

/// A device to run on: [`Cpu`](crate::Cpu), or `Cuda` with the `cuda` feature.
///
/// Code that is generic over it runs on both. Copies to and from the device are explicit. No other
/// crate can implement it.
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
pub trait Backend:
    private::Gather
    + private::Refill
    + private::Substitute
    + Executor<Memory = <Self as Backend>::Space, Error: Into<Error>>
{
    /// Where its operands live.
    type Space: Space;

    /// An owned vector there: `Vec<T>` on the CPU.
    type Buffer<T: Element>: AsDenseMut<T, Self::Space> + Debug + Send + Sync + 'static;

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

    /// Waits for earlier products, and copies a buffer, or a view of a contiguous vector, to the host.
    ///
    /// # Errors
    /// If it is no such vector, or the copy or earlier work on the device failed.
    fn download<T: Element>(
        &self,
        buffer: &(impl AsDense<T, Self::Space> + ?Sized),
    ) -> Result<Vec<T>>;

    /// Waits for earlier products. Those on the CPU are finished when they return.
    ///
    /// # Errors
    /// If earlier work on the device failed.
    fn synchronize(&self) -> Result<()>;
}

pub(crate) mod private {
    use super::*;

    /// Computes the values of a sparse product whose pattern is known.
    pub trait Refill: Executor {
        type Numeric<T: Field>: Send + Sync + 'static;

        /// The CPU that finds the pattern.
        fn host(&self) -> Cpu;

        fn numeric<T: Field>(&self, on_host: Numeric) -> Result<Self::Numeric<T>>;

        /// Nothing else may use it.
        fn numeric_scratch<T: Field>(&self, numeric: &Self::Numeric<T>) -> Result<Self::Scratch>;

        /// Each vector is contiguous, and has a value for each entry of its pattern.
        fn refill<T: Field>(
            &self,
            numeric: &Self::Numeric<T>,
            factors: [DenseRef<'_, T, Self::Memory>; 2],
            product: DenseMut<'_, T, Self::Memory>,
            scratch: &mut Self::Scratch,
        ) -> Result<()>;
    }

    /// Solves a triangular system.
    pub trait Substitute: Executor {
        type Solver<T: Field>: Send + Sync + 'static;

        /// Also says what each of its slots takes.
        fn solver<T: Field>(
            &self,
            triangle: &Triangle<'_>,
            is_unit: bool,
        ) -> Result<(Self::Solver<T>, Vec<u32>, Schedule)>;

        fn solver_footprint<T: Field>(solver: &Self::Solver<T>) -> Footprint;

        fn solver_scratch_bytes<T: Field>(solver: &Self::Solver<T>, width: usize) -> usize;

        /// `values` are contiguous, and those of its slots.
        fn substitute<T: Field>(
            &self,
            solver: &Self::Solver<T>,
            values: DenseRef<'_, T, Self::Memory>,
            operands: Solve<'_, T, Self::Memory>,
            scratch: &mut Self::Scratch,
        ) -> Result<()>;
    }

    /// Reorders a vector where it lies. Other crates cannot name this, and so cannot be back ends.
    pub trait Gather: Executor {
        type ValueMap: Send + Sync + 'static;

        fn value_map(&self, map: &ValueMap) -> Result<Self::ValueMap>;

        /// That of a map, and of a target of so many bytes.
        fn gather_footprint(map: &Self::ValueMap, target: usize) -> Footprint;

        /// Writes what [`ValueMap::apply`] gives. `source` is one contiguous column of the map's count.
        /// A map with duplicates takes no 8-bit type.
        fn gather<T: Element>(
            &self,
            source: DenseRef<'_, T, Self::Memory>,
            map: &Self::ValueMap,
            target: &mut <Self as Backend>::Buffer<T>,
        ) -> Result<()>
        where
            Self: Backend;
    }
}
