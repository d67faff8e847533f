//! A GPU as a back end: the checks that only it needs, and the calls into the families.

use sparse_format::backend::{Checked, Executor, Mask, ProductJob, SampleJob, ValuesJob};
use sparse_format::{Element, Format, Kernel, KernelError, Matrix, Shape};

use crate::driver::{Cuda, CudaError, Device, DeviceBuffer, Result};
use crate::kernels::launch::{Launch, Layout, NonFiniteFinder, Operands, Packer, Source};
use crate::kernels::{self, DeviceTwoFour, Pattern};

/// Working memory for one call at a time, from the `scratch` of a matrix or a sampler. Most need
/// none, and it then takes no device memory. Dropping it waits for the GPU.
///
/// It holds nothing between calls, so it serves any matrix or sampler that it fits.
#[derive(Debug)]
pub struct Scratch(DeviceBuffer<u8>);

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

    fn scratch(&self, bytes: usize) -> Result<Scratch> {
        DeviceBuffer::allocate(self, bytes).map(Scratch)
    }

    fn scratch_len(&self, scratch: &Scratch) -> Result<usize> {
        self.space().check_holds("the scratch", scratch.0.space()).map(|()| scratch.0.len())
    }

    fn run_product<T: Element, X: Element>(
        &self,
        job: Checked<ProductJob<'_, '_, T, Self, X>>,
    ) -> Result<()> {
        let ProductJob { kernel, layout: prepared, mask, product, scratch } = job.into_inner();
        let (x, y) = (product.x(), product.y());
        let stream = self.stream_for(&[
            ("X", Some(x.space())),
            ("Y", Some(y.space())),
            ("the bias", product.bias().map(|bias| bias.space())),
            ("the multiplier", product.multiplier().map(|multiplier| multiplier.space())),
            ("the row scales", product.row_scales().map(|scales| scales.space())),
            ("the column scales", product.column_scales().map(|scales| scales.space())),
        ])?;
        let (dtype, layout, address) = (X::DTYPE, x.layout(), x.as_ptr().addr());
        if !kernel.takes(dtype, layout, address) {
            let kernel = kernel.name();
            return Err(CudaError::UnaddressableX { kernel, dtype, layout, address });
        }
        let (operands, multiplier) = (Operands::new(&product), product.multiplier());
        let launch = Launch { stream, x, y, multiplier, operands, scratch: scratch.0.address() };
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
        unsafe { pattern.launch(stream, sample, scratch.0.address()) }
    }

    fn write_values<T: Element, X: Element>(
        &self,
        job: Checked<ValuesJob<'_, T, Self, X>>,
    ) -> Result<()> {
        let ValuesJob { layouts, values } = job.into_inner();
        let stream = self.stream_for(&[("the values", Some(values.space()))])?;
        let mut all = layouts.iter().flat_map(|layout| &layout.values);
        // SAFETY: the job has as many values as the matrix, and their device was checked above.
        all.try_for_each(|own| unsafe { own.replace(stream, values.as_ptr() as u64) })
    }
}
