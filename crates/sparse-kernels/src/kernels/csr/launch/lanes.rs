//! The host side of `csr/lanes.cuh`.

use std::sync::Arc;

use super::MODULE;
use super::buffers::{Arrays, CsrBuffers};
use crate::kernels::launch::*;

const THREADS: u32 = 128;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    matrix: Arrays,
    rows: u32,
}

pub(super) fn prepare<T: Element>(
    cuda: &Cuda,
    rows: u32,
    matrix: Arc<CsrBuffers<T>>,
    lanes: u32,
) -> Result<Batched<T>> {
    let kernel = EntryPoint::load(cuda, &MODULE, &format!("lanes_{lanes}"), T::DTYPE, THREADS)?;
    let mut own = Batched::new(cuda);
    own.shared_bytes = matrix.bytes();
    let args = move |Batch { operands, .. }| Args { operands, matrix: matrix.addresses(), rows };
    // SAFETY: `Csr::new` validated the matrix.
    Ok(unsafe { own.then(kernel, rows.div_ceil(THREADS / lanes), args) })
}
