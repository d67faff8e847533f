//! The operands of a product, as every kernel takes them.

use sparse_format::backend::AnyDense;
use sparse_format::{Activation, Dtype, Product};
use tile_layout::DenseRef;

use super::*;

/// A read-only array of Y's type and shape, or by default none. Mirrors `common/operands.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct LikeY {
    first: CUdeviceptr,
    row_stride: u64,
    col_stride: u64,
}

impl From<AnyDense<'_, Device>> for LikeY {
    fn from(array: AnyDense<'_, Device>) -> Self {
        let [row_stride, col_stride] = byte_strides(array.layout(), array.dtype().size());
        Self { first: array.as_ptr() as CUdeviceptr, row_stride, col_stride }
    }
}

impl LikeY {
    /// This array without its first columns.
    pub fn skip_columns(self, columns: usize) -> Self {
        Self {
            first: self.first.wrapping_add(self.col_stride.wrapping_mul(columns as u64)),
            ..self
        }
    }
}

/// Mirrors the type in `common/operands.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Operands<T: Element> {
    x: CUdeviceptr,
    y: CUdeviceptr,
    x_row_stride: u64,
    x_col_stride: u64,
    y_row_stride: u64,
    y_col_stride: u64,
    row_scales: CUdeviceptr,
    column_scales: CUdeviceptr,
    bias: CUdeviceptr,
    multiplier: LikeY,
    gate: CUdeviceptr,
    open_gate: u32,
    activation: u8,
    y_type: u8,
    is_plain: bool,
    /// Only `complex/rows.cuh` reads it. For the real kernels it is padding.
    is_conjugated: bool,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

impl<T: Element> Operands<T> {
    pub(crate) fn new(product: &Product<'_, T, Device>) -> Self {
        let [x_row_stride, x_col_stride] = byte_strides(product.x().layout(), size_of::<T>());
        let [y_row_stride, y_col_stride] =
            byte_strides(product.y().layout(), product.y().dtype().size());
        let address =
            |vector: Option<DenseRef<'_, _, _>>| vector.map_or(0, |own| own.as_ptr() as u64);
        Self {
            x: product.x().as_ptr() as CUdeviceptr,
            y: product.y().as_ptr() as CUdeviceptr,
            x_row_stride,
            x_col_stride,
            y_row_stride,
            y_col_stride,
            row_scales: address(product.row_scales()),
            column_scales: address(product.column_scales()),
            bias: product.bias().map_or(0, |bias| bias.as_ptr() as CUdeviceptr),
            multiplier: product.multiplier().map(LikeY::from).unwrap_or_default(),
            gate: 0,
            open_gate: 0,
            activation: match product.activation() {
                Activation::Identity => 0,
                Activation::Relu => 1,
                Activation::Gelu => 2,
                Activation::Silu => 3,
                other => unreachable!("the kernels have no {other:?}"),
            },
            y_type: match product.y().dtype() {
                same if same == T::DTYPE => 0,
                Dtype::F32 => 1,
                Dtype::F16 => 2,
                Dtype::Bf16 => 3,
                Dtype::I32 => 4,
                other => unreachable!("{other} is no output of {}", T::DTYPE),
            },
            is_plain: product.y().dtype() == T::DTYPE
                && product.beta().to_f64() == 0.0
                && product.activation() == Activation::Identity
                && product.multiplier().is_none(),
            is_conjugated: product.is_conjugated(),
            alpha: product.alpha(),
            beta: product.beta(),
        }
    }

    /// Whether the old values of Y count.
    pub fn reads_y(&self) -> bool {
        self.beta.to_f64() != 0.0
    }

    /// These operands, for kernels that are to run only if the word at `gate` is `open_gate`.
    pub(crate) fn behind(self, gate: CUdeviceptr, open_gate: u32) -> Self {
        Self { gate, open_gate, ..self }
    }

    /// These operands without their first columns, for products too wide for one grid.
    pub fn skip_columns(self, columns: usize) -> Self {
        let skip =
            |first: u64, stride: u64| first.wrapping_add(stride.wrapping_mul(columns as u64));
        let scale_bytes =
            if self.column_scales == 0 { 0 } else { size_of::<T::Accumulator>() as u64 };
        Self {
            x: skip(self.x, self.x_col_stride),
            y: skip(self.y, self.y_col_stride),
            column_scales: skip(self.column_scales, scale_bytes),
            multiplier: self.multiplier.skip_columns(columns),
            ..self
        }
    }
}
