//! A matrix on the GPU, ready to multiply.

use std::ffi::c_void;
use std::ops::{Deref, DerefMut};

use sparse_format::backend::{Executor, Purpose};
use sparse_format::{Element, Kernel, Matrix, PackedMatrix, PackedPattern, Product};

use crate::driver::{Cuda, Device, Result};
use crate::kernels::launch::Source;
use crate::{DeviceTwoFour, Scratch};

/// A sparse pattern in GPU memory, ready for sampled products. Dropping it waits for the GPU.
///
/// Blocks of 4, 8, 16, 32 and 64 in a 16-bit type run on tensor cores. Single entries are fastest
/// with factors whose rows are contiguous and take multiples of 16 bytes; others are copied first.
pub type CudaSampler<T> = PackedPattern<T, Cuda>;

/// A sparse matrix in GPU memory, laid out for some kernels. Dropping it waits for the GPU.
///
/// `multiply`, `scratch`, `set_values` and the rest are those of the [`PackedMatrix`] inside it.
#[derive(Debug)]
pub struct CudaMatrix<T: Element>(PackedMatrix<T, Cuda>);

impl<T: Element> CudaMatrix<T> {
    /// Lays a matrix out for each of `kernels`, uploads it, and loads them.
    ///
    /// # Errors
    /// If a kernel is not CUDA's, or does not take this matrix or run on this GPU; if its layout
    /// would be mostly padding; if memory runs out; or if this build has no kernels for the GPU.
    pub fn new(cuda: &Cuda, matrix: &Matrix<T>, kernels: &[Kernel]) -> Result<Self> {
        PackedMatrix::new(cuda, matrix, kernels).map(Self)
    }

    /// As [`new`](Self::new), for a matrix that is already on the GPU. Nothing is copied to the host.
    ///
    /// # Errors
    /// Also if the matrix is on another GPU.
    pub fn from_device(cuda: &Cuda, matrix: &DeviceTwoFour<T>, kernels: &[Kernel]) -> Result<Self> {
        cuda.space().check_holds("the matrix", matrix.values.space())?;
        let purpose = Purpose { kernels, changing_values: false };
        PackedMatrix::from_source(cuda, Source::TwoFour(matrix), purpose).map(Self)
    }

    /// Makes the zeros that fill this matrix's format contribute nothing: whenever X holds a NaN or
    /// an infinity, the product is that of `exact`, the same matrix without them. An integer X
    /// holds neither, so that matrix stays as it is.
    ///
    /// # Errors
    /// If `exact` has another shape, or memory runs out.
    pub fn masked_by(self, exact: &Matrix<T>) -> Result<Self> {
        self.0.masked_by(exact).map(Self)
    }

    /// [`multiply`](PackedMatrix::multiply), on the caller's stream.
    ///
    /// # Safety
    /// `stream` must be a `CUstream` of this GPU's primary context. The caller must order the
    /// product against all work in other streams on the matrix, the operands or `scratch`. That
    /// includes the packing that making the matrix or [`set_values`](PackedMatrix::set_values) leaves queued,
    /// [`Cuda::zeros`] and [`Cuda::download`]. A graph that captures the product must not run after
    /// the matrix, the operands or the scratch are dropped.
    ///
    /// # Errors
    /// As for `multiply`.
    pub unsafe fn multiply_on(
        &self,
        stream: *mut c_void,
        kernel: Kernel,
        product: Product<'_, T, Device>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        // SAFETY: our caller vouches for the stream, and the handle ends with this call.
        let cuda = unsafe { self.device().with_stream(stream) };
        self.check(kernel, product, scratch)?.map_or(Ok(()), |job| cuda.run_product(job))
    }
}

impl<T: Element> From<CudaMatrix<T>> for PackedMatrix<T, Cuda> {
    fn from(matrix: CudaMatrix<T>) -> Self {
        matrix.0
    }
}

impl<T: Element> Deref for CudaMatrix<T> {
    type Target = PackedMatrix<T, Cuda>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Element> DerefMut for CudaMatrix<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}
