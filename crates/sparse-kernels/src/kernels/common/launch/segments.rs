//! Tiles for segmented sums on the device, as `common/segments.cuh` takes them.

use super::*;
use crate::kernels::common::pack::segments::{LANES, PackedTiles};

pub const WARPS: u32 = 4;
pub const THREADS: u32 = WARPS * LANES as u32;

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Tiles {
    columns: CUdeviceptr,
    values: CUdeviceptr,
    descriptors: CUdeviceptr,
    pub count: u32,
}

impl Tiles {
    pub fn upload<T: Element>(arrays: &mut Uploads, tiles: &PackedTiles<T>) -> Result<Self> {
        Ok(Self {
            columns: arrays.add(&tiles.columns)?,
            values: arrays.add_values(&tiles.values)?,
            descriptors: arrays.add(&tiles.descriptors)?,
            count: (tiles.descriptors.len() / LANES) as u32,
        })
    }
}
