//! Uploads and launches, one module for each kernel.

mod aggregate;
mod buffers;
mod feed;
mod lanes;
mod merge;
mod staged;
mod wide;

use std::sync::Arc;

use sparse_format::Dtype;

pub use self::aggregate::Aggregator;
use self::buffers::CsrBuffers;
use self::staged::Staged;
use self::wide::Wide;
use super::{KERNELS, Method};
use crate::kernels::launch::*;

static MODULE: Module = module!("csr");

pub(super) static SHARED: Packer = packer!(
    f64, f32, f16, bf16 + widened => |cuda, Csr(matrix), own| prepare(cuda, matrix, own.kernels)
);
pub(super) static STAGED: Packer = packer!(
    f64, f32, f16, bf16 + widened => |cuda, Csr(matrix), own| Staged::pack(cuda, matrix, own.changing_values)
);
pub(crate) static MASK: Packer = packer!(
    f64, f32, f16, bf16, e4m3 + widened => |cuda, Csr(matrix), _| prepare_mask(cuda, matrix)
);

/// The kernels read one copy of plain CSR.
fn prepare<T: Element>(cuda: &Cuda, csr: &Csr<T>, kernels: &[Kernel]) -> Result<Box<Layout<T>>> {
    let (pattern, buffers) = (csr.pattern(), Arc::new(CsrBuffers::upload(cuda, csr)?));
    Layout::new(kernels, Refill::Fixed(buffers.slots()), |kernel| {
        let (rows, matrix) = (pattern.shape().rows() as u32, Arc::clone(&buffers));
        Ok(match variant_in(KERNELS, kernel) {
            Method::Lanes(lanes) => Box::new(lanes::prepare(cuda, rows, matrix, lanes)?),
            Method::Merge => Box::new(merge::prepare(cuda, pattern, matrix)?),
            Method::Wide => Box::new(Wide::new(cuda, pattern, matrix)?),
            Method::Staged => unreachable!("it has a packer of its own"),
        })
    })
}

/// The exact product behind a mask: `csr-wide` on a small grid, for the types that it takes.
fn prepare_mask<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Box<Layout<T>>> {
    if T::DTYPE == Dtype::E4m3 {
        return MaskedProduct::pack(cuda, csr);
    }
    let matrix = Arc::new(CsrBuffers::upload(cuda, csr)?);
    Ok(Layout::single(matrix.slots(), Wide::behind_a_gate(cuda, csr.pattern(), matrix)?))
}
