//! Tiles for segmented sums on the device, as `spmv/segments.cuh` takes them.

use cust::sys::CUdeviceptr;
use sparse_format::Element;

use crate::cuda::{Cuda, DeviceBuffer, Result};
use crate::packing::segments::{Descriptor, LANES, PackedTiles};

pub(super) const WARPS: u32 = 4;
pub(super) const THREADS: u32 = WARPS * LANES as u32;

#[repr(C)]
pub(super) struct Tiles {
    columns: CUdeviceptr,
    values: CUdeviceptr,
    descriptors: CUdeviceptr,
    count: u32,
}

#[derive(Debug)]
pub(super) struct TileBuffers<T> {
    columns: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
    descriptors: DeviceBuffer<Descriptor>,
}

impl<T: Element> TileBuffers<T> {
    pub fn upload(cuda: &Cuda, tiles: &PackedTiles<T>) -> Result<Self> {
        Ok(Self {
            columns: cuda.upload_plain(&tiles.columns)?,
            values: cuda.upload(&tiles.values)?,
            descriptors: cuda.upload_plain(&tiles.descriptors)?,
        })
    }

    pub fn count(&self) -> u32 {
        (self.descriptors.len() / LANES) as u32
    }

    pub fn bytes(&self) -> usize {
        self.columns.bytes() + self.values.bytes() + self.descriptors.bytes()
    }

    pub fn addresses(&self) -> Tiles {
        Tiles {
            columns: self.columns.address(),
            values: self.values.address(),
            descriptors: self.descriptors.address(),
            count: self.count(),
        }
    }
}
