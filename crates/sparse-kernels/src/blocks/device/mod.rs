//! Uploads and launches, one module per kernel file.
//!
//! Each `repr(C)` type mirrors the type of that name in the kernel's source.

mod access;
mod entries;
mod general;
mod grouped;
mod job;
mod narrow;
mod sampler;
mod spmv;
mod values;

use std::fmt::Debug;

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::{Bsr, Element};

pub(crate) use self::access::{Access, nearest_layout};
use self::general::General;
use self::grouped::Grouped;
use self::job::Work;
use self::narrow::Narrow;
pub use self::sampler::CudaSampler;
use self::spmv::Spmv;
use self::values::Values;
use crate::Kernel;
use crate::catalogue::Kind;
use crate::cuda::launch::{Family, family};
use crate::cuda::{Cuda, Launch, Prepared, Result};

static FAMILY: Family = family!("blocks");

const WARP_SIZE: usize = 32;

/// A kernel, with the pattern as it reads it.
trait Walker<T: Element>: Debug + Send + Sync {
    fn pattern_bytes(&self) -> usize;

    /// # Safety
    /// As for [`Prepared::launch`], and `work` and `values` were made together with `self`.
    unsafe fn launch(&self, work: &Work, values: CUdeviceptr, launch: &Launch<'_, T>)
    -> Result<()>;
}

/// The matrix, laid out for one kernel.
#[derive(Debug)]
struct Resident<T: Element> {
    walker: Box<dyn Walker<T>>,
    work: Work,
    values: Values<T>,
}

#[derive(Debug)]
struct Blocks<T: Element>(Vec<(Kernel, Resident<T>)>);

impl<T: Element> Blocks<T> {
    fn resident(&self, kernel: Kernel) -> &Resident<T> {
        let found = self.0.iter().find(|(own, _)| *own == kernel);
        &found.expect("`CudaMatrix` asks only for kernels that it prepared").1
    }
}

impl<T: Element> Prepared<T> for Blocks<T> {
    fn bytes(&self, kernel: Kernel) -> usize {
        let Resident { walker, work, values } = self.resident(kernel);
        walker.pattern_bytes() + work.bytes() + values.packed.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let sums = self.0.iter().map(|(_, resident)| resident.work.partial_sums(width));
        sums.max().unwrap_or(0) * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let Resident { walker, work, values } = self.resident(kernel);
        // SAFETY: the three were made together, and our caller vouches for the launch.
        unsafe { walker.launch(work, values.packed.address(), launch) }
    }

    unsafe fn set_values(&mut self, stream: CUstream, values: CUdeviceptr) -> Result<bool> {
        for (_, resident) in &mut self.0 {
            // SAFETY: our caller vouches for the context and the number of values.
            unsafe { resident.values.replace(stream, values) }?;
        }
        Ok(true)
    }
}

/// Lays `matrix` out for `kernels`, each of which is of a kind that takes its block size and type.
pub(crate) fn prepare<T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<T>,
    kernels: &[Kernel],
) -> Result<Box<dyn Prepared<T>>> {
    let mut blocks = Blocks(Vec::new());
    for &kernel in kernels {
        let resident = match Kind::of(kernel) {
            Kind::GroupedBlocks => Grouped::prepare(cuda, matrix),
            Kind::Narrow => Narrow::prepare(cuda, matrix),
            Kind::BlockSpmv => Spmv::prepare(cuda, matrix),
            _ => General::prepare(cuda, matrix),
        };
        blocks.0.push((kernel, resident?));
    }
    let values = cuda.upload(matrix.values())?;
    // SAFETY: the upload left the context current, and these are the matrix's own values.
    unsafe { blocks.set_values(cuda.raw_stream().cast(), values.address()) }?;
    cuda.synchronize()?;
    Ok(Box::new(blocks))
}
