//! The CPU's side of the interface that the back ends share.

use sparse_format::backend::{
    AnyDense, Checked, Executor, Layout, Packer, ProductJob, SampleJob, ValuesJob,
};
use sparse_format::{Element, Format, Kernel, KernelError, Matrix, PackedMatrix, Shape};
use tile_layout::Host;

use crate::kernels::sample::Pattern;
use crate::kernels::{Prepared, csr, variant_of};
use crate::runtime::epilogue::Output;
use crate::runtime::finite::is_finite;
use crate::{Cpu, CpuError, Scratch};

/// A matrix laid out for some of the CPU's kernels, with its work divided among threads.
pub type CpuMatrix<T> = PackedMatrix<T, Cpu>;

#[doc(hidden)]
impl Executor for Cpu {
    type Memory = Host;
    type Error = CpuError;
    type Scratch = Scratch;
    type Source<'a, T: Element> = &'a Matrix<T>;
    type Layout<T: Element, X: Element> = dyn Prepared;
    type Detector = ();
    type Pattern<T: Element> = Pattern<T>;

    fn packer(&self, kernel: Kernel) -> Result<&'static Packer<Self>, CpuError> {
        Ok(variant_of(kernel).ok_or(KernelError::foreign(kernel))?.packer)
    }

    fn mask_packer() -> &'static Packer<Self> {
        &csr::MASK
    }

    fn with_source<T: Element, R>(
        &self,
        matrix: &Matrix<T>,
        pack: impl FnOnce(&Matrix<T>) -> Result<R, CpuError>,
    ) -> Result<R, CpuError> {
        pack(matrix)
    }

    fn outline<T: Element>(matrix: &Matrix<T>) -> (Format, Shape, usize) {
        (matrix.format(), matrix.shape(), matrix.values().len())
    }

    fn detector<X: Element>(&self) -> Result<(), CpuError> {
        Ok(())
    }

    fn pack_pattern<T: Element>(&self, matrix: &Matrix<T>) -> Result<Pattern<T>, CpuError> {
        Pattern::new(self, matrix)
    }

    fn pattern_scratch_bytes<T: Element>(pattern: &Pattern<T>, width: usize) -> usize {
        pattern.scratch_bytes(width)
    }

    fn scratch(&self, bytes: usize) -> Result<Scratch, CpuError> {
        Scratch::new(bytes)
    }

    #[inline]
    fn scratch_len(&self, scratch: &Scratch) -> Result<usize, CpuError> {
        Ok(scratch.bytes())
    }

    #[inline]
    fn run_product<T: Element, X: Element>(
        &self,
        job: Checked<ProductJob<'_, '_, T, Self, X>>,
    ) -> Result<(), CpuError> {
        let ProductJob { kernel, layout, mask, mut product, scratch } = job.into_inner();
        let mask = mask.filter(|_| !is_finite(self, product.x()));
        let (x, out) = (AnyDense::new(product.x()), Output::new(&mut product));
        // SAFETY: the job's kernel, operands and scratch were checked, and a mask takes any kernel.
        unsafe { mask.map_or(layout, |mask| &*mask.exact).multiply(kernel, x, out, scratch) };
        Ok(())
    }

    fn run_sample<T: Element>(
        &self,
        job: Checked<SampleJob<'_, '_, T, Self>>,
    ) -> Result<(), CpuError> {
        let SampleJob { pattern, sample, scratch } = job.into_inner();
        // SAFETY: the job's pattern has entries, and its operands and scratch were checked.
        unsafe { (pattern.run)(pattern, sample, scratch) };
        Ok(())
    }

    fn write_values<T: Element, X: Element>(
        &self,
        job: Checked<ValuesJob<'_, T, Self, X>>,
    ) -> Result<(), CpuError> {
        let ValuesJob { layouts, values } = job.into_inner();
        let values = bytemuck::cast_slice(values.column_slice(0).expect("the vector was checked"));
        for layout in layouts {
            assert!(layout.set_values(values), "the format's layouts take new values");
        }
        Ok(())
    }
}

impl Layout for dyn Prepared {
    fn bytes(&self, _: Kernel) -> usize {
        Prepared::bytes(self)
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        Prepared::scratch_bytes(self, width)
    }
}
