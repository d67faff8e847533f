//! A matrix on the GPU, ready for one kernel.

use std::ffi::c_void;

use sparse_format::{Csr, Element, Product, Shape};

use super::spmv::{Batch, CsrLanes, CsrMerge, MAX_BATCH_COLUMNS, Resident, Sell};
use super::{Cuda, CudaError, Device, DeviceBuffer, Result};
use crate::Kernel;
use crate::catalogue::Method;

/// Device memory for the partial sums of one product at a time, from [`DeviceMatrix::scratch`].
///
/// It holds nothing between products, so it serves any matrix that it [fits](DeviceMatrix::fits).
#[derive(Debug)]
pub struct Scratch {
    memory: DeviceBuffer<u8>,
}

/// A sparse matrix in GPU memory, laid out for one kernel. Dropping it waits for the GPU.
#[derive(Debug)]
pub struct DeviceMatrix<T: Element> {
    cuda: Cuda,
    kernel: Kernel,
    shape: Shape,
    resident: Box<dyn Resident<T>>,
}

impl<T: Element> DeviceMatrix<T> {
    /// Converts, partitions and uploads a matrix, and loads its kernel.
    ///
    /// # Errors
    /// If the kernel's format would be mostly padding, memory runs out, or this build has no
    /// kernels for the GPU.
    pub fn new(cuda: &Cuda, csr: &Csr<T>, kernel: Kernel) -> Result<Self> {
        let resident: Box<dyn Resident<T>> = match kernel.method {
            Method::CsrLanes { lanes } => Box::new(CsrLanes::new(cuda, csr, kernel, lanes)?),
            Method::CsrMerge => Box::new(CsrMerge::new(cuda, csr, kernel)?),
            Method::Sell => Box::new(Sell::new(cuda, csr, kernel)?),
        };
        Ok(Self { cuda: cuda.clone(), kernel, shape: csr.shape(), resident })
    }

    /// The kernel that multiplies.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The bytes of the matrix that a product with one column reads.
    pub fn bytes(&self) -> usize {
        self.resident.bytes()
    }

    /// Allocates scratch for products of up to `width` columns. Most matrices need none, and then
    /// this takes no device memory.
    ///
    /// # Errors
    /// If the GPU has too little memory.
    pub fn scratch(&self, width: usize) -> Result<Scratch> {
        Ok(Scratch { memory: DeviceBuffer::allocate(&self.cuda, self.scratch_bytes(width))? })
    }

    /// Whether `scratch` is on this GPU and large enough for a product of `width` columns.
    pub fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        self.check_scratch(scratch, width).is_ok()
    }

    /// Starts `Y = alpha * A * X + beta * Y`, and returns without waiting for it.
    ///
    /// It allocates nothing, so it can be captured in a CUDA graph.
    ///
    /// # Errors
    /// Before any launch, if a shape is wrong, something is on another GPU, or the scratch is too
    /// small. Otherwise, if the driver refuses a launch.
    pub fn multiply(&self, product: Product<'_, T, Device>, scratch: &mut Scratch) -> Result<()> {
        // SAFETY: this is the one stream of all safe work on the GPU, unless the caller of
        // `with_stream` has taken on the ordering. Buffers wait for the GPU before they are freed.
        unsafe { self.multiply_on(self.cuda.raw_stream(), product, scratch) }
    }

    /// [`multiply`](Self::multiply), on the caller's stream.
    ///
    /// # Safety
    /// `stream` must be a `CUstream` of this GPU's primary context. The caller must order the
    /// product against all work in other streams on X, Y or `scratch`, which includes
    /// [`Cuda::zeros`] and [`Cuda::download`]. A graph that captures the product must not run after
    /// the matrix, the operands or the scratch are dropped.
    ///
    /// # Errors
    /// As for `multiply`.
    pub unsafe fn multiply_on(
        &self,
        stream: *mut c_void,
        mut product: Product<'_, T, Device>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let width = product.width();
        product.check(self.shape)?;
        self.cuda.space().check_holds("X", product.x().space())?;
        self.cuda.space().check_holds("Y", product.y().space())?;
        self.check_scratch(scratch, width)?;
        if self.shape.rows() == 0 {
            return Ok(());
        }
        self.cuda.context.make_current()?;
        for first in (0..width).step_by(MAX_BATCH_COLUMNS) {
            let batch = Batch::new(stream.cast(), &mut product, first, scratch.memory.address());
            // SAFETY: shapes, devices and scratch were checked above, the views vouch for their
            // elements, and the caller for the stream.
            unsafe { self.resident.launch(&batch) }?;
        }
        Ok(())
    }

    /// Batches run one after another, so they share their scratch.
    fn scratch_bytes(&self, width: usize) -> usize {
        self.resident.scratch_bytes_per_column() * width.min(MAX_BATCH_COLUMNS)
    }

    fn check_scratch(&self, scratch: &Scratch, width: usize) -> Result<()> {
        self.cuda.space().check_holds("the scratch", scratch.memory.space())?;
        let (needed, found) = (self.scratch_bytes(width), scratch.memory.len());
        if found < needed {
            return Err(CudaError::ScratchTooSmall { width, needed, found });
        }
        Ok(())
    }
}
