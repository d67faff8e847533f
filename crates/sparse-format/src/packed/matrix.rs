//! A matrix that is laid out for some kernels of one back end.

use tile_layout::DenseRef;

use crate::backend::{Checked, Executor, Footprint, Layout, Packer, Purpose, held};
use crate::given::check_value_order;
use crate::{
    Csr, Dtype, Element, Format, FormatError, Kernel, KernelError, Matrix, OperandError, Product,
    Shape, Takes,
};

/// A matrix of `T`, laid out for some kernels of the back end `B`, to multiply operands of `X`.
///
/// `sparse-cpu` calls it `CpuMatrix`, and `sparse-kernels` wraps it as `CudaMatrix`.
pub struct PackedMatrix<T: Element, B: Executor, X: Element = T> {
    pub(super) device: B,
    shape: Shape,
    pub(super) stored: usize,
    /// Why it takes no new values from a user, if it does not.
    pub(super) refusal: Option<KernelError>,
    /// One for each packer.
    pub(super) layouts: Vec<Box<B::Layout<T, X>>>,
    /// Each kernel, and the index of the layout that it reads.
    readers: Vec<(Kernel, usize)>,
    pub(super) mask: Option<Mask<T, B, X>>,
    /// For each layout and then the mask, the map of its slots if it has one.
    pub(super) slots: Vec<Option<B::SlotMap>>,
    /// How many values those maps pick from.
    pub(super) mapped: usize,
    changing_values: bool,
}

/// The matrix without its fill, for operands that would turn the fill's zeros into NaN.
pub struct Mask<T: Element, B: Executor, X: Element> {
    /// It says when the mask is needed.
    pub detector: B::Detector,
    /// It has one kernel, and ignores the one that it is given.
    pub exact: Box<B::Layout<T, X>>,
}

/// A product whose kernel, operands and scratch fit its matrix, and whose Y is not empty.
#[allow(missing_docs)]
pub struct ProductJob<'a, 'p, T: Element, B: Executor, X: Element> {
    pub kernel: Kernel,
    pub layout: &'a B::Layout<T, X>,
    pub mask: Option<&'a Mask<T, B, X>>,
    pub product: Product<'p, X, B::Memory>,
    pub scratch: &'a mut B::Scratch,
}

/// A contiguous vector with as many values as the layout's map was made for, or without a map, as the
/// layout's source had.
#[allow(missing_docs)]
pub struct ValuesJob<'a, T: Element, B: Executor, X: Element> {
    pub layout: &'a mut B::Layout<T, X>,
    pub slots: Option<&'a B::SlotMap>,
    pub values: DenseRef<'a, T, B::Memory>,
}

impl<T: Takes<X>, B: Executor, X: Element> PackedMatrix<T, B, X> {
    /// Lays a matrix out for each of `kernels`. Formats that are not structured are packed from CSR.
    ///
    /// # Errors
    /// If a kernel belongs to another back end, or does not take this matrix or run on this device; if
    /// its layout would be mostly padding; or if there is not enough memory.
    pub fn new(device: &B, matrix: &Matrix<T>, kernels: &[Kernel]) -> Result<Self, B::Error> {
        let purpose = Purpose { kernels, changing_values: false };
        let mut packed =
            device.with_source(matrix, |source| Self::from_source(device, source, purpose))?;
        packed.refusal = packed.refusal.or(check_value_order(matrix).err());
        Ok(packed)
    }

    /// The same for a matrix in the form that packers take. It is not API.
    #[doc(hidden)]
    pub fn from_source(
        device: &B,
        source: B::Source<'_, T>,
        Purpose { kernels, changing_values }: Purpose<'_>,
    ) -> Result<Self, B::Error> {
        let (format, shape, stored) = B::outline(source);
        let (dtype, input) = (T::DTYPE, X::DTYPE);
        let wrong_matrix = |kernel: Kernel| match input == dtype {
            true => KernelError::WrongMatrix { kernel: kernel.name(), format, dtype },
            false => KernelError::WrongInput { kernel: kernel.name(), format, dtype, input },
        };
        let mut groups: Vec<(&Packer<B>, Vec<Kernel>)> = Vec::new();
        for &kernel in kernels {
            let packer = device.packer(kernel)?;
            let is_packed_from_csr = format == Format::Csr && !kernel.format().is_structured();
            let held = if is_packed_from_csr { kernel.format() } else { format };
            if !kernel.supports_mixed(held, dtype, input) {
                return Err(wrong_matrix(kernel).into());
            }
            match groups.iter_mut().find(|(other, _)| std::ptr::eq(*other, packer)) {
                Some((_, group)) => group.push(kernel),
                None => groups.push((packer, vec![kernel])),
            }
        }
        check_sums(input, format, shape.cols())?;
        let (mut layouts, mut readers) = (Vec::new(), Vec::new());
        for (packer, group) in groups {
            let pack = T::select_pair(packer).ok_or_else(|| wrong_matrix(group[0]))?;
            readers.extend(group.iter().map(|&kernel| (kernel, layouts.len())));
            layouts.push(pack(device, source, Purpose { kernels: &group, changing_values })?);
        }
        let is_fixed = kernels.iter().any(|kernel| !kernel.format().takes_new_values());
        let refusal = is_fixed.then_some(KernelError::FixedValues {});
        Ok(Self {
            device: device.clone(),
            shape,
            stored,
            refusal,
            layouts,
            readers,
            mask: None,
            slots: Vec::new(),
            mapped: 0,
            changing_values,
        })
    }

    /// Makes the zeros that fill this matrix's format contribute nothing: whenever X holds a NaN or
    /// an infinity, the product is that of `exact`, the same matrix without them. An integer X
    /// holds neither, so that matrix stays as it is.
    ///
    /// # Errors
    /// If `exact` has another shape, or there is not enough memory.
    pub fn masked_by(self, exact: &Matrix<T>) -> Result<Self, B::Error> {
        if exact.shape() != self.shape {
            return Err(OperandError::MaskShape { matrix: self.shape, mask: exact.shape() }.into());
        }
        let Some(pack) = T::select_pair(B::mask_packer()) else { return Ok(self) };
        let (device, csr) = (&self.device, exact.to_csr()?.into());
        let purpose = Purpose { kernels: &[], changing_values: self.changing_values };
        let exact = device.with_source(&csr, |source| pack(device, source, purpose))?;
        let mask = Some(Mask { detector: device.detector::<X>()?, exact });
        Ok(Self { mask, refusal: Some(KernelError::FixedValues {}), ..self })
    }

    /// The device that it is on. It is not API.
    #[doc(hidden)]
    pub fn device(&self) -> &B {
        &self.device
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The bytes of the matrix that one pass of `kernel` reads, if it was laid out for that kernel.
    pub fn bytes(&self, kernel: Kernel) -> Option<usize> {
        self.layout(kernel).ok().map(|layout| layout.bytes(kernel))
    }

    /// All that it has allocated. It is not API.
    #[doc(hidden)]
    pub fn footprint(&self) -> Footprint {
        let layouts = self.layouts.iter().chain(self.mask.as_ref().map(|mask| &mask.exact));
        let maps = self.slots.iter().flatten().map(B::slot_map_footprint);
        let lists =
            Footprint::on_host(held(&self.layouts) + held(&self.readers) + held(&self.slots));
        layouts.map(|layout| layout.footprint()).chain(maps).sum::<Footprint>() + lists
    }

    /// The matrix again, if its back end reads back. Fill counts as entries, unless it is masked. It is
    /// not API.
    #[doc(hidden)]
    pub fn read_back(&self) -> Option<Result<Csr<T>, B::Error>> {
        B::read_back::<T, X>(self.exact()?, self.shape)
    }

    /// The layout that has the least fill.
    fn exact(&self) -> Option<&B::Layout<T, X>> {
        self.mask.as_ref().map(|mask| &mask.exact).or(self.layouts.first()).map(|layout| &**layout)
    }

    /// Working memory for products with A up to this width.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn scratch(&self, width: usize) -> Result<B::Scratch, B::Error> {
        self.device.scratch(self.scratch_bytes_for(width, false))
    }

    /// Whether `scratch` is on this device, and large enough for a product of this width.
    pub fn fits(&self, scratch: &B::Scratch, width: usize) -> bool {
        check_scratch(&self.device, scratch, width, self.scratch_bytes_for(width, false)).is_ok()
    }

    /// Computes the product, or on CUDA starts it. It allocates nothing, so a graph can capture it.
    ///
    /// # Errors
    /// Before anything is written: if the kernel or the operands do not fit the matrix, the kernel does
    /// not [take](Kernel::takes) X, something is on another device, or the scratch is too small.
    /// Otherwise, if the driver refuses a launch.
    #[inline]
    pub fn multiply(
        &self,
        kernel: Kernel,
        product: Product<'_, X, B::Memory>,
        scratch: &mut B::Scratch,
    ) -> Result<(), B::Error> {
        self.check(kernel, product, scratch)?.map_or(Ok(()), |job| self.device.run_product(job))
    }

    /// The product, unless there is nothing to compute. It is not API.
    #[doc(hidden)]
    #[inline]
    #[allow(clippy::type_complexity)]
    pub fn check<'a, 'p>(
        &'a self,
        kernel: Kernel,
        product: Product<'p, X, B::Memory>,
        scratch: &'a mut B::Scratch,
    ) -> Result<Option<Checked<ProductJob<'a, 'p, T, B, X>>>, B::Error> {
        let (layout, width, x) = (self.layout(kernel)?, product.width(), product.x());
        product.check(self.shape)?;
        let (layout, mask, needed) = match product.is_transposed() {
            true => (self.exact().unwrap_or(layout), None, self.transposed_scratch_bytes(width)?),
            false => {
                let in_place = B::reads_in_place::<X>(x.layout(), x.as_ptr().addr());
                (layout, self.mask.as_ref(), self.scratch_bytes_for(width, in_place))
            }
        };
        check_scratch(&self.device, scratch, width, needed)?;
        let is_empty = product.y().layout().rows() == 0 || width == 0;
        Ok((!is_empty).then_some(Checked(ProductJob { kernel, layout, mask, product, scratch })))
    }

    fn layout(&self, kernel: Kernel) -> Result<&B::Layout<T, X>, KernelError> {
        match self.readers.iter().find(|(reader, _)| *reader == kernel) {
            Some(&(_, index)) => Ok(&self.layouts[index]),
            None => Err(KernelError::NotPrepared { kernel: kernel.name() }),
        }
    }

    /// What a product with the transpose needs, if it computes those. It is not API.
    #[doc(hidden)]
    pub fn transposed_scratch_bytes(&self, width: usize) -> Result<usize, KernelError> {
        self.exact().map_or(Ok(0), |layout| {
            self.device.transposed_scratch_bytes::<T, X>(layout, self.shape, width)
        })
    }

    /// What a product with the matrix needs, with any X or one that is read in place. It is not API.
    #[doc(hidden)]
    pub fn scratch_bytes_for(&self, width: usize, in_place: bool) -> usize {
        let of = |layout: &B::Layout<T, X>| match in_place {
            true => layout.scratch_bytes_in_place(width),
            false => layout.scratch_bytes(width),
        };
        let most = self.layouts.iter().map(|layout| of(layout)).max().unwrap_or(0);
        let with_mask = |mask: &Mask<T, B, X>| most.max(of(&mask.exact));
        self.mask.as_ref().map_or(most, |mask| with_mask(mask).saturating_add(B::DETECTOR_BYTES))
    }
}

/// Checks that integer sums over this many columns are exact, whatever the values.
fn check_sums(input: Dtype, format: Format, cols: usize) -> Result<(), FormatError> {
    const MOST_TERMS: usize = i32::MAX as usize / (128 * 128);
    let limit = if format == Format::TwoFour { MOST_TERMS / 2 * 4 } else { MOST_TERMS };
    if input == Dtype::I8 && cols > limit {
        return Err(FormatError::SumsCouldOverflow { cols, limit });
    }
    Ok(())
}

#[inline]
pub(super) fn check_scratch<B: Executor>(
    device: &B,
    scratch: &B::Scratch,
    width: usize,
    needed: usize,
) -> Result<(), B::Error> {
    match device.scratch_len(scratch)? {
        found if found < needed => {
            Err(OperandError::ScratchTooSmall { width, needed, found }.into())
        }
        _ => Ok(()),
    }
}

impl<T: Element, B: Executor, X: Element> std::fmt::Debug for PackedMatrix<T, B, X> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "PackedMatrix({} of {} on {:?})", self.shape, T::DTYPE, self.device)
    }
}

// A product changes nothing in it, so a panic cannot leave it half changed.
impl<T: Element, B: Executor, X: Element> std::panic::RefUnwindSafe for PackedMatrix<T, B, X> {}
impl<T: Element, B: Executor, X: Element> std::panic::UnwindSafe for PackedMatrix<T, B, X> {}
