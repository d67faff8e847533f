//! ELL and HYB: the host side of `ell/ell.cuh` and `ell/hyb_overflow.cuh`.

use sparse_format::{Ell, Hyb};

use super::pack::PackedEll;
use crate::kernels::common::pack::segments::{LANES, PackedTiles};
use crate::kernels::launch::segments::{self, Tiles};
use crate::kernels::launch::*;

static MODULE: Module = module!("ell");

pub(super) static ELL: Packer = packer!(
    f64, f32, f16, bf16 + widened => |cuda, Csr(matrix), _| ell(cuda, matrix).map(Batched::into_layout)
);
pub(super) static HYB: Packer = packer!(
    f64, f32, f16, bf16 + widened => |cuda, Csr(matrix), _| hyb(cuda, matrix).map(Batched::into_layout)
);

const THREADS: u32 = 128;

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    indices: CUdeviceptr,
    values: CUdeviceptr,
    segment_offsets: CUdeviceptr,
    segments: CUdeviceptr,
    segments_per_column: u32,
    rows: u32,
    pitch: u32,
    slots: u32,
    slice_sectors: u32,
    encoding: u32,
    width: u32,
}

#[repr(C)]
struct OverflowArgs<T: Element> {
    operands: Operands<T>,
    tiles: Tiles,
    first_segments: CUdeviceptr,
    sums: CUdeviceptr,
    sums_per_column: u32,
    width: u32,
}

fn ell<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Batched<T>> {
    sum_rows(cuda, &Ell::from_csr(csr, LANES)?, Batched::new(cuda), 0)
}

fn hyb<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Batched<T>> {
    let (hyb, mut own) = (Hyb::from_csr(csr, None, LANES)?, Batched::new(cuda));
    if hyb.overflow().nnz() == 0 {
        return sum_rows(cuda, hyb.ell(), own, 0);
    }
    let packed = PackedTiles::new(&hyb.overflow().clone().to_csr()?)?;
    let kernel = Forms::load::<T>(cuda, &MODULE, "overflow", segments::THREADS)?;
    let tiles = Tiles::upload(&mut own.arrays, &packed)?;
    let first_segments = own.arrays.add(&packed.first_segments)?;
    let segment_offsets = own.arrays.add(&packed.segment_offsets(csr.shape().rows()))?;
    let sums_per_column = packed.segment_rows.len() as u32;
    own.sums_per_column = sums_per_column;
    let args = move |Batch { operands, width, scratch: sums }| OverflowArgs {
        operands,
        tiles,
        first_segments,
        sums,
        sums_per_column,
        width,
    };
    // SAFETY: the tiles hold a validated matrix, and the scratch has a sum for each segment.
    let own = unsafe { own.then(kernel, tiles.count.div_ceil(segments::WARPS), args) };
    sum_rows(cuda, hyb.ell(), own, segment_offsets)
}

/// Adds the launch that writes Y. `segment_offsets` is null, unless `own` sums an overflow first.
fn sum_rows<T: Element>(
    cuda: &Cuda,
    ell: &Ell<T>,
    mut own: Batched<T>,
    segment_offsets: CUdeviceptr,
) -> Result<Batched<T>> {
    let kernel = Forms::load::<T>(cuda, &MODULE, "thread", THREADS)?;
    let PackedEll { indices, values, encoding, slice_sectors } = PackedEll::new(ell);
    let (indices, values) = (own.arrays.add(&indices)?, own.arrays.add_values(&values)?);
    let (rows, slots) = (ell.shape().rows() as u32, ell.width() as u32);
    let segments_per_column = own.sums_per_column;
    let args = move |Batch { operands, width, scratch: segments }| Args {
        operands,
        indices,
        values,
        segment_offsets,
        segments,
        segments_per_column,
        rows,
        pitch: rows.next_multiple_of(LANES as u32),
        slots,
        slice_sectors,
        encoding: encoding as u32,
        width,
    };
    // SAFETY: `PackedEll::new` laid out a validated matrix, and the launch that `hyb` adds writes
    // every segment's sum first.
    Ok(unsafe { own.then(kernel, rows.div_ceil(THREADS), args) })
}
