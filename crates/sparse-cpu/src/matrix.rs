//! A matrix that is ready to multiply.

use std::sync::Arc;

use sparse_format::{Csr, Element, Product, Shape};

use crate::kernel::Prepared;
use crate::{Cpu, CpuError, Kernel, Scratch};

/// A matrix converted for one kernel, with its work divided among threads.
pub struct CpuMatrix<T: Element> {
    shape: Shape,
    kernel: Kernel,
    prepared: Box<dyn Prepared<T>>,
}

impl<T: Element> CpuMatrix<T> {
    /// Converts and partitions.
    pub fn new(cpu: &Cpu, csr: impl Into<Arc<Csr<T>>>, kernel: Kernel) -> Self {
        let csr = csr.into();
        Self { shape: csr.shape(), kernel, prepared: kernel.prepare(cpu, csr) }
    }

    /// The kernel it was made for.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The bytes of the matrix that one product reads.
    pub fn bytes(&self) -> usize {
        self.prepared.bytes()
    }

    /// The threads that a product of this width uses. A small one stays on the caller's.
    pub fn threads(&self, width: usize) -> usize {
        self.prepared.threads(width)
    }

    /// Working memory for products up to this width.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn scratch(&self, width: usize) -> Result<Scratch, CpuError> {
        Scratch::new(self.prepared.scratch_bytes(width))
    }

    /// Whether `scratch` is large enough for a product of this width.
    pub fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        scratch.bytes() >= self.prepared.scratch_bytes(width)
    }

    /// Computes the product, without allocating.
    ///
    /// # Errors
    /// If the operands do not fit the matrix, or the scratch is too small. Y is then untouched.
    pub fn multiply(&self, product: Product<'_, T>, scratch: &mut Scratch) -> Result<(), CpuError> {
        product.check(self.shape)?;
        let (needed, found) = (self.prepared.scratch_bytes(product.width()), scratch.bytes());
        if found < needed {
            return Err(CpuError::ScratchTooSmall { needed, found });
        }
        if !product.y().layout().is_empty() {
            // SAFETY: the operands were checked just above.
            unsafe { self.prepared.multiply(product, scratch) };
        }
        Ok(())
    }
}

impl<T: Element> std::fmt::Debug for CpuMatrix<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CpuMatrix({} {} for {})", self.shape, T::DTYPE, self.kernel.name())
    }
}
