//! Uploads and launches for the `spmv` family, one module per kernel file.
//!
//! Each `repr(C)` type mirrors the type of that name in the kernel's source.

mod csr;
mod csr_lanes;
mod csr_merge;
mod sell;

use std::fmt::Debug;

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::{Csr, Element};

use self::csr_lanes::CsrLanes;
use self::csr_merge::CsrMerge;
use self::sell::Sell;
use super::launch::{Family, family};
use super::{Cuda, Launch, Operands, Prepared, Result};
use crate::Kernel;
use crate::catalogue::Method;
use crate::unstructured::Packing;

static FAMILY: Family = family!("spmv");

/// The columns of X in one launch. A grid could take 65,535, but scratch grows with this.
const MAX_BATCH_COLUMNS: usize = 1024;

/// A matrix on the device, with the kernel that reads it.
trait Resident<T: Element>: Debug + Send + Sync {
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

/// As many columns of a product as one launch takes.
struct Batch<T: Element> {
    stream: CUstream,
    operands: Operands<T>,
    columns: u32,
    scratch: CUdeviceptr,
}

#[derive(Debug)]
struct InBatches<R>(R);

impl<T: Element, R: Resident<T>> Prepared<T> for InBatches<R> {
    fn bytes(&self, _: Kernel) -> usize {
        self.0.bytes()
    }

    /// Batches run one after another, so they share their scratch.
    fn scratch_bytes(&self, width: usize) -> usize {
        self.0.scratch_bytes_per_column() * width.min(MAX_BATCH_COLUMNS)
    }

    unsafe fn launch(&self, _: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let Launch { stream, operands, scratch, .. } = *launch;
        let width = launch.x.layout().cols();
        for first in (0..width).step_by(MAX_BATCH_COLUMNS) {
            let columns = MAX_BATCH_COLUMNS.min(width - first) as u32;
            let batch = Batch { stream, operands: operands.skip_columns(first), columns, scratch };
            // SAFETY: the batch is part of the product that our caller vouches for.
            unsafe { self.0.launch(&batch) }?;
        }
        Ok(())
    }
}

/// Lays `csr` out for a kernel of this family.
pub(super) fn prepare<T: Element>(
    cuda: &Cuda,
    csr: &Csr<T>,
    kernels: &[Kernel],
) -> Result<Box<dyn Prepared<T>>> {
    let kernel = kernels[0];
    let Method::Unstructured(packing) = kernel.method else {
        unreachable!("{kernel:?} is of another family")
    };
    Ok(match packing {
        Packing::CsrLanes { lanes } => {
            Box::new(InBatches(CsrLanes::new(cuda, csr, kernel, lanes)?))
        }
        Packing::CsrMerge => Box::new(InBatches(CsrMerge::new(cuda, csr, kernel)?)),
        Packing::Sell => Box::new(InBatches(Sell::new(cuda, csr, kernel)?)),
    })
}
