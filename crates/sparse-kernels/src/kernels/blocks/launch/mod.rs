//! Uploads and launches, one module per kernel file.

mod general;
mod grouped;
mod job;
mod narrow;
mod spmv;
mod values;

use std::sync::Arc;

use sparse_format::BlockStream;

use self::job::{Pass, Work};
use self::values::PackedValues;
use super::geometry::Tiling;
use super::pack::stages::Stages;
use super::{KERNELS, Method};
use crate::kernels::launch::*;

static MODULE: Module = module!("blocks");
static MIXED_MODULE: Module = module!("blocks_mixed");

pub(super) static PACKER: Packer = packer!(
    f64, f32, f16, bf16 + mixed => |cuda, Bsr(matrix), own| prepare(cuda, matrix, own.kernels, method_of).map(|(layout, _)| layout)
);

fn method_of(kernel: Kernel) -> Method {
    variant_in(KERNELS, kernel)
}

/// Launches a kernel on a pass.
type Start<T> = dyn Fn(Pass<'_, T>) -> Result<()> + Send + Sync;

/// A kernel, with its pattern, its work lists and the values that it reads, for an X of `T`.
struct Blocks<W, T: Element> {
    start: Box<Start<T>>,
    pattern: Uploads,
    work: Work,
    values: Arc<PackedValues<W>>,
    /// How many of the packed values are there only for another kernel.
    unread_values: usize,
}

impl<W: Element, T: Element> Prepared<T> for Blocks<W, T> {
    fn bytes(&self) -> usize {
        let read = self.values.packed.len() - self.unread_values;
        self.pattern.bytes() + self.work.bytes() + read * size_of::<W>()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.work.partial_sums(width) * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        (self.start)(Pass { launch, work: &self.work, values: self.values.packed.address() })
    }
}

/// Lays `matrix` out for `kernels`, the `method` of each of which takes its block size and type. Also
/// gives the arrays of its values.
pub(in crate::kernels) fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    matrix: &Bsr<W>,
    kernels: &[Kernel],
    method: fn(Kernel) -> Method,
) -> Result<(Box<Layout<T>>, Vec<SlotArray>)> {
    // The narrow and grouped kernels share one copy of the values.
    let (mut in_pieces, mut all_values) = (None, Vec::<Arc<PackedValues<W>>>::new());
    if kernels.iter().any(|&kernel| matches!(method(kernel), Method::Grouped | Method::Narrow)) {
        let tiling = Tiling::new(size_of::<W>(), matrix.block_size());
        let stages =
            Stages::new(&BlockStream::new(matrix.pattern())?, matrix.shape().cols(), tiling);
        let values =
            Arc::new(PackedValues::in_pieces(cuda, tiling.piece_layout(), &stages.sources)?);
        in_pieces = Some((tiling, stages, values));
    }
    let mut layout = Layout::new(kernels, Refill::InOrder(vec![]), |kernel| {
        let blocks: Blocks<W, T> = match (method(kernel), &in_pieces) {
            (Method::Narrow, Some(shared)) => narrow::prepare(cuda, matrix, shared)?,
            (Method::Grouped, Some(shared)) => grouped::prepare(cuda, matrix, shared)?,
            (Method::Spmv, _) => spmv::prepare(cuda, matrix)?,
            _ => general::prepare(cuda, matrix)?,
        };
        if !all_values.iter().any(|known| Arc::ptr_eq(known, &blocks.values)) {
            all_values.push(blocks.values.clone());
        }
        Ok(Box::new(blocks))
    })?;
    let values = cuda.upload(matrix.values())?;
    for own in &all_values {
        // SAFETY: the upload left the context current, and these are the matrix's own values.
        unsafe { own.replace(cuda.raw_stream(), values.address()) }?;
    }
    let slots = all_values.iter().map(|own| SlotArray::of(&own.packed)).collect();
    layout.refill = Refill::InOrder(all_values.into_iter().map(|own| own as _).collect());
    cuda.synchronize().map(|()| (layout, slots))
}

#[cfg(test)]
mod tests {
    use sparse_format::{Dtype, Format, f16};

    use super::*;

    #[test]
    fn the_narrow_and_grouped_kernels_share_their_values() {
        let a = Bsr::new((16, 16), 16, vec![0, 1], vec![0], vec![f16::ONE; 256]).unwrap();
        let is_wanted = |kernel: &Kernel| {
            kernel.supports(Format::Bsr(16), Dtype::F16) && method_of(*kernel) != Method::General
        };
        let kernels: Vec<_> = crate::kernels().filter(is_wanted).collect();
        let (_, arrays) =
            prepare::<_, f16>(&Cuda::new(0).unwrap(), &a, &kernels, method_of).unwrap();
        assert_eq!((kernels.len(), arrays.len()), (2, 1));
    }

    #[test]
    fn the_narrow_kernel_is_not_charged_for_the_zeros_that_complete_a_pair() {
        let narrow = crate::kernels().find(|kernel| kernel.name() == "bsr-narrow-4").unwrap();
        let [lone, pair] = [1_u32, 2].map(|count| {
            let values = vec![f16::ONE; 16 * count as usize];
            let a = Bsr::new((4, 8), 4, vec![0, count], (0..count).collect(), values).unwrap();
            prepare::<_, f16>(&Cuda::new(0).unwrap(), &a, &[narrow], method_of)
                .unwrap()
                .0
                .get(narrow)
                .bytes()
        });
        assert_eq!(pair - lone, 16 * size_of::<f16>() + size_of::<[u32; 2]>());
    }
}
