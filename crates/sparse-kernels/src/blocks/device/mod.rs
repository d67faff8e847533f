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
use sparse_format::{BlockStream, Bsr, Element};

pub(crate) use self::access::{Access, nearest_layout};
use self::general::General;
use self::grouped::Grouped;
use self::job::{Pass, Work};
use self::narrow::Narrow;
pub use self::sampler::CudaSampler;
use self::spmv::Spmv;
use self::values::Values;
use super::layout::stages::Stages;
use super::layout::tiling::Tiling;
use crate::Kernel;
use crate::catalogue::Kind;
use crate::cuda::launch::{Family, family};
use crate::cuda::{Cuda, Launch, Prepared, Result};

static FAMILY: Family = family!("blocks");

const WARP_SIZE: usize = 32;

/// A kernel, with the pattern as it reads it.
trait Walker<T: Element>: Debug + Send + Sync {
    fn pattern_bytes(&self) -> usize;

    /// How many of the packed values are there only for another kernel.
    fn unread_values(&self) -> usize {
        0
    }

    /// # Safety
    /// As for [`Prepared::launch`], and the pass has the work and values that `self` was made for.
    unsafe fn launch(&self, pass: Pass<'_, T>) -> Result<()>;
}

/// The pattern, laid out for one kernel.
#[derive(Debug)]
struct Resident<T: Element> {
    walker: Box<dyn Walker<T>>,
    work: Work,
}

#[derive(Debug)]
struct Blocks<T: Element> {
    /// Each kernel, and which of `values` it reads.
    kernels: Vec<(Kernel, Resident<T>, usize)>,
    values: Vec<Values<T>>,
}

impl<T: Element> Blocks<T> {
    /// Leaves the values unwritten.
    fn new(cuda: &Cuda, matrix: &Bsr<T>, kernels: &[Kernel]) -> Result<Self> {
        let mut blocks = Self { kernels: Vec::new(), values: Vec::new() };
        let (in_pieces, others): (Vec<Kernel>, _) = (kernels.iter())
            .partition(|&&kernel| matches!(Kind::of(kernel), Kind::GroupedBlocks | Kind::Narrow));
        if !in_pieces.is_empty() {
            let tiling = Tiling::new(size_of::<T>(), matrix.block_size());
            let stages =
                Stages::new(&BlockStream::new(matrix.pattern())?, matrix.shape().cols(), tiling);
            blocks.values.push(Values::in_pieces(cuda, tiling.piece_layout(), &stages.sources)?);
            for kernel in in_pieces {
                let prepare = match Kind::of(kernel) {
                    Kind::Narrow => Narrow::prepare,
                    _ => Grouped::prepare,
                };
                blocks.kernels.push((kernel, prepare(cuda, matrix, tiling, &stages)?, 0));
            }
        }
        for kernel in others {
            let (resident, values) = match Kind::of(kernel) {
                Kind::BlockSpmv => Spmv::prepare(cuda, matrix)?,
                _ => General::prepare(cuda, matrix)?,
            };
            blocks.kernels.push((kernel, resident, blocks.values.len()));
            blocks.values.push(values);
        }
        Ok(blocks)
    }

    fn get(&self, kernel: Kernel) -> (&Resident<T>, &Values<T>) {
        let found = self.kernels.iter().find(|(own, ..)| *own == kernel);
        let (_, resident, values) =
            found.expect("`CudaMatrix` asks only for kernels that it prepared");
        (resident, &self.values[*values])
    }
}

impl<T: Element> Prepared<T> for Blocks<T> {
    fn bytes(&self, kernel: Kernel) -> usize {
        let (Resident { walker, work }, values) = self.get(kernel);
        let read = values.packed.len() - walker.unread_values();
        walker.pattern_bytes() + work.bytes() + read * size_of::<T>()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let sums = self.kernels.iter().map(|(_, resident, _)| resident.work.partial_sums(width));
        sums.max().unwrap_or(0) * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let (Resident { walker, work }, values) = self.get(kernel);
        // SAFETY: `prepare` made the three together, and our caller vouches for the launch.
        unsafe { walker.launch(Pass { launch, work, values: values.packed.address() }) }
    }

    unsafe fn set_values(&mut self, stream: CUstream, values: CUdeviceptr) -> Result<bool> {
        for own in &mut self.values {
            // SAFETY: our caller vouches for the context and the number of values.
            unsafe { own.replace(stream, values) }?;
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
    let mut blocks = Blocks::new(cuda, matrix, kernels)?;
    let values = cuda.upload(matrix.values())?;
    // SAFETY: the upload left the context current, and these are the matrix's own values.
    unsafe { blocks.set_values(cuda.raw_stream().cast(), values.address()) }?;
    cuda.synchronize()?;
    Ok(Box::new(blocks))
}

#[cfg(test)]
mod tests {
    use sparse_format::{Dtype, Format, f16};

    use super::*;

    #[test]
    fn the_narrow_and_grouped_kernels_share_their_values() {
        let a = Bsr::new((16, 16), 16, vec![0, 1], vec![0], vec![f16::ONE; 256]).unwrap();
        let is_wanted = |kernel: &Kernel| {
            kernel.supports(Format::Bsr(16), Dtype::F16) && Kind::of(*kernel) != Kind::GeneralBlocks
        };
        let kernels: Vec<_> = crate::kernels().filter(is_wanted).collect();
        let blocks = Blocks::new(&Cuda::new(0).unwrap(), &a, &kernels).unwrap();
        assert_eq!((blocks.kernels.len(), blocks.values.len()), (2, 1));
    }

    #[test]
    fn the_narrow_kernel_is_not_charged_for_the_zeros_that_complete_a_pair() {
        let narrow = crate::kernels().find(|kernel| kernel.name() == "bsr-narrow-4").unwrap();
        let [lone, pair] = [1_u32, 2].map(|count| {
            let values = vec![f16::ONE; 16 * count as usize];
            let a = Bsr::new((4, 8), 4, vec![0, count], (0..count).collect(), values).unwrap();
            Blocks::new(&Cuda::new(0).unwrap(), &a, &[narrow]).unwrap().bytes(narrow)
        });
        assert_eq!(pair - lone, 16 * size_of::<f16>() + size_of::<[u32; 2]>());
    }
}
