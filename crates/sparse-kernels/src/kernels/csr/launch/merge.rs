//! The host side of `csr/merge.cuh`.

use std::sync::Arc;

use sparse_format::CsrPattern;

use super::MODULE;
use super::buffers::{Arrays, CsrBuffers};
use crate::kernels::csr::geometry::MERGE_THREADS;
use crate::kernels::csr::pack::merge::{Limits, Partition};
use crate::kernels::launch::*;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    matrix: Arrays,
    tiles: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
}

pub(super) fn prepare<T: Element>(
    cuda: &Cuda,
    pattern: &CsrPattern,
    matrix: Arc<CsrBuffers<T>>,
) -> Result<Batched<T>> {
    let kernel = EntryPoint::load(cuda, &MODULE, "merge", T::DTYPE, MERGE_THREADS)?;
    let Partition { tiles, split } = Partition::new(pattern.offsets(), Limits::CSR_MERGE);
    let (blocks, carries_per_column) = (tiles.len() as u32 - 1, split.carries());
    let mut own = Batched::new(cuda);
    own.shared_bytes = matrix.bytes();
    let tiles = own.arrays.add(&tiles)?;
    let args = move |Batch { operands, scratch: carries, .. }| Args {
        operands,
        matrix: matrix.addresses(),
        tiles,
        carries,
        carries_per_column,
    };
    // SAFETY: `Csr::new` validated the matrix, `Partition::new` kept each tile within the kernel's
    // limits, and the tiles write every carry.
    unsafe { own.then(kernel, blocks, args).then_sum_carries(cuda, split) }
}
