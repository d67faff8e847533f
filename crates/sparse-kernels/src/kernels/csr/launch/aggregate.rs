//! Aggregations, on the tiles of `csr-wide`: the host side of `csr/partial.cuh` and `csr/extremes.cu`.

use std::sync::Arc;

use sparse_format::Reduction::{self, Max, Mean, Min, Sum};
use tile_layout::{DenseRef, MatrixLayout};

use super::buffers::CsrBuffers;
use super::wide::{Kernels, Wide};
use crate::kernels::launch::*;

static MODULE: Module = module!("extremes");

/// Mirrors `Reduction`. The default is that of a product.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct RawReduction {
    argmax: CUdeviceptr,
    argmax_row_stride: u64,
    argmax_col_stride: u64,
    argmax_is_vector: bool,
    is_mean: bool,
    is_minimum: bool,
}

impl RawReduction {
    pub fn skip_columns(self, columns: usize) -> Self {
        let skipped = self.argmax_col_stride.wrapping_mul(columns as u64);
        Self { argmax: self.argmax.wrapping_add(skipped), ..self }
    }
}

/// CSR on the device, ready for every reduction.
pub struct Aggregator<T> {
    sums: Wide<T>,
    extremes: Kernels,
    with_argmax: Kernels,
}

impl<T: Element> Aggregator<T> {
    pub fn new(cuda: &Cuda, csr: &Csr<T>) -> Result<Self> {
        let matrix = Arc::new(CsrBuffers::upload(cuda, csr)?);
        // A part of a split row has a column beside each value, and fills whole vectors.
        let item_bytes = size_of::<T::Accumulator>() + size_of::<i32>();
        let carry_bytes = (vector::<T>() * item_bytes).next_multiple_of(VECTOR_BYTES);
        Ok(Self {
            sums: Wide::with_carries(cuda, csr.pattern(), matrix, carry_bytes, "column")?,
            extremes: Kernels::load::<T>(cuda, &MODULE, "wide", "column")?,
            with_argmax: Kernels::load::<T>(cuda, &MODULE, "argmax", "column")?,
        })
    }

    pub fn scratch_bytes(&self, width: usize) -> usize {
        self.sums.scratch_bytes(width)
    }

    /// # Safety
    /// As for `Prepared::launch`. `values` is a contiguous vector with one for each entry. `argmax` has
    /// Y's shape, and may be written as Y may.
    pub unsafe fn launch(
        &self,
        launch: &Launch<'_, T>,
        reduction: Reduction,
        values: Option<DenseRef<'_, T, Device>>,
        argmax: Option<DenseRef<'_, i32, Device>>,
    ) -> Result<()> {
        let kernels = match (reduction, argmax) {
            (Sum | Mean, _) => &self.sums.kernels,
            (Max | Min, None) => &self.extremes,
            (Max | Min, Some(_)) => &self.with_argmax,
            (other, _) => unreachable!("the kernels have no {other:?}"),
        };
        let (is_mean, is_minimum) = (reduction == Mean, reduction == Min);
        let mut raw = RawReduction { is_mean, is_minimum, ..RawReduction::default() };
        if let Some(argmax) = argmax {
            let run = vector::<T>().min(vector::<i32>());
            raw.argmax = argmax.as_ptr() as CUdeviceptr;
            [raw.argmax_row_stride, raw.argmax_col_stride] =
                byte_strides(argmax.layout(), size_of::<i32>());
            raw.argmax_is_vector = Access::new(argmax, MatrixLayout::RowMajor, run).is_vector != 0;
        }
        // SAFETY: `new` sized the carries for all of these kernels, and our caller vouches for the rest.
        unsafe { self.sums.reduce(launch, kernels, raw, values) }
    }
}
