//! Uploads and launches for the unstructured formats, one module per kernel file.
//!
//! Each `repr(C)` type mirrors the type of that name in the kernel's source.

mod csr;
mod csr5;
mod csr_lanes;
mod csr_merge;
mod dense;
mod ell;
mod feed;
mod segments;
mod sell;
mod split_rows;
mod staged;
mod wide;

use std::fmt::Debug;
use std::sync::Arc;

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::{Csr, Element};

use self::csr::CsrBuffers;
use self::csr_lanes::CsrLanes;
use self::csr_merge::CsrMerge;
pub(crate) use self::csr5::Csr5;
pub(crate) use self::dense::prepare_dense;
pub(crate) use self::ell::Ell;
pub(crate) use self::sell::Sell;
pub(crate) use self::staged::Staged;
use self::wide::Wide;
use super::launch::{Family, family};
use super::{Cuda, Launch, Operands, Prepared, Result};
use crate::Kernel;
use crate::catalogue::Kind;

static FAMILY: Family = family!("spmv");
static FORMATS: Family = family!("spmv_formats");

/// The columns of X in one launch. A grid could take 65,535, but scratch grows with this.
const MAX_BATCH_COLUMNS: usize = 1024;
/// A batch takes more scratch only if one column does.
const MAX_BATCH_BYTES: usize = 64 << 20;

/// A matrix on the device, with the kernel that reads it.
trait Resident<T: Element>: Debug + Send + Sync {
    /// The bytes that one column's product reads.
    fn bytes(&self) -> usize;

    /// The partial sums that it keeps in the scratch.
    fn sums_per_column(&self) -> u32 {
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
pub(crate) struct InBatches<R>(R);

impl<R: 'static> InBatches<R> {
    pub fn boxed<T: Element>(resident: R) -> Box<dyn Prepared<T>>
    where
        Self: Prepared<T>,
    {
        Box::new(Self(resident))
    }
}

/// The most columns in a batch, and the scratch for each.
fn batch_of<T: Element>(resident: &impl Resident<T>) -> (usize, usize) {
    let bytes = resident.sums_per_column() as usize * size_of::<T::Accumulator>();
    ((MAX_BATCH_BYTES / bytes.max(1)).clamp(1, MAX_BATCH_COLUMNS), bytes)
}

impl<T: Element, R: Resident<T>> Prepared<T> for InBatches<R> {
    fn bytes(&self, _: Kernel) -> usize {
        self.0.bytes()
    }

    /// Batches run one after another, so they share their scratch.
    fn scratch_bytes(&self, width: usize) -> usize {
        let (most, bytes) = batch_of(&self.0);
        bytes * width.min(most)
    }

    unsafe fn launch(&self, _: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let Launch { stream, operands, scratch, .. } = *launch;
        let (width, (most, _)) = (launch.x.layout().cols(), batch_of(&self.0));
        for first in (0..width).step_by(most) {
            let columns = most.min(width - first) as u32;
            let batch = Batch { stream, operands: operands.skip_columns(first), columns, scratch };
            // SAFETY: the batch is part of the product that our caller vouches for.
            unsafe { self.0.launch(&batch) }?;
        }
        Ok(())
    }
}

/// Kernels that read one copy of plain CSR.
#[derive(Debug)]
pub(crate) struct SharedCsr<T: Element>(Vec<(Kernel, Box<dyn Prepared<T>>)>);

impl<T: Element> SharedCsr<T> {
    pub fn new(cuda: &Cuda, csr: &Csr<T>, kernels: &[Kernel]) -> Result<Self> {
        let (pattern, buffers) = (csr.pattern(), Arc::new(CsrBuffers::upload(cuda, csr)?));
        let prepare = |&kernel| {
            let (rows, matrix) = (pattern.shape().rows(), Arc::clone(&buffers));
            let prepared = match Kind::of(kernel) {
                Kind::CsrLanes(lanes) => {
                    InBatches::boxed(CsrLanes::new(cuda, rows, matrix, kernel, lanes)?)
                }
                Kind::CsrMerge => InBatches::boxed(CsrMerge::new(cuda, pattern, matrix)?),
                _ => Box::new(Wide::new(cuda, pattern, matrix)?),
            };
            Ok((kernel, prepared))
        };
        kernels.iter().map(prepare).collect::<Result<_>>().map(Self)
    }

    fn get(&self, kernel: Kernel) -> &dyn Prepared<T> {
        let found = self.0.iter().find(|(own, _)| *own == kernel);
        &*found.expect("`CudaMatrix` asks only for kernels that it prepared").1
    }
}

impl<T: Element> Prepared<T> for SharedCsr<T> {
    fn bytes(&self, kernel: Kernel) -> usize {
        self.get(kernel).bytes(kernel)
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.0.iter().map(|(_, prepared)| prepared.scratch_bytes(width)).max().unwrap_or(0)
    }

    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        // SAFETY: our caller vouches for the launch.
        unsafe { self.get(kernel).launch(kernel, launch) }
    }
}

/// The exact product behind a mask: `csr-wide` on a small grid.
pub(super) fn prepare_mask<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Box<dyn Prepared<T>>> {
    let matrix = Arc::new(CsrBuffers::upload(cuda, csr)?);
    Ok(Box::new(Wide::new(cuda, csr.pattern(), matrix)?.behind_a_gate(cuda)))
}
