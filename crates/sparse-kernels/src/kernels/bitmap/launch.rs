//! A bitmap on the device, and the host side of `bitmap/pack.cuh`.

use std::sync::Arc;

use sparse_format::Dtype;

use super::{ROWS, STREAM, pack};
use crate::kernels::launch::*;
use crate::kernels::two_four::launch::{RawPacked, Streamed};

static MODULE: Module = module!("bitmap");

pub(super) static PACKER: Packer =
    packer!(f16, bf16 => |cuda, Csr(matrix), own| prepare(cuda, matrix, own.kernels));

const PACK_THREADS: u32 = 128;

#[repr(C)]
struct Args {
    a: RawPacked,
    offsets: CUdeviceptr,
    source: CUdeviceptr,
}

struct Packed<T> {
    raw: RawPacked,
    values: DeviceBuffer<T>,
    metadata: DeviceBuffer<u32>,
    /// The CSR's, by which new values are found.
    offsets: DeviceBuffer<u32>,
    pack_values: EntryPoint,
}

fn prepare<T: Element>(cuda: &Cuda, csr: &Csr<T>, kernels: &[Kernel]) -> Result<Box<Layout<T>>> {
    let (words, room) = pack::metadata(csr.pattern())?;
    let (values, metadata) = (cuda.zeros::<T>(room)?, cuda.upload_plain(&words)?);
    let (rows, depth) = (csr.shape().rows() as u32, csr.shape().cols() as u32);
    let packed = Arc::new(Packed {
        raw: RawPacked { values: values.address(), metadata: metadata.address(), rows, depth },
        values,
        metadata,
        offsets: cuda.upload_plain(csr.pattern().offsets())?,
        pack_values: EntryPoint::load(cuda, &MODULE, "pack", Dtype::F16, PACK_THREADS)?,
    });
    let source = cuda.upload(csr.values())?;
    // SAFETY: the upload left the context current, and waits for the GPU before it is freed.
    unsafe { packed.replace(cuda.raw_stream(), source.address()) }?;
    Layout::new(kernels, Refill::InOrder(vec![packed.clone()]), |_| {
        let matrix =
            (packed.raw, packed.values.bytes() + packed.metadata.bytes(), packed.clone() as _);
        Ok(Box::new(Streamed::new::<T, T>(cuda, &MODULE, STREAM, matrix)?))
    })
}

impl<T: Element> Values for Packed<T> {
    unsafe fn replace(&self, stream: CUstream, source: CUdeviceptr) -> Result<()> {
        if self.values.is_empty() {
            return Ok(());
        }
        let args = Args { a: self.raw, offsets: self.offsets.address(), source };
        // SAFETY: the metadata and the offsets are of one validated pattern, for whose entries the
        // caller vouches that `source` has values.
        unsafe { self.pack_values.launch(stream, [self.raw.rows.div_ceil(ROWS as u32), 1], args) }
    }
}
