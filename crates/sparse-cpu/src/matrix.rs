//! A matrix that is ready to multiply.

use sparse_format::internal::{
    Layouts, Packer, check_mask, check_value_order, check_vector, entry,
};
use sparse_format::{Dtype, Element, Kernel, KernelError, Matrix, Product, Shape};
use tile_layout::AsDense;

use crate::finite::is_finite;
use crate::kernel::{Kind, Pack, Prepared};
use crate::{Cpu, CpuError, Scratch, eight_bit};

/// A matrix laid out for some kernels, with its work divided among threads.
pub struct CpuMatrix<T: Element> {
    cpu: Cpu,
    shape: Shape,
    stored: usize,
    /// The refusal of new values, if they could be in either of two orders.
    value_order: Result<(), KernelError>,
    layouts: Layouts<Box<dyn Prepared<T>>>,
    /// The matrix without its fill, for operands that would turn the fill's zeros into NaN.
    mask: Option<(Kernel, Box<dyn Prepared<T>>)>,
}

impl<T: Element> CpuMatrix<T> {
    /// Lays a matrix out for each of `kernels`. Formats that are not structured are packed from CSR.
    ///
    /// # Errors
    /// If a kernel is not the CPU's or does not take this matrix, its layout would be mostly
    /// padding, or there is not enough memory.
    pub fn new(cpu: &Cpu, matrix: &Matrix<T>, kernels: &[Kernel]) -> Result<Self, CpuError> {
        let pack = |packer: &Packer, _: &[Kernel]| packer.get::<Pack<T>>()(cpu, matrix);
        let layouts = Layouts::new(crate::kernels(), kernels, matrix.format(), T::DTYPE, pack)?;
        let (shape, stored) = (matrix.shape(), matrix.values().len());
        let value_order = check_value_order(matrix);
        Ok(Self { cpu: cpu.clone(), shape, stored, value_order, layouts, mask: None })
    }

    /// Makes the zeros that fill this matrix's format contribute nothing: whenever X holds a NaN or
    /// an infinity, the product is that of `exact`, the same matrix without them. An integer X
    /// holds neither, so that matrix stays as it is.
    ///
    /// # Errors
    /// If `exact` has another shape, or there is not enough memory.
    pub fn masked_by(self, exact: &Matrix<T>) -> Result<Self, CpuError> {
        check_mask(self.shape, exact.shape())?;
        let wide = crate::kernels().find(|&kernel| Kind::of(kernel) == Kind::CsrWide);
        let wide = wide.expect("it is in the catalogue");
        let packer = match T::DTYPE {
            Dtype::I8 | Dtype::I32 => return Ok(self),
            Dtype::E4m3 => &eight_bit::MASK,
            _ => entry(wide).packer,
        };
        let exact = packer.get::<Pack<T>>()(&self.cpu, &exact.to_csr()?.into())?;
        Ok(Self { mask: Some((wide, exact)), ..self })
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The bytes of the matrix that one pass of `kernel` reads, if it was laid out for that kernel.
    pub fn bytes(&self, kernel: Kernel) -> Option<usize> {
        self.layouts.get(kernel).ok().map(|prepared| prepared.bytes(kernel))
    }

    /// Replaces the values with these, in the sorted order of [`Matrix::values`].
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length, or the matrix was given as CSR or
    /// is masked. Its layout then depends on the values, so it must be made anew.
    /// Also if the array that made the matrix had this length and another order.
    pub fn set_values(&mut self, values: &(impl AsDense<T> + ?Sized)) -> Result<(), CpuError> {
        let values = values.as_dense();
        check_vector("values", self.stored, values.layout())?;
        let values = values.column_slice(0).expect("the vector was checked");
        let layouts = self.layouts.for_new_values(self.mask.is_some())?;
        self.value_order.clone()?;
        for layout in layouts {
            assert!(layout.set_values(values), "a structured format's layouts take new values");
        }
        Ok(())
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

    /// Computes the product. Nothing is allocated.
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
        let prepared = self.layouts.get(kernel)?;
        product.check(self.shape)?;
        scratch.check(product.width(), self.scratch_bytes(product.width()))?;
        if self.shape.rows() == 0 || product.width() == 0 {
            return Ok(());
        }
        let (kernel, prepared) = match &self.mask {
            Some((wide, exact)) if !is_finite(&self.cpu, product.x()) => (*wide, exact),
            _ => (kernel, prepared),
        };
        // SAFETY: the kernel, operands and scratch were checked just above.
        unsafe { prepared.multiply(kernel, product, scratch) };
        Ok(())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let all = self.layouts.all().iter().chain(self.mask.as_ref().map(|(_, exact)| exact));
        all.map(|prepared| prepared.scratch_bytes(width)).max().unwrap_or(0)
    }
}

impl<T: Element> std::fmt::Debug for CpuMatrix<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CpuMatrix({} of {})", self.shape, T::DTYPE)
    }
}

// A product changes nothing in it, so a panic cannot leave it half changed.
impl<T: Element> std::panic::RefUnwindSafe for CpuMatrix<T> {}
impl<T: Element> std::panic::UnwindSafe for CpuMatrix<T> {}
