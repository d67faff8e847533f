//! The CPU's side of the interface that the back ends share.

use std::sync::Arc;

use sparse_format::backend::{
    AggregationJob, AnyDense, Checked, Executor, Footprint, Layout, Packer, ProductJob, SampleJob,
    ValuesJob,
};
use sparse_format::{
    Csr, Dtype, Element, Format, Kernel, KernelError, Matrix, PackedMatrix, Shape,
};
use tile_layout::Host;

use crate::kernels::csr::aggregate::{self, Aggregate};
use crate::kernels::sample::Pattern;
use crate::kernels::{COMPLEX_PASS, Prepared, csr, variant_of};
use crate::runtime::entries;
use crate::runtime::epilogue::Output;
use crate::runtime::finite::is_finite;
use crate::runtime::scatter::Scatter;
use crate::runtime::slots::{self, SlotMap};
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
    type Rows<T: Element> = Box<dyn Aggregate<T>>;
    type SlotMap = SlotMap;

    const READS_BACK: bool = true;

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

    fn pack_rows<T: Element>(&self, csr: &Arc<Csr<T>>) -> Result<Self::Rows<T>, CpuError> {
        aggregate::PACK.get::<T>().expect("the type was checked")(self, csr)
    }

    fn rows_scratch_bytes<T: Element>(rows: &Self::Rows<T>, width: usize) -> usize {
        rows.scratch_bytes(width)
    }

    fn transposed_scratch_bytes<T: Element, X: Element>(
        &self,
        layout: &Self::Layout<T, X>,
        shape: Shape,
        width: usize,
    ) -> Result<usize, KernelError> {
        if X::DTYPE == Dtype::I8 {
            return Err(KernelError::no_transpose("an exact product of i8"));
        }
        if X::DTYPE.is_complex() {
            return Ok(shape.cols() * width.min(COMPLEX_PASS) * size_of::<X>());
        }
        let scatter =
            Scatter { cpu: self, entries: layout, shape: shape.transposed(), rows_of: None };
        Ok(scatter.scratch_bytes(width, size_of::<X::Accumulator>()))
    }

    fn read_back<T: Element, X: Element>(
        layout: &Self::Layout<T, X>,
        shape: Shape,
    ) -> Option<Result<Csr<T>, CpuError>> {
        Some(entries::collect(layout, shape))
    }

    fn read_slots<T: Element, X: Element>(
        &self,
        layout: &mut Self::Layout<T, X>,
    ) -> Result<Option<Vec<Vec<u32>>>, CpuError> {
        slots::read(self, layout)
    }

    fn slot_map(&self, sources: Vec<Vec<u32>>, count: usize) -> Result<SlotMap, CpuError> {
        SlotMap::new(self, &sources, count)
    }

    fn slot_map_footprint(map: &SlotMap) -> Footprint {
        Footprint::on_host(map.held_bytes())
    }

    fn scratch_footprint(scratch: &Scratch) -> Footprint {
        Footprint::on_host(scratch.held_bytes())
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
        let is_transposed = product.is_transposed();
        let (x, out) = (AnyDense::new(product.x()), Output::new(&mut product));
        // A complex layout multiplies by its own transpose.
        if is_transposed && !X::DTYPE.is_complex() {
            let shape = Shape::new(out.layout().rows(), x.layout().rows());
            // SAFETY: the job's operands and scratch were checked, and so was the type of X.
            unsafe {
                Scatter { cpu: self, entries: layout, shape, rows_of: None }
                    .multiply(x, out, scratch)
            };
            return Ok(());
        }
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

    fn run_aggregation<T: Element>(
        &self,
        job: Checked<AggregationJob<'_, '_, T, Self>>,
    ) -> Result<(), CpuError> {
        let AggregationJob { rows, aggregation, scratch } = job.into_inner();
        // SAFETY: the job's operands and scratch were checked.
        unsafe { rows.run(aggregation, scratch) };
        Ok(())
    }

    fn write_values<T: Element, X: Element>(
        &self,
        job: Checked<ValuesJob<'_, T, Self, X>>,
    ) -> Result<(), CpuError> {
        let ValuesJob { layout, slots, values } = job.into_inner();
        let values = values.column_slice(0).expect("the vector was checked");
        match slots {
            Some(map) => map.write(self, values, |visit| assert!(layout.visit_slots(visit))),
            None => layout.set_values(bytemuck::cast_slice(values)),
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

    fn footprint(&self) -> Footprint {
        Footprint::on_host(size_of_val(self) + self.held_bytes())
    }
}
