//! What each family of kernels implements, and what it is handed for a product.

use std::fmt::Debug;

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::internal::AnyDense;
use sparse_format::{Activation, Bsr, Csr, Dtype, Element, Product};
use tile_layout::DenseRef;

use super::{Cuda, Device, Result};
use crate::{DeviceTwoFour, Kernel};

/// A matrix in the form that its kernels are laid out from.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a, T> {
    Csr(&'a Csr<T>),
    Bsr(&'a Bsr<T>),
    TwoFour(&'a DeviceTwoFour<T>),
}

/// What a packer holds for each element type.
pub(crate) type Pack<T> = fn(&Cuda, Source<'_, T>, &[Kernel]) -> Result<Box<dyn Prepared<T>>>;

/// A matrix on the device, laid out for the kernels of one packer.
pub(crate) trait Prepared<T: Element>: Debug + Send + Sync {
    /// The bytes of the matrix that one pass of `kernel` reads.
    fn bytes(&self, kernel: Kernel) -> usize;

    /// Enough for any of its kernels and any operands of up to this width.
    /// It must not depend on the values, since workspaces outlive them.
    fn scratch_bytes(&self, width: usize) -> usize;

    /// # Safety
    /// The context is current, `kernel` is one that it was prepared for, and Y is not empty. The
    /// operands fit the matrix, and they and the scratch stay valid and unshared until the work ends.
    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()>;

    /// Replaces the values and returns true. The layouts of structured formats must, and no other
    /// is asked to.
    ///
    /// # Safety
    /// The context is current, and `values` holds as many as the matrix it was prepared from.
    unsafe fn set_values(&mut self, _stream: CUstream, _values: CUdeviceptr) -> Result<bool> {
        Ok(false)
    }
}

/// One product.
pub(crate) struct Launch<'a, T: Element> {
    pub stream: CUstream,
    /// For their layouts and alignment. Kernels take `operands`.
    pub x: DenseRef<'a, T, Device>,
    pub y: AnyDense<'a, Device>,
    pub operands: Operands<T>,
    /// Aligned to 256 bytes, and holding whatever the last product left there.
    pub scratch: CUdeviceptr,
}

impl<'a, T: Element> Launch<'a, T> {
    /// Y, for a type that has no other output than itself.
    pub fn own_y(&self) -> DenseRef<'a, T, Device> {
        self.y.typed().expect("only an 8-bit product has a Y of another type")
    }
}

/// Mirrors the type in `common/operands.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct Operands<T: Element> {
    x: CUdeviceptr,
    y: CUdeviceptr,
    x_row_stride: u64,
    x_col_stride: u64,
    y_row_stride: u64,
    y_col_stride: u64,
    row_scales: CUdeviceptr,
    column_scales: CUdeviceptr,
    bias: CUdeviceptr,
    gate: CUdeviceptr,
    open_gate: u32,
    activation: u16,
    y_type: u16,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

impl<T: Element> Operands<T> {
    pub(super) fn new(product: &Product<'_, T, Device>) -> Self {
        // A stride that no element follows may be any number, so this arithmetic may wrap.
        let bytes = |stride: usize| stride.wrapping_mul(size_of::<T>()) as u64;
        let y_bytes = |stride: usize| stride.wrapping_mul(product.y().dtype().size()) as u64;
        let (x, y) = (product.x().layout(), product.y().layout());
        Self {
            x: product.x().as_ptr() as CUdeviceptr,
            y: product.y().as_ptr() as CUdeviceptr,
            x_row_stride: bytes(x.row_stride()),
            x_col_stride: bytes(x.col_stride()),
            y_row_stride: y_bytes(y.row_stride()),
            y_col_stride: y_bytes(y.col_stride()),
            row_scales: product.row_scales().map_or(0, |scales| scales.as_ptr() as CUdeviceptr),
            column_scales: product
                .column_scales()
                .map_or(0, |scales| scales.as_ptr() as CUdeviceptr),
            bias: product.bias().map_or(0, |bias| bias.as_ptr() as CUdeviceptr),
            gate: 0,
            open_gate: 0,
            activation: match product.activation() {
                Activation::Identity => 0,
                Activation::Relu => 1,
                Activation::Gelu => 2,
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
            alpha: product.alpha(),
            beta: product.beta(),
        }
    }

    /// These operands, for kernels that are to run only if the word at `gate` is `open_gate`.
    pub(super) fn behind(self, gate: CUdeviceptr, open_gate: u32) -> Self {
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
            ..self
        }
    }
}
