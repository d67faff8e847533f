//! A CUDA device as a back end.

use std::ffi::c_void;
use std::sync::Arc;

use sparse_format::{Csr, Element, Product};
use sparse_kernels::{Cuda, Device, DeviceBuffer, DeviceMatrix, Kernel, Scratch};

use super::{Backend, Engine, Prepared};
use crate::{Plan, Result, Target, Workspace};

impl Backend for Cuda {
    type Space = Device;
    type Buffer<T: Element> = DeviceBuffer<T>;

    fn target(&self) -> Target {
        Target::Cuda(self.info().clone())
    }

    fn upload<T: Element>(&self, values: &[T]) -> Result<DeviceBuffer<T>> {
        Ok(self.upload(values)?)
    }

    fn zeros<T: Element>(&self, len: usize) -> Result<DeviceBuffer<T>> {
        Ok(self.zeros(len)?)
    }

    fn download<T: Element>(&self, buffer: &DeviceBuffer<T>) -> Result<Vec<T>> {
        Ok(self.download(buffer)?)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.synchronize()?)
    }
}

impl Engine<Device> for Cuda {
    type Scratch = Scratch;
    type Prepared<T: Element> = DeviceMatrix<T>;

    fn prepare<T: Element>(&self, csr: &Arc<Csr<T>>, kernel: &str) -> Result<DeviceMatrix<T>> {
        let kernel = Kernel::all().iter().find(|candidate| candidate.name() == kernel);
        Ok(DeviceMatrix::new(self, csr, *kernel.expect("selection used the catalogue"))?)
    }
}

impl<T: Element> Prepared<T, Device, Scratch> for DeviceMatrix<T> {
    fn bytes(&self) -> usize {
        self.bytes()
    }

    fn scratch(&self, width: usize) -> Result<Scratch> {
        Ok(self.scratch(width)?)
    }

    fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        self.fits(scratch, width)
    }

    fn multiply(&self, product: Product<'_, T, Device>, scratch: &mut Scratch) -> Result<()> {
        Ok(self.multiply(product, scratch)?)
    }
}

#[allow(unsafe_code)]
impl<T: Element> Plan<T, Cuda> {
    /// [`multiply_with`](Self::multiply_with) on a `CUstream` that other code owns.
    ///
    /// For device pointers that other code owns, make the operands with
    /// [`DenseRef::from_raw_parts`](crate::DenseRef::from_raw_parts) and [`Cuda::space`].
    ///
    /// # Safety
    /// `stream` belongs to this device's primary context. The operands are ready on it, and they,
    /// the workspace and the plan are left alone until it has finished the product.
    ///
    /// # Errors
    /// As `multiply_with`.
    pub unsafe fn multiply_on(
        &self,
        stream: *mut c_void,
        product: Product<'_, T, Device>,
        workspace: &mut Workspace<Cuda>,
    ) -> Result<()> {
        let (matrix, scratch) = self.route_with(&product, workspace)?;
        // SAFETY: our caller makes the same promises.
        Ok(unsafe { matrix.multiply_on(stream, product, scratch) }?)
    }
}
