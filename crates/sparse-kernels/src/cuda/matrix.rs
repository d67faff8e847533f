//! A matrix on the GPU, ready to multiply.

use std::ffi::c_void;

use sparse_format::{Csr, Dtype, Element, Format, Matrix, OperandError, Product, Shape};
use tile_layout::AsDense;

use super::support::{MaskedProduct, NonFiniteFinder};
use super::{Cuda, CudaError, Device, DeviceBuffer, Launch, Operands, Prepared, Result, spmv};
use crate::catalogue::Method;
use crate::unstructured::MASK;
use crate::{Kernel, blocks, hopper, two_four};

/// Room for a mask's flag at the start of the scratch, which keeps the rest aligned.
const FLAG_BYTES: usize = 256;

/// Device memory for the partial sums of one product at a time, from [`DeviceMatrix::scratch`].
///
/// It holds nothing between products, so it serves any matrix that it [fits](DeviceMatrix::fits).
#[derive(Debug)]
pub struct Scratch {
    pub(crate) memory: DeviceBuffer<u8>,
}

/// A sparse matrix in GPU memory, laid out for some kernels. Dropping it waits for the GPU.
#[derive(Debug)]
pub struct DeviceMatrix<T: Element> {
    cuda: Cuda,
    shape: Shape,
    stored: usize,
    layouts: Vec<Layout<T>>,
    mask: Option<Mask<T>>,
}

/// One copy of the matrix, and the kernels that read it.
type Layout<T> = (Vec<Kernel>, Box<dyn Prepared<T>>);

/// The matrix without its fill, for operands that would turn the fill's zeros into NaN.
#[derive(Debug)]
struct Mask<T: Element> {
    finder: NonFiniteFinder,
    exact: Box<dyn Prepared<T>>,
}

impl<T: Element> DeviceMatrix<T> {
    /// Lays a matrix out for each of `kernels`, uploads it, and loads them.
    ///
    /// # Errors
    /// If a kernel does not take this matrix or run on this GPU, its layout would be mostly
    /// padding, memory runs out, or this build has no kernels for the GPU.
    pub fn new(cuda: &Cuda, matrix: &Matrix<T>, kernels: &[Kernel]) -> Result<Self> {
        check_kernels::<T>(cuda, matrix.format(), kernels)?;
        if let Matrix::TwoFour(matrix) = matrix {
            return two_four::prepare(cuda, matrix, kernels);
        }
        let prepare = |method, kernels: &[Kernel]| match (matrix, method) {
            (Matrix::Bsr(matrix), Method::Hopper) => hopper::prepare_blocks(cuda, matrix, kernels),
            (Matrix::Bsr(matrix), _) => blocks::prepare(cuda, matrix, kernels),
            (other, _) => spmv::prepare(cuda, &*other.to_csr()?, kernels),
        };
        Self::lay_out(cuda, matrix.shape(), matrix.values().len(), kernels, prepare)
    }

    /// Calls `prepare` with the kernels of each method. `set_values` is to take `stored` values.
    pub(crate) fn lay_out(
        cuda: &Cuda,
        shape: Shape,
        stored: usize,
        kernels: &[Kernel],
        prepare: impl Fn(Method, &[Kernel]) -> Result<Box<dyn Prepared<T>>>,
    ) -> Result<Self> {
        let (mut layouts, mut rest) = (Vec::new(), kernels.to_vec());
        while let Some(&Kernel { method, .. }) = rest.first() {
            let own: Vec<_> = rest.extract_if(.., |kernel| kernel.method == method).collect();
            let prepared = prepare(method, &own)?;
            layouts.push((own, prepared));
        }
        Ok(Self { cuda: cuda.clone(), shape, stored, layouts, mask: None })
    }

    /// Makes the zeros that fill this matrix's format contribute nothing: whenever X holds a NaN or
    /// an infinity, the product is that of `exact`, the same matrix without them. An `i8` X
    /// holds neither, so that matrix stays as it is.
    ///
    /// # Errors
    /// If `exact` has another shape, or memory runs out.
    pub fn masked_by(self, exact: &Csr<T>) -> Result<Self> {
        if exact.shape() != self.shape {
            return Err(CudaError::MaskShape { matrix: self.shape, mask: exact.shape() });
        }
        let exact = match T::DTYPE {
            Dtype::I8 => return Ok(self),
            Dtype::E4m3 => Box::new(MaskedProduct::new(&self.cuda, exact)?),
            _ => spmv::prepare(&self.cuda, exact, &[MASK])?,
        };
        let finder = NonFiniteFinder::load::<T>(&self.cuda)?;
        Ok(Self { mask: Some(Mask { finder, exact }), ..self })
    }

    /// The bytes of the matrix that one pass of `kernel` reads, if it was laid out for that kernel.
    pub fn bytes(&self, kernel: Kernel) -> Option<usize> {
        self.layout_for(kernel).ok().map(|prepared| prepared.bytes(kernel))
    }

    /// Starts replacing the values with these, in the order of the matrix given to `new`.
    ///
    /// Returns false, having changed nothing, if the layout depends on the values, as a CSR
    /// matrix's or a masked one's does. The matrix must then be made anew.
    ///
    /// # Errors
    /// If `values` is not a contiguous vector of the right length on this GPU.
    pub fn set_values(&mut self, values: &impl AsDense<T, Device>) -> Result<bool> {
        let values = values.as_dense();
        OperandError::check_vector("values", self.stored, values.layout())?;
        self.cuda.space().check_holds("the values", values.space())?;
        // No layout of a structured format refuses, so none is left behind the others.
        let is_structured = |(kernels, _): &Layout<T>| kernels[0].format().is_structured();
        if self.mask.is_some()
            || (self.layouts.len() > 1 && !self.layouts.iter().all(is_structured))
        {
            return Ok(false);
        }
        self.cuda.context.make_current()?;
        let (stream, values) = (self.cuda.raw_stream().cast(), values.as_ptr() as u64);
        // SAFETY: the length and device were checked above, and this stream orders all safe work.
        let set =
            |all, (_, one): &mut Layout<T>| Ok(all && unsafe { one.set_values(stream, values) }?);
        self.layouts.iter_mut().try_fold(true, set)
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
        let prepared = self.layout_for(kernel)?;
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
        self.check_scratch(scratch, product.width())?;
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
            exact.launch(MASK, &when(1))
        }
    }

    fn layout_for(&self, kernel: Kernel) -> Result<&dyn Prepared<T>> {
        let layout = self.layouts.iter().find(|(kernels, _)| kernels.contains(&kernel));
        Ok(&*layout.ok_or(CudaError::KernelNotPrepared { kernel: kernel.name() })?.1)
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let each = self.layouts.iter().map(|(_, prepared)| prepared.scratch_bytes(width));
        let most = each.max().unwrap_or(0);
        let with_mask =
            |mask: &Mask<T>| most.max(mask.exact.scratch_bytes(width)).saturating_add(FLAG_BYTES);
        self.mask.as_ref().map_or(most, with_mask)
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

/// Checks that each kernel runs on this GPU and takes a matrix given in `format`. Unstructured
/// formats are packed from CSR.
pub(crate) fn check_kernels<T: Element>(
    cuda: &Cuda,
    format: Format,
    kernels: &[Kernel],
) -> Result<()> {
    for kernel in kernels {
        let is_packed = format == Format::Csr && !kernel.format().is_structured();
        if !kernel.supports(if is_packed { kernel.format() } else { format }, T::DTYPE) {
            return Err(CudaError::WrongKernel { kernel: kernel.name(), format, dtype: T::DTYPE });
        }
        if !kernel.runs_on(cuda.info()) {
            let (name, (major, minor)) =
                (cuda.info().name().into(), cuda.info().compute_capability());
            return Err(CudaError::KernelUnavailable { kernel: kernel.name(), name, major, minor });
        }
    }
    Ok(())
}
