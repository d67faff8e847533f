//! The host side of `spmv/csr5.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Csr, Element};

use super::segments::{THREADS, TileBuffers, Tiles, WARPS};
use super::split_rows::SumCarries;
use super::{Batch, FORMATS, Operands, Resident};
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::segments::{ENTRIES, PackedTiles, Pointer, Pointers};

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
}

#[derive(Debug)]
pub(crate) struct Csr5<T> {
    entry_point: EntryPoint,
    tiles: TileBuffers<T>,
    pointers: DeviceBuffer<Pointer>,
    empty_offsets: DeviceBuffer<u32>,
    empty_rows: DeviceBuffer<u32>,
    finish: SumCarries,
}

impl<T: Element> Csr5<T> {
    pub fn new(cuda: &Cuda, csr: &Csr<T>) -> Result<Self> {
        let entry_point = EntryPoint::load(cuda, &FORMATS, "csr5", T::DTYPE, THREADS)?;
        let tiles = PackedTiles::new(csr)?;
        let pointers = Pointers::new(csr.pattern(), &tiles);
        Ok(Self {
            entry_point,
            tiles: TileBuffers::upload(cuda, &tiles)?,
            pointers: cuda.upload_plain(&pointers.tiles)?,
            empty_offsets: cuda.upload_plain(&pointers.empty_offsets)?,
            empty_rows: cuda.upload_plain(&pointers.empty_rows)?,
            finish: SumCarries::new::<T>(cuda, pointers.split)?,
        })
    }
}

impl<T: Element> Resident<T> for Csr5<T> {
    fn bytes(&self) -> usize {
        let for_empty_rows = self.empty_offsets.bytes() + self.empty_rows.bytes();
        self.tiles.bytes() + self.pointers.bytes() + for_empty_rows + self.finish.split.bytes()
    }

    fn sums_per_column(&self) -> u32 {
        self.finish.split.carries
    }

    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()> {
        let args = Args {
            operands: batch.operands,
            tiles: self.tiles.addresses(),
            pointers: self.pointers.address(),
            empty_offsets: self.empty_offsets.address(),
            empty_rows: self.empty_rows.address(),
            carries: batch.scratch,
            carries_per_column: self.finish.split.carries,
            empty_count: self.empty_rows.len() as u32,
        };
        let warps = self.tiles.count() + self.empty_rows.len().div_ceil(ENTRIES) as u32;
        // SAFETY: the tiles and their pointers describe a validated matrix, the tiles write every
        // carry, and the caller vouches for the batch.
        unsafe {
            self.entry_point.launch(batch.stream, [warps.div_ceil(WARPS), batch.columns], args)?;
            self.finish.launch(batch)
        }
    }
}
