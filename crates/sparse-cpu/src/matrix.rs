//! A matrix that is ready to multiply.

use std::sync::Arc;

use sparse_format::{Csr, Dtype, Element, Format, Matrix, OperandError, Product, Shape};
use tile_layout::AsDense;

use crate::finite::is_finite;
use crate::kernel::{Prepared, prepare};
use crate::spmm::CSR_WIDE;
use crate::{Cpu, CpuError, Kernel, Scratch};

/// A matrix laid out for some kernels, with its work divided among threads.
pub struct CpuMatrix<T: Element> {
    cpu: Cpu,
    shape: Shape,
    stored: usize,
    layouts: Vec<Layout<T>>,
    /// The matrix without its fill, for operands that would turn the fill's zeros into NaN.
    mask: Option<Box<dyn Prepared<T>>>,
}

/// One copy of the matrix, and the kernels that read it.
type Layout<T> = (Vec<Kernel>, Box<dyn Prepared<T>>);

impl<T: Element> CpuMatrix<T> {
    /// Lays a matrix out for each of `kernels`. Formats that are not structured are packed from CSR.
    ///
    /// # Errors
    /// If a kernel does not take this matrix, its layout would be mostly padding, or there is not
    /// enough memory.
    pub fn new(cpu: &Cpu, matrix: &Matrix<T>, kernels: &[Kernel]) -> Result<Self, CpuError> {
        let (format, dtype) = (matrix.format(), T::DTYPE);
        let takes = |kernel: &Kernel| {
            let is_packed = format == Format::Csr && !kernel.format().is_structured();
            kernel.supports(if is_packed { kernel.format() } else { format }, dtype)
        };
        if let Some(kernel) = kernels.iter().find(|kernel| !takes(kernel)) {
            return Err(CpuError::WrongKernel { kernel: kernel.name(), format, dtype });
        }
        let methods = kernels.chunk_by(|left, right| left.method == right.method);
        let layouts = methods.map(|kernels| Ok((kernels.to_vec(), prepare(cpu, matrix, kernels)?)));
        let layouts = layouts.collect::<Result<_, CpuError>>()?;
        let (shape, stored) = (matrix.shape(), matrix.values().len());
        Ok(Self { cpu: cpu.clone(), shape, stored, layouts, mask: None })
    }

    /// Makes the zeros that fill this matrix's format contribute nothing: whenever X holds a NaN or
    /// an infinity, the product is that of `exact`, the same matrix without them. An `i8` X
    /// holds neither, so that matrix stays as it is.
    ///
    /// # Errors
    /// If `exact` has another shape.
    pub fn masked_by(self, exact: Arc<Csr<T>>) -> Result<Self, CpuError> {
        if exact.shape() != self.shape {
            return Err(CpuError::MaskShape { matrix: self.shape, mask: exact.shape() });
        }
        if T::DTYPE == Dtype::I8 {
            return Ok(self);
        }
        Ok(Self { mask: Some(prepare(&self.cpu, &exact.into(), &[CSR_WIDE])?), ..self })
    }

    /// The bytes of the matrix that one pass of `kernel` reads, if it was laid out for that kernel.
    pub fn bytes(&self, kernel: Kernel) -> Option<usize> {
        self.layout_for(kernel).ok().map(|prepared| prepared.bytes(kernel))
    }

    /// Replaces the values with these, in the order of the matrix given to `new`.
    ///
    /// Returns false, having changed nothing, if the layout depends on the values, as a CSR
    /// matrix's or a masked one's does. The matrix must then be made anew.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length.
    pub fn set_values(&mut self, values: &(impl AsDense<T> + ?Sized)) -> Result<bool, CpuError> {
        let values = values.as_dense();
        OperandError::check_vector("values", self.stored, values.layout())?;
        let (None, Some(values)) = (&self.mask, values.column_slice(0)) else { return Ok(false) };
        // Either every layout of a matrix takes new values, or none does.
        Ok(self.layouts.iter_mut().all(|(_, prepared)| prepared.set_values(values)))
    }

    /// Working memory for products up to this width.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn scratch(&self, width: usize) -> Result<Scratch, CpuError> {
        Scratch::new(self.scratch_bytes(width))
    }

    /// Whether `scratch` is large enough for a product of this width.
    pub fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        scratch.bytes() >= self.scratch_bytes(width)
    }

    /// Computes the product. Nothing is allocated, except by the library that `dense-gemm` calls for
    /// an X of over 24 columns.
    ///
    /// # Errors
    /// If the kernel or the operands do not fit the matrix, or the scratch is too small. Y is then
    /// untouched.
    pub fn multiply(
        &self,
        kernel: Kernel,
        product: Product<'_, T>,
        scratch: &mut Scratch,
    ) -> Result<(), CpuError> {
        let prepared = self.layout_for(kernel)?;
        product.check(self.shape)?;
        scratch.check(self.scratch_bytes(product.width()))?;
        if product.y().layout().is_empty() {
            return Ok(());
        }
        let (prepared, kernel) = match &self.mask {
            Some(exact) if !is_finite(&self.cpu, product.x()) => (&**exact, CSR_WIDE),
            _ => (prepared, kernel),
        };
        // SAFETY: the kernel, operands and scratch were checked just above.
        unsafe { prepared.multiply(kernel, product, scratch) };
        Ok(())
    }

    fn layout_for(&self, kernel: Kernel) -> Result<&dyn Prepared<T>, CpuError> {
        let layout = self.layouts.iter().find(|(kernels, _)| kernels.contains(&kernel));
        Ok(&*layout.ok_or(CpuError::KernelNotPrepared { kernel: kernel.name() })?.1)
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let all = self.layouts.iter().map(|(_, prepared)| prepared).chain(&self.mask);
        all.map(|prepared| prepared.scratch_bytes(width)).max().unwrap_or(0)
    }
}

impl<T: Element> std::fmt::Debug for CpuMatrix<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CpuMatrix({} of {})", self.shape, T::DTYPE)
    }
}
