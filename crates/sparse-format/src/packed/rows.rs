//! CSR that is laid out for aggregations on one back end.

use super::matrix::check_scratch;
use crate::backend::{Checked, Executor};
use crate::{Aggregation, Dtype, Element, KernelError, Matrix, Shape};

/// A matrix's rows and its own values.
pub struct PackedRows<T: Element, B: Executor> {
    device: B,
    shape: Shape,
    nnz: usize,
    rows: B::Rows<T>,
}

/// An aggregation whose operands and scratch fit its matrix, and whose Y is not empty.
#[allow(missing_docs)]
pub struct AggregationJob<'a, 'p, T: Element, B: Executor> {
    pub rows: &'a B::Rows<T>,
    pub aggregation: Aggregation<'p, T, B::Memory>,
    pub scratch: &'a mut B::Scratch,
}

impl<T: Element, B: Executor> PackedRows<T, B> {
    /// Lays out the matrix's entries, by row and then by column.
    pub fn new(device: &B, matrix: &Matrix<T>) -> Result<Self, B::Error> {
        if !Dtype::FLOATS.contains(&T::DTYPE) {
            return Err(KernelError::NoAggregator { dtype: T::DTYPE }.into());
        }
        let csr = matrix.to_csr()?;
        let rows = device.pack_rows(&csr)?;
        Ok(Self { device: device.clone(), shape: csr.shape(), nnz: csr.nnz(), rows })
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of entries.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// Working memory for operands of up to this many columns.
    pub fn scratch(&self, width: usize) -> Result<B::Scratch, B::Error> {
        self.device.scratch(B::rows_scratch_bytes(&self.rows, width))
    }

    /// Whether `scratch` is on this device, and large enough for operands of this width.
    pub fn fits(&self, scratch: &B::Scratch, width: usize) -> bool {
        check_scratch(&self.device, scratch, width, B::rows_scratch_bytes(&self.rows, width))
            .is_ok()
    }

    /// Checks the operands, and computes the aggregation or starts it. It allocates nothing.
    pub fn aggregate(
        &self,
        aggregation: Aggregation<'_, T, B::Memory>,
        scratch: &mut B::Scratch,
    ) -> Result<(), B::Error> {
        let width = aggregation.product.width();
        aggregation.check(self.shape, self.nnz)?;
        check_scratch(&self.device, scratch, width, B::rows_scratch_bytes(&self.rows, width))?;
        if self.shape.rows() == 0 || width == 0 {
            return Ok(());
        }
        self.device.run_aggregation(Checked(AggregationJob {
            rows: &self.rows,
            aggregation,
            scratch,
        }))
    }
}
