//! What only a plan on a GPU can do.

use std::ffi::c_void;

use sparse_format::{Element, Format, Product};
use sparse_kernels::{Cuda, CudaMatrix, Device, DeviceTwoFour};

use super::{Layouts, Plan, Routes, Values};
use crate::{Backend, Error, PlanOptions, Result, Stats, Workspace};

impl<T: Element> Plan<T, Cuda> {
    /// Plans weights that [`Cuda::prune_two_four`] left on the device, without a copy to the host.
    ///
    /// # Errors
    /// As [`new`](Self::new), and if `options` ask for another format or the transpose.
    pub fn from_device(
        cuda: &Cuda,
        matrix: &DeviceTwoFour<T>,
        options: PlanOptions,
    ) -> Result<Self> {
        let shape = matrix.shape();
        let stats = Stats::of_two_four(T::DTYPE, shape);
        let target = cuda.target();
        let (saved, note) = super::recall::recall(&stats, &target, &options);
        let mut choice =
            saved.map_or_else(|| crate::select::choose(&stats, &target, &options), Ok)?;
        choice.decision.explain(note.as_deref());
        let routes = Routes::new(choice, &stats, &target, &options);
        let ([(Format::TwoFour, kernels)], false) =
            (routes.formats(), options.transpose || options.transposed_runs > 0)
        else {
            return Err(Error::NeedsHost {});
        };
        let layouts = Layouts::of(CudaMatrix::from_device(cuda, matrix, kernels)?.into());
        let values = Values::direct(stats.nnz());
        Self::assemble(cuda, options, (shape, stats.nnz()), routes, layouts, values).with_scratch()
    }

    /// [`multiply_with`](Self::multiply_with) on a `CUstream` that other code owns.
    ///
    /// cust's streams and slices need no `unsafe`: see [`Cuda::with_cust`].
    /// For device pointers that other code owns, make the operands with
    /// [`DenseRef::from_raw_parts`](crate::DenseRef::from_raw_parts) and [`Cuda::space`].
    ///
    /// # Safety
    /// `stream` belongs to this device's primary context. The plan's own queued work has finished
    /// (see [`Backend::synchronize`]) and the operands are ready on `stream`. They, the workspace and
    /// the plan are left alone until it has finished the product.
    ///
    /// # Errors
    /// As `multiply_with`.
    #[allow(unsafe_code)]
    pub unsafe fn multiply_on(
        &self,
        stream: *mut c_void,
        product: Product<'_, T, Device>,
        workspace: &mut Workspace<Cuda>,
    ) -> Result<()> {
        // SAFETY: our caller vouches for the stream, and the handle ends with this call.
        let cuda = unsafe { self.backend.with_stream(stream) };
        self.run_on(Some(&cuda), product, &mut workspace.scratch)
    }
}
