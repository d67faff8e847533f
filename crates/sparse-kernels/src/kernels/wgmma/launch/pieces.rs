//! A matrix in the layout of `wgmma/pieces.cuh`, and the host side of `wgmma/pack.cuh`.

use std::cmp::Reverse;

use bytemuck::{Pod, Zeroable};
use sparse_format::{Dtype, Shape};

use super::MODULE;
use crate::kernels::launch::*;
use crate::kernels::wgmma::geometry::STEP_BYTES;

const THREADS: u32 = 128;
const BAND_ROWS: usize = 64;
const PANEL_BANDS: usize = 4;

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub(super) struct BlockRow {
    first_row: u32,
    first_step: u32,
    steps: u32,
    unused: u32,
}

#[repr(C)]
struct Args {
    pieces: CUdeviceptr,
    source: CUdeviceptr,
    step_columns: CUdeviceptr,
    rows: u32,
    depth: u32,
    steps: u32,
    block_bands: u32,
}

/// One copy serves every form.
pub(super) struct Pieces {
    pub shape: Shape,
    pub memory: DeviceBuffer<u8>,
    count: usize,
    /// For 2:4.
    pub steps: usize,
    /// For blocks, as is the rest.
    pub block_rows: DeviceBuffer<BlockRow>,
    pub step_columns: DeviceBuffer<u32>,
    block_bands: usize,
    pack_values: EntryPoint,
}

impl Pieces {
    pub fn of_two_four<T: Element>(cuda: &Cuda, matrix: &DeviceTwoFour<T>) -> Result<Self> {
        let (shape, depth) = (matrix.shape(), STEP_BYTES / size_of::<T>());
        let steps = shape.cols().div_ceil(depth);
        let count = shape.rows().div_ceil(BAND_ROWS).next_multiple_of(PANEL_BANDS) * steps;
        // Half the values, and a bit of metadata for each column.
        let piece_bytes = BAND_ROWS * (STEP_BYTES / 2 + depth / 8);
        let pieces = Self {
            shape,
            memory: DeviceBuffer::allocate(cuda, count * piece_bytes)?,
            count,
            steps,
            block_rows: DeviceBuffer::allocate(cuda, 0)?,
            step_columns: DeviceBuffer::allocate(cuda, 0)?,
            block_bands: 0,
            pack_values: load_packer::<T>(cuda, "pack_values")?,
        };
        let (pack_metadata, stream) = (load_packer::<T>(cuda, "pack_metadata")?, cuda.raw_stream());
        // SAFETY: loading made the context current. A `DeviceTwoFour` holds the values and valid
        // masks of its shape, and waits for the GPU before it frees them.
        unsafe {
            pieces.pack(&pack_metadata, stream, matrix.masks.address())?;
            pieces.replace(stream, matrix.values.address())?;
        }
        Ok(pieces)
    }

    /// For 16-bit blocks of a whole number of bands, which then have as many steps.
    pub fn of_blocks<T: Element>(cuda: &Cuda, matrix: &Bsr<T>) -> Result<Self> {
        let (pattern, side) = (matrix.pattern(), matrix.block_size());
        let bands = side / BAND_ROWS;
        let block_row = |row| BlockRow {
            first_row: (row * side) as u32,
            first_step: (pattern.row_range(row).start * bands) as u32,
            steps: (pattern.row_range(row).len() * bands) as u32,
            unused: 0,
        };
        let mut block_rows: Vec<_> = (0..pattern.shape().rows()).map(block_row).collect();
        block_rows.sort_by_key(|row| Reverse(row.steps));
        let steps_of = |&block: &u32| (block * side as u32..).step_by(BAND_ROWS).take(bands);
        // The producer reads one step ahead.
        let step_columns: Vec<_> = pattern.columns().iter().flat_map(steps_of).chain([0]).collect();
        let pieces = Self {
            shape: matrix.shape(),
            memory: DeviceBuffer::allocate(cuda, size_of_val(matrix.values()))?,
            count: pattern.nnz() * bands * bands,
            steps: 0,
            block_rows: cuda.upload_plain(&block_rows)?,
            step_columns: cuda.upload_plain(&step_columns)?,
            block_bands: bands,
            pack_values: load_packer::<T>(cuda, "pack_blocks")?,
        };
        let values = cuda.upload(matrix.values())?;
        // SAFETY: the upload left the context current, and waits for the GPU before it is freed.
        unsafe { pieces.replace(cuda.raw_stream(), values.address()) }?;
        Ok(pieces)
    }

    pub fn bytes(&self) -> usize {
        self.memory.bytes() + self.block_rows.bytes() + self.step_columns.bytes()
    }

    unsafe fn pack(
        &self,
        kernel: &EntryPoint,
        stream: CUstream,
        source: CUdeviceptr,
    ) -> Result<()> {
        if self.count == 0 {
            return Ok(());
        }
        let args = Args {
            pieces: self.memory.address(),
            source,
            step_columns: self.step_columns.address(),
            rows: self.shape.rows() as u32,
            depth: self.shape.cols() as u32,
            steps: self.steps as u32,
            block_bands: self.block_bands as u32,
        };
        // SAFETY: `memory` was sized for `count` pieces, and the caller vouches for `source`.
        unsafe { kernel.launch(stream, [self.count as u32, 1], args) }
    }
}

impl Values for Pieces {
    unsafe fn replace(&self, stream: CUstream, values: CUdeviceptr) -> Result<()> {
        // SAFETY: the caller vouches for `values`.
        unsafe { self.pack(&self.pack_values, stream, values) }
    }
}

/// One kernel serves all types of a size.
fn load_packer<T>(cuda: &Cuda, name: &str) -> Result<EntryPoint> {
    let dtype = if size_of::<T>() == 1 { Dtype::I8 } else { Dtype::F16 };
    EntryPoint::load(cuda, &MODULE, name, dtype, THREADS)
}
