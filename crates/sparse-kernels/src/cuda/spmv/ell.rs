//! ELL and HYB: the host side of `spmv/ell.cuh` and `spmv/hyb_overflow.cuh`.

use cust::sys::CUdeviceptr;
use sparse_format::{Csr, Element, Hyb};

use super::segments::{self, TileBuffers, Tiles};
use super::{Batch, FORMATS, Operands, Resident};
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::ell::PackedEll;
use crate::packing::segments::{LANES, PackedTiles};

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
}

#[repr(C)]
struct OverflowArgs<T: Element> {
    operands: Operands<T>,
    tiles: Tiles,
    first_segments: CUdeviceptr,
    sums: CUdeviceptr,
    sums_per_column: u32,
}

#[derive(Debug)]
struct Overflow<T> {
    entry_point: EntryPoint,
    tiles: TileBuffers<T>,
    first_segments: DeviceBuffer<u32>,
    segment_offsets: DeviceBuffer<u32>,
    segments: u32,
}

#[derive(Debug)]
pub(crate) struct Ell<T> {
    entry_point: EntryPoint,
    indices: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
    rows: u32,
    slots: u32,
    slice_sectors: u32,
    encoding: u32,
    overflow: Option<Overflow<T>>,
}

impl<T: Element> Ell<T> {
    pub fn new(cuda: &Cuda, csr: &Csr<T>) -> Result<Self> {
        Self::upload(cuda, &sparse_format::Ell::from_csr(csr, LANES)?, None)
    }

    pub fn with_overflow(cuda: &Cuda, csr: &Csr<T>) -> Result<Self> {
        let hyb = Hyb::from_csr(csr, None, LANES)?;
        if hyb.overflow().nnz() == 0 {
            return Self::upload(cuda, hyb.ell(), None);
        }
        let tiles = PackedTiles::new(&hyb.overflow().clone().to_csr()?)?;
        let threads = segments::THREADS;
        let overflow = Overflow {
            entry_point: EntryPoint::load(cuda, &FORMATS, "hyb_overflow", T::DTYPE, threads)?,
            tiles: TileBuffers::upload(cuda, &tiles)?,
            first_segments: cuda.upload_plain(&tiles.first_segments)?,
            segment_offsets: cuda.upload_plain(&tiles.segment_offsets(csr.shape().rows()))?,
            segments: tiles.segment_rows.len() as u32,
        };
        Self::upload(cuda, hyb.ell(), Some(overflow))
    }

    fn upload(
        cuda: &Cuda,
        ell: &sparse_format::Ell<T>,
        overflow: Option<Overflow<T>>,
    ) -> Result<Self> {
        let packed = PackedEll::new(ell);
        Ok(Self {
            entry_point: EntryPoint::load(cuda, &FORMATS, "ell", T::DTYPE, THREADS)?,
            indices: cuda.upload_plain(&packed.indices)?,
            values: cuda.upload(&packed.values)?,
            rows: ell.shape().rows() as u32,
            slots: ell.width() as u32,
            slice_sectors: packed.slice_sectors,
            encoding: packed.encoding as u32,
            overflow,
        })
    }
}

impl<T: Element> Resident<T> for Ell<T> {
    fn bytes(&self) -> usize {
        let overflow = self.overflow.as_ref().map_or(0, |overflow| {
            let lists = overflow.first_segments.bytes() + overflow.segment_offsets.bytes();
            overflow.tiles.bytes() + lists
        });
        self.indices.bytes() + self.values.bytes() + overflow
    }

    fn sums_per_column(&self) -> u32 {
        self.overflow.as_ref().map_or(0, |overflow| overflow.segments)
    }

    unsafe fn launch(&self, batch: &Batch<T>) -> Result<()> {
        let &Batch { stream, operands, columns, scratch } = batch;
        if let Some(overflow) = &self.overflow {
            let args = OverflowArgs {
                operands,
                tiles: overflow.tiles.addresses(),
                first_segments: overflow.first_segments.address(),
                sums: scratch,
                sums_per_column: overflow.segments,
            };
            let grid = [overflow.tiles.count().div_ceil(segments::WARPS), columns];
            // SAFETY: the tiles hold a validated matrix, and the caller vouches for the batch.
            unsafe { overflow.entry_point.launch(stream, grid, args) }?;
        }
        let args = Args {
            operands,
            indices: self.indices.address(),
            values: self.values.address(),
            segment_offsets: self.overflow.as_ref().map_or(0, |o| o.segment_offsets.address()),
            segments: scratch,
            segments_per_column: self.sums_per_column(),
            rows: self.rows,
            pitch: self.rows.next_multiple_of(LANES as u32),
            slots: self.slots,
            slice_sectors: self.slice_sectors,
            encoding: self.encoding,
        };
        // SAFETY: as above, and the launch above writes every segment's sum first.
        unsafe { self.entry_point.launch(stream, [self.rows.div_ceil(THREADS), columns], args) }
    }
}
