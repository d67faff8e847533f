//! The host side of `csr5/csr5.cuh`.

use super::pack::Pointers;
use crate::kernels::common::pack::segments::{ENTRIES, PackedTiles};
use crate::kernels::launch::segments::{THREADS, Tiles, WARPS};
use crate::kernels::launch::*;

static MODULE: Module = module!("csr5");

pub(super) static PACKER: Packer = packer!(
    f64, f32, f16, bf16 + widened => |cuda, Csr(matrix), _| prepare(cuda, matrix).map(Batched::into_layout)
);

#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    tiles: Tiles,
    pointers: CUdeviceptr,
    empty_offsets: CUdeviceptr,
    empty_rows: CUdeviceptr,
    carries: CUdeviceptr,
    carries_per_column: u32,
    empty_count: u32,
    width: u32,
}

fn prepare<T: Element>(cuda: &Cuda, csr: &Csr<T>) -> Result<Batched<T>> {
    let kernel = Forms::load::<T>(cuda, &MODULE, "tiles", THREADS)?;
    let (packed, mut own) = (PackedTiles::new(csr)?, Batched::new(cuda));
    let lists = Pointers::new(csr.pattern(), &packed);
    let tiles = Tiles::upload(&mut own.arrays, &packed)?;
    let pointers = own.arrays.add(&lists.tiles)?;
    let empty_offsets = own.arrays.add(&lists.empty_offsets)?;
    let empty_rows = own.arrays.add(&lists.empty_rows)?;
    let (carries_per_column, empty_count) = (lists.split.carries(), lists.empty_rows.len() as u32);
    let args = move |Batch { operands, width, scratch: carries }| Args {
        operands,
        tiles,
        pointers,
        empty_offsets,
        empty_rows,
        carries,
        carries_per_column,
        empty_count,
        width,
    };
    let warps = tiles.count + empty_count.div_ceil(ENTRIES as u32);
    // SAFETY: the tiles and their pointers describe a validated matrix, and write every carry.
    unsafe { own.then(kernel, warps.div_ceil(WARPS), args).then_sum_carries(cuda, lists.split) }
}
