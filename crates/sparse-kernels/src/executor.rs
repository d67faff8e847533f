//! A GPU as a back end: the checks that only it needs, and the calls into the families.

use std::sync::Arc;

use sparse_format::backend::{
    AggregationJob, Checked, Executor, Footprint, Mask, ProductJob, SampleJob, ValuesJob,
};
use sparse_format::{
    Aggregation, Csr, Element, Format, Kernel, KernelError, Matrix, Product, Shape,
};
use tile_layout::{AsDense, DenseLayout};

use crate::driver::{Cuda, CudaError, Device, DeviceBuffer, Result};
use crate::kernels::launch::{
    COUNTERS, Launch, Layout, NonFiniteFinder, Operands, Packer, Picks, Refill, Source,
    VECTOR_BYTES, vector,
};
use crate::kernels::{self, Aggregator, DeviceTwoFour, Pattern};

/// Working memory for one call at a time, from the `scratch` of a matrix or a sampler. Most need
/// none, and it then takes no device memory. Dropping it waits for the GPU.
///
/// It holds nothing between calls, so it serves any matrix or sampler that it fits.
#[derive(Debug)]
pub struct Scratch(DeviceBuffer<u8>);

impl Scratch {
    /// Unless it is empty, it starts with counters. They are zeroed once, which saves each product a
    /// call that would do so.
    const COUNTER_BYTES: usize = COUNTERS * size_of::<u32>();

    fn new(cuda: &Cuda, bytes: usize) -> Result<Self> {
        let counter_bytes = if bytes > 0 { Self::COUNTER_BYTES } else { 0 };
        let buffer = DeviceBuffer::allocate(cuda, bytes.saturating_add(counter_bytes))?;
        if bytes > 0 {
            cuda.clear(&buffer, 0..counter_bytes)?;
            // Its first product may be on any stream.
            cuda.synchronize()?;
        }
        Ok(Self(buffer))
    }

    fn address(&self) -> u64 {
        self.0.address() + Self::COUNTER_BYTES as u64
    }

    fn len(&self) -> usize {
        self.0.len().saturating_sub(Self::COUNTER_BYTES)
    }
}

impl Cuda {
    /// Checks that the product's operands are on this GPU, and makes the context current.
    fn launch_of<'a, T: Element>(
        &self,
        product: &'a Product<'_, T, Device>,
        scratch: &Scratch,
    ) -> Result<Launch<'a, T>> {
        let (x, y, multiplier) = (product.x(), product.y(), product.multiplier());
        let stream = self.stream_for(&[
            ("X", Some(x.space())),
            ("Y", Some(y.space())),
            ("the bias", product.bias().map(|bias| bias.space())),
            ("the multiplier", multiplier.map(|multiplier| multiplier.space())),
            ("the row scales", product.row_scales().map(|scales| scales.space())),
            ("the column scales", product.column_scales().map(|scales| scales.space())),
        ])?;
        let (operands, counters) = (Operands::new(product), scratch.0.address());
        Ok(Launch { stream, x, y, multiplier, operands, scratch: scratch.address(), counters })
    }
}

// In the safety comments below, the stream is the one of all safe work on the GPU, unless the caller
// of `with_stream` has taken on the ordering. Buffers wait for the GPU before they are freed.
#[doc(hidden)]
impl Executor for Cuda {
    type Memory = Device;
    type Error = CudaError;
    type Scratch = Scratch;
    type Source<'a, T: Element> = Source<'a, T>;
    type Layout<T: Element, X: Element> = Layout<X>;
    type Detector = NonFiniteFinder;
    type Pattern<T: Element> = Pattern;
    type Rows<T: Element> = Aggregator<T>;
    /// One for each of the layout's arrays.
    type SlotMap = Vec<Picks>;

    /// Room for the detector's flag at the start of the scratch, which keeps the rest aligned.
    const DETECTOR_BYTES: usize = 256;

    fn packer(&self, kernel: Kernel) -> Result<&'static Packer> {
        let variant = kernels::find(kernel).ok_or(KernelError::foreign(kernel))?;
        if !variant.runs_on(self.info()) {
            let (kernel, name) = (kernel.name(), self.info().name().into());
            let (major, minor) = self.info().compute_capability();
            return Err(CudaError::KernelUnavailable { kernel, name, major, minor });
        }
        Ok(variant.packer())
    }

    fn mask_packer() -> &'static Packer {
        &kernels::MASK
    }

    fn with_source<T: Element, R>(
        &self,
        matrix: &Matrix<T>,
        pack: impl FnOnce(Source<'_, T>) -> Result<R>,
    ) -> Result<R> {
        match matrix {
            Matrix::TwoFour(matrix) => pack(Source::TwoFour(&DeviceTwoFour::upload(self, matrix)?)),
            Matrix::Bsr(bsr) => pack(Source::Bsr(bsr)),
            other => pack(Source::Csr(&*other.to_csr()?)),
        }
    }

    fn outline<T: Element>(source: Source<'_, T>) -> (Format, Shape, usize) {
        match source {
            Source::Csr(csr) => (Format::Csr, csr.shape(), csr.values().len()),
            Source::Bsr(bsr) => (Format::Bsr(bsr.block_size()), bsr.shape(), bsr.values().len()),
            Source::TwoFour(matrix) => (Format::TwoFour, matrix.shape(), matrix.nnz()),
        }
    }

    fn detector<X: Element>(&self) -> Result<NonFiniteFinder> {
        NonFiniteFinder::load::<X>(self)
    }

    fn pack_pattern<T: Element>(&self, matrix: &Matrix<T>) -> Result<Pattern> {
        Pattern::new(self, matrix)
    }

    fn pattern_scratch_bytes<T: Element>(pattern: &Pattern, width: usize) -> usize {
        pattern.scratch_bytes::<T>(width)
    }

    fn pack_rows<T: Element>(&self, csr: &Arc<Csr<T>>) -> Result<Aggregator<T>> {
        Aggregator::new(self, csr)
    }

    fn rows_scratch_bytes<T: Element>(rows: &Aggregator<T>, width: usize) -> usize {
        rows.scratch_bytes(width)
    }

    fn reads_in_place<X>(x: DenseLayout, address: usize) -> bool {
        let is_whole = |items: usize| items.is_multiple_of(vector::<X>());
        x.col_stride() == 1
            && is_whole(x.cols())
            && is_whole(x.row_stride())
            && address.is_multiple_of(VECTOR_BYTES)
    }

    fn read_slots<T: Element, X: Element>(
        &self,
        layout: &mut Layout<X>,
    ) -> Result<Option<Vec<Vec<u32>>>> {
        let Refill::Mapped(slots) = &layout.refill else { return Ok(None) };
        // SAFETY: a layout is private to the `PackedMatrix` that packed it on this GPU.
        unsafe { slots.read(self) }.map(Some)
    }

    fn slot_map(&self, sources: Vec<Vec<u32>>, count: usize) -> Result<Vec<Picks>> {
        sources.into_iter().map(|firsts| Picks::new(self, count, &firsts, &[])).collect()
    }

    fn slot_map_footprint(map: &Vec<Picks>) -> Footprint {
        Footprint { host: 0, device: map.iter().map(Picks::bytes).sum() }
    }

    fn scratch_footprint(scratch: &Scratch) -> Footprint {
        Footprint { host: 0, device: scratch.0.bytes() }
    }

    fn scratch(&self, bytes: usize) -> Result<Scratch> {
        Scratch::new(self, bytes)
    }

    fn scratch_len(&self, scratch: &Scratch) -> Result<usize> {
        self.space().check_holds("the scratch", scratch.0.space()).map(|()| scratch.len())
    }

    fn run_product<T: Element, X: Element>(
        &self,
        job: Checked<ProductJob<'_, '_, T, Self, X>>,
    ) -> Result<()> {
        let ProductJob { kernel, layout: prepared, mask, product, scratch } = job.into_inner();
        let launch @ Launch { stream, x, operands, .. } = self.launch_of(&product, scratch)?;
        let (dtype, layout, address) = (X::DTYPE, x.layout(), x.as_ptr().addr());
        if !kernel.takes(dtype, layout, address) {
            let kernel = kernel.name();
            return Err(CudaError::UnaddressableX { kernel, dtype, layout, address });
        }
        // SAFETY: the job was checked, as were its devices above, and the views vouch for their elements.
        unsafe {
            let Some(Mask { detector, exact }) = mask else {
                return prepared.get(kernel).launch(&launch);
            };
            let (flag, scratch) = (launch.scratch, launch.scratch + Self::DETECTOR_BYTES as u64);
            let when = |open| Launch { operands: operands.behind(flag, open), scratch, ..launch };
            detector.launch(stream, x, flag)?;
            prepared.get(kernel).launch(&when(0))?;
            exact.get(kernel).launch(&when(1))
        }
    }

    fn run_sample<T: Element>(&self, job: Checked<SampleJob<'_, '_, T, Self>>) -> Result<()> {
        let SampleJob { pattern, sample, scratch } = job.into_inner();
        let stream = self.stream_for(&[
            ("L", Some(sample.left().space())),
            ("R", Some(sample.right().space())),
            ("the values", Some(sample.values().space())),
        ])?;
        // SAFETY: the job was checked, as were its devices above.
        unsafe { pattern.launch(stream, sample, scratch.address()) }
    }

    fn run_aggregation<T: Element>(
        &self,
        job: Checked<AggregationJob<'_, '_, T, Self>>,
    ) -> Result<()> {
        let AggregationJob { rows, aggregation, scratch } = job.into_inner();
        let Aggregation { reduction, product, values, argmax, .. } = aggregation;
        let argmax = argmax.as_ref().map(AsDense::as_dense);
        self.stream_for(&[
            ("the values", values.map(|values| values.space())),
            ("the argmax", argmax.map(|argmax| argmax.space())),
        ])?;
        let launch = self.launch_of(&product, scratch)?;
        // SAFETY: the job was checked, as were its devices above, and it borrows the argmax exclusively.
        unsafe { rows.launch(&launch, reduction, values, argmax) }
    }

    fn write_values<T: Element, X: Element>(
        &self,
        job: Checked<ValuesJob<'_, T, Self, X>>,
    ) -> Result<()> {
        let ValuesJob { layout, slots, values } = job.into_inner();
        let stream = self.stream_for(&[("the values", Some(values.space()))])?;
        // SAFETY: the job has as many values as the map was made for, or without one as the layout's
        // source had. Their device was checked above.
        unsafe {
            match (&layout.refill, slots) {
                (Refill::Mapped(own), Some(map)) => own.write(stream, map, values),
                (Refill::InOrder(all), None) => {
                    all.iter().try_for_each(|own| own.replace(stream, values.as_ptr() as u64))
                }
                _ => unreachable!(
                    "a layout that is packed from CSR takes values only through its map"
                ),
            }
        }
    }
}
