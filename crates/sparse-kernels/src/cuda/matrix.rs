//! A matrix on the GPU, ready to multiply.

use std::ffi::c_void;

use sparse_format::internal::{Layouts, Packer, check_mask, check_value_order, check_vector};
use sparse_format::{Dtype, Element, Format, Kernel, KernelError, Matrix, Product, Shape};
use tile_layout::AsDense;

use super::support::{MaskedProduct, NonFiniteFinder};
use super::{
    Cuda, CudaError, Device, DeviceBuffer, Launch, Operands, Pack, Prepared, Result, Scratch,
    Source, spmv,
};
use crate::DeviceTwoFour;

/// Room for a mask's flag at the start of the scratch, which keeps the rest aligned.
const FLAG_BYTES: usize = 256;

/// A sparse matrix in GPU memory, laid out for some kernels. Dropping it waits for the GPU.
pub struct CudaMatrix<T: Element> {
    cuda: Cuda,
    shape: Shape,
    stored: usize,
    /// The refusal of new values, if they could be in either of two orders.
    value_order: std::result::Result<(), KernelError>,
    layouts: Layouts<Box<dyn Prepared<T>>>,
    mask: Option<Mask<T>>,
}

/// The matrix without its fill, for operands that would turn the fill's zeros into NaN.
struct Mask<T: Element> {
    finder: NonFiniteFinder,
    /// It has one kernel, and ignores the one that it is launched with.
    exact: Box<dyn Prepared<T>>,
}

impl<T: Element> CudaMatrix<T> {
    /// Lays a matrix out for each of `kernels`, uploads it, and loads them.
    ///
    /// # Errors
    /// If a kernel is not CUDA's, or does not take this matrix or run on this GPU; if its layout
    /// would be mostly padding; if memory runs out; or if this build has no kernels for the GPU.
    pub fn new(cuda: &Cuda, matrix: &Matrix<T>, kernels: &[Kernel]) -> Result<Self> {
        match matrix {
            Matrix::TwoFour(matrix) => {
                Self::from_device(cuda, &DeviceTwoFour::upload(cuda, matrix)?, kernels)
            }
            Matrix::Bsr(bsr) => {
                let mut laid_out = Self::lay_out(cuda, Source::Bsr(bsr), kernels)?;
                laid_out.value_order = check_value_order(matrix);
                Ok(laid_out)
            }
            other => Self::lay_out(cuda, Source::Csr(&*other.to_csr()?), kernels),
        }
    }

    /// As [`new`](Self::new), for a matrix that is already on the GPU. Nothing is copied to the host.
    ///
    /// # Errors
    /// Also if the matrix is on another GPU.
    pub fn from_device(cuda: &Cuda, matrix: &DeviceTwoFour<T>, kernels: &[Kernel]) -> Result<Self> {
        cuda.space().check_holds("the matrix", matrix.values.space())?;
        Self::lay_out(cuda, Source::TwoFour(matrix), kernels)
    }

    fn lay_out(cuda: &Cuda, source: Source<'_, T>, kernels: &[Kernel]) -> Result<Self> {
        let (format, shape, stored) = match source {
            Source::Csr(csr) => (Format::Csr, csr.shape(), csr.values().len()),
            Source::Bsr(bsr) => (Format::Bsr(bsr.block_size()), bsr.shape(), bsr.values().len()),
            Source::TwoFour(matrix) => (Format::TwoFour, matrix.shape(), matrix.values.len()),
        };
        let pack = |packer: &Packer, own: &[Kernel]| {
            if let Some(kernel) = own.iter().find(|&&kernel| !cuda.info().runs(kernel)) {
                let (kernel, name) = (kernel.name(), cuda.info().name().into());
                let (major, minor) = cuda.info().compute_capability();
                return Err(CudaError::KernelUnavailable { kernel, name, major, minor });
            }
            packer.get::<Pack<T>>()(cuda, source, own)
        };
        let layouts = Layouts::new(crate::kernels(), kernels, format, T::DTYPE, pack)?;
        Ok(Self { cuda: cuda.clone(), shape, stored, value_order: Ok(()), layouts, mask: None })
    }

    /// Makes the zeros that fill this matrix's format contribute nothing: whenever X holds a NaN or
    /// an infinity, the product is that of `exact`, the same matrix without them. An integer X
    /// holds neither, so that matrix stays as it is.
    ///
    /// # Errors
    /// If `exact` has another shape, or memory runs out.
    pub fn masked_by(self, exact: &Matrix<T>) -> Result<Self> {
        check_mask(self.shape, exact.shape())?;
        let exact = match T::DTYPE {
            Dtype::I8 | Dtype::I32 => return Ok(self),
            Dtype::E4m3 => Box::new(MaskedProduct::new(&self.cuda, &*exact.to_csr()?)?),
            _ => spmv::prepare_mask(&self.cuda, &*exact.to_csr()?)?,
        };
        let finder = NonFiniteFinder::load::<T>(&self.cuda)?;
        Ok(Self { mask: Some(Mask { finder, exact }), ..self })
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The bytes of the matrix that one pass of `kernel` reads, if it was laid out for that kernel.
    pub fn bytes(&self, kernel: Kernel) -> Option<usize> {
        self.layouts.get(kernel).ok().map(|prepared| prepared.bytes(kernel))
    }

    /// Starts replacing the values with these, in the sorted order of [`Matrix::values`].
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length on this GPU, or the matrix was
    /// given as CSR or is masked. Its layout then depends on the values, so it must be made anew.
    /// Also if the array that made the matrix had this length and another order.
    pub fn set_values(&mut self, values: &(impl AsDense<T, Device> + ?Sized)) -> Result<()> {
        let values = values.as_dense();
        check_vector("values", self.stored, values.layout())?;
        self.cuda.space().check_holds("the values", values.space())?;
        self.cuda.context.make_current()?;
        let (stream, values) = (self.cuda.raw_stream().cast(), values.as_ptr() as u64);
        self.value_order.clone()?;
        for layout in self.layouts.for_new_values(self.mask.is_some())? {
            // SAFETY: the length and device were checked above, a structured layout was prepared
            // from the matrix as it was given, and this stream orders all safe work.
            let is_set = unsafe { layout.set_values(stream, values) }?;
            assert!(is_set, "a structured format's layouts take new values");
        }
        Ok(())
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
        scratch.check(&self.cuda, width, self.scratch_bytes(width)).is_ok()
    }

    /// Starts `Y = alpha * A * X + beta * Y`, and returns without waiting for it.
    ///
    /// It allocates nothing, so it can be captured in a CUDA graph.
    ///
    /// # Errors
    /// Before any launch, if a shape or the kernel is wrong, the kernel does not
    /// [take](Kernel::takes) X, something is on another GPU, or the scratch is too small.
    /// Otherwise, if the driver refuses a launch.
    pub fn multiply(
        &self,
        kernel: Kernel,
        product: Product<'_, T, Device>,
        scratch: &mut Scratch,
    ) -> Result<()> {
        // SAFETY: this is the one stream of all safe work on the GPU, unless the caller of
        // `with_stream` has taken on the ordering. Buffers wait for the GPU before they are freed.
        unsafe { self.multiply_on(self.cuda.raw_stream(), kernel, product, scratch) }
    }

    /// [`multiply`](Self::multiply), on the caller's stream.
    ///
    /// # Safety
    /// `stream` must be a `CUstream` of this GPU's primary context. The caller must order the
    /// product against all work in other streams on the matrix, the operands or `scratch`. That
    /// includes the packing that making the matrix or [`set_values`](Self::set_values) leaves queued,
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
        let prepared = self.layouts.get(kernel)?;
        product.check(self.shape)?;
        let spaces = [
            ("X", Some(product.x().space())),
            ("Y", Some(product.y().space())),
            ("the bias", product.bias().map(|bias| bias.space())),
            ("the row scales", product.row_scales().map(|scales| scales.space())),
            ("the column scales", product.column_scales().map(|scales| scales.space())),
        ];
        for (what, space) in spaces {
            space.map_or(Ok(()), |space| self.cuda.space().check_holds(what, space))?;
        }
        scratch.check(&self.cuda, product.width(), self.scratch_bytes(product.width()))?;
        let (dtype, layout, address) =
            (T::DTYPE, product.x().layout(), product.x().as_ptr().addr());
        if !kernel.takes(dtype, layout, address) {
            return Err(CudaError::UnaddressableX {
                kernel: kernel.name(),
                dtype,
                layout,
                address,
            });
        }
        if product.y().layout().is_empty() {
            return Ok(());
        }
        self.cuda.context.make_current()?;
        let (stream, operands) = (stream.cast(), Operands::new(&product));
        let (x, y, scratch) = (product.x(), product.y(), scratch.memory.address());
        // SAFETY: shapes, devices and scratch were checked above, the views vouch for their
        // elements, and the caller for the stream.
        unsafe {
            let Some(Mask { finder, exact }) = &self.mask else {
                return prepared.launch(kernel, &Launch { stream, x, y, operands, scratch });
            };
            let (flag, scratch) = (scratch, scratch + FLAG_BYTES as u64);
            let when =
                |open| Launch { stream, x, y, operands: operands.behind(flag, open), scratch };
            finder.launch(stream, x, flag)?;
            prepared.launch(kernel, &when(0))?;
            exact.launch(kernel, &when(1))
        }
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let each = self.layouts.all().iter().map(|prepared| prepared.scratch_bytes(width));
        let most = each.max().unwrap_or(0);
        let with_mask =
            |mask: &Mask<T>| most.max(mask.exact.scratch_bytes(width)).saturating_add(FLAG_BYTES);
        self.mask.as_ref().map_or(most, with_mask)
    }
}

impl<T: Element> std::fmt::Debug for CudaMatrix<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "CudaMatrix({} of {} on {:?})", self.shape, T::DTYPE, self.cuda.space())
    }
}

// A product changes nothing in it, so a panic cannot leave it half changed.
impl<T: Element> std::panic::RefUnwindSafe for CudaMatrix<T> {}
impl<T: Element> std::panic::UnwindSafe for CudaMatrix<T> {}
