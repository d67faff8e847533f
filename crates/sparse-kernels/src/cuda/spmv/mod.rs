//! Uploads and launches for the `spmv` family, one module per kernel file.
//!
//! Each `repr(C)` type mirrors the type of that name in the kernel's source.

mod csr;
mod csr_lanes;
mod csr_merge;
mod sell;

use std::fmt::Debug;

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::{Element, Product};

pub(super) use self::csr_lanes::CsrLanes;
pub(super) use self::csr_merge::CsrMerge;
pub(super) use self::sell::Sell;
use super::launch::{Family, family};
use super::{Device, Result};

static FAMILY: Family = family!("spmv");

/// The columns of X in one launch. A grid could take 65,535, but scratch grows with this.
pub(super) const MAX_BATCH_COLUMNS: usize = 1024;

/// A matrix on the device, with the kernel that reads it.
pub(super) trait Resident<T: Element>: Debug + Send + Sync {
    /// The bytes that one column's product reads.
    fn bytes(&self) -> usize;

    fn scratch_bytes_per_column(&self) -> usize {
        0
    }

    /// # Safety
    /// The context must be current, and the matrix must have rows. The batch's operands must fit
    /// the matrix, and they and its scratch must stay valid and unshared until the work ends.
    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()>;
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Operands<T: Element> {
    x: CUdeviceptr,
    y: CUdeviceptr,
    x_row_stride: u64,
    x_col_stride: u64,
    y_row_stride: u64,
    y_col_stride: u64,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

/// As many columns of a product as one launch takes.
pub(super) struct Batch<T: Element> {
    stream: CUstream,
    operands: Operands<T>,
    columns: u32,
    scratch: CUdeviceptr,
}

impl<T: Element> Batch<T> {
    pub fn new(
        stream: CUstream,
        product: &mut Product<'_, T, Device>,
        first_column: usize,
        scratch: CUdeviceptr,
    ) -> Self {
        // A stride that no element follows may be any number, so this arithmetic may wrap.
        let bytes = |stride: usize| stride.wrapping_mul(size_of::<T>()) as u64;
        let skipped = |col_stride: usize| col_stride.wrapping_mul(first_column);
        let (x, y) = (product.x().layout(), product.y().layout());
        let operands = Operands {
            x: product.x().as_ptr().wrapping_add(skipped(x.col_stride())) as CUdeviceptr,
            y: product.y_mut().as_mut_ptr().wrapping_add(skipped(y.col_stride())) as CUdeviceptr,
            x_row_stride: bytes(x.row_stride()),
            x_col_stride: bytes(x.col_stride()),
            y_row_stride: bytes(y.row_stride()),
            y_col_stride: bytes(y.col_stride()),
            alpha: product.alpha(),
            beta: product.beta(),
        };
        let columns = MAX_BATCH_COLUMNS.min(product.width() - first_column) as u32;
        Self { stream, operands, columns, scratch }
    }
}
