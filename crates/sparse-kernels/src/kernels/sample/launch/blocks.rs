//! The sampled product at blocks: the host side of `sample/tensor.cuh` and `sample/general.cuh`.

use sparse_format::{CsrPattern, Sample};
use tile_layout::{DenseRef, MatrixLayout};

use crate::kernels::blocks::pack::work::Item;
use crate::kernels::launch::*;
use crate::kernels::sample::MODULE;

/// The blocks that run on tensor cores, in a 16-bit type.
const TENSOR_BLOCKS: [usize; 5] = [4, 8, 16, 32, 64];
const THREADS: u32 = 128;
/// The rows of R that an item of the tensor-core kernel gathers.
const GATHERED: usize = 128;
const VECTOR: usize = 8;
const SIDE: usize = 4;
/// Fewer would spend more on joining the lanes' sums than on making them.
const COLUMNS_PER_LANE: usize = 8;
/// Lanes that read column-major factors share no sector, so few take each tile.
const MAX_LANES_ACROSS_COLUMNS: usize = 4;

#[repr(C)]
struct Factor {
    first: CUdeviceptr,
    row_stride: u64,
    col_stride: u64,
    rows: u32,
    access: Access,
}

#[repr(C)]
struct SampleArgs<T: Element> {
    left: Factor,
    right: Factor,
    values: CUdeviceptr,
    block_columns: CUdeviceptr,
    width: u64,
    alpha: T::Accumulator,
    beta: T::Accumulator,
}

#[repr(C)]
struct TensorArgs<T: Element> {
    sample: SampleArgs<T>,
    items: CUdeviceptr,
}

#[repr(C)]
struct GeneralArgs<T: Element> {
    sample: SampleArgs<T>,
    block_rows: CUdeviceptr,
    blocks: u32,
    block_size: u32,
    tiles_across: u32,
    lanes_log2: u32,
}

enum Method {
    Tensor { items: DeviceBuffer<Item> },
    General { block_rows: DeviceBuffer<u32> },
}

pub struct Blocks {
    block: usize,
    block_columns: DeviceBuffer<u32>,
    kernel: EntryPoint,
    method: Method,
}

impl Blocks {
    pub fn new<T: Element>(cuda: &Cuda, block: usize, pattern: &CsrPattern) -> Result<Self> {
        let rows = (0..pattern.shape().rows()).map(|row| (row, pattern.row_range(row)));
        let (name, method) = if size_of::<T>() == 2 && TENSOR_BLOCKS.contains(&block) {
            let most = GATHERED / block;
            let items = rows.flat_map(|(row, blocks)| {
                let item = move |first| Item::whole(row, first..blocks.end.min(first + most));
                (blocks.start..blocks.end).step_by(most).map(item)
            });
            let items = cuda.upload_plain(&items.collect::<Vec<_>>())?;
            (format!("tensor_{block}"), Method::Tensor { items })
        } else {
            let block_rows = rows.flat_map(|(row, blocks)| blocks.map(move |_| row as u32));
            let block_rows = cuda.upload_plain(&block_rows.collect::<Vec<_>>())?;
            ("general".into(), Method::General { block_rows })
        };
        Ok(Self {
            block,
            block_columns: cuda.upload_plain(pattern.columns())?,
            kernel: EntryPoint::load(cuda, &MODULE, &name, T::DTYPE, THREADS)?,
            method,
        })
    }

    /// # Safety
    /// As for `Entries::launch`.
    pub unsafe fn launch<T: Element>(
        &self,
        stream: CUstream,
        mut sample: Sample<'_, T, Device>,
    ) -> Result<()> {
        let (left, right, blocks) = (sample.left(), sample.right(), self.block_columns.len());
        let width = sample.width();
        let sample = SampleArgs::<T> {
            left: self.factor(left),
            right: self.factor(right),
            values: sample.values_mut().as_mut_ptr() as CUdeviceptr,
            block_columns: self.block_columns.address(),
            width: width as u64,
            alpha: sample.alpha(),
            beta: sample.beta(),
        };
        match &self.method {
            Method::Tensor { items } => {
                let args = TensorArgs { sample, items: items.address() };
                // SAFETY: the items cut a validated pattern, `factor` checked the vectors, and the
                // caller vouches for the rest.
                unsafe { self.kernel.launch(stream, [items.len() as u32, 1], args) }
            }
            Method::General { block_rows } => {
                let by_rows = [left, right].map(nearest_layout).contains(&MatrixLayout::RowMajor);
                let most = if by_rows { WARP_SIZE } else { MAX_LANES_ACROSS_COLUMNS };
                let lanes = width.div_ceil(COLUMNS_PER_LANE).min(most).next_power_of_two();
                let across = self.block.div_ceil(SIDE);
                let args = GeneralArgs {
                    sample,
                    block_rows: block_rows.address(),
                    blocks: blocks as u32,
                    block_size: self.block as u32,
                    tiles_across: across as u32,
                    lanes_log2: lanes.ilog2(),
                };
                let grid = (blocks * across * across * lanes).div_ceil(THREADS as usize);
                // SAFETY: as above, with a row for each block of the pattern.
                unsafe { self.kernel.launch(stream, [grid as u32, 1], args) }
            }
        }
    }

    fn factor<T>(&self, view: DenseRef<'_, T, Device>) -> Factor {
        let layout = nearest_layout(view);
        let run = match self.method {
            Method::Tensor { .. } if layout == MatrixLayout::RowMajor => VECTOR,
            Method::Tensor { .. } => VECTOR.min(self.block),
            Method::General { .. } => SIDE.min(vector::<T>()),
        };
        let [row_stride, col_stride] = byte_strides(view.layout(), size_of::<T>());
        let (first, rows) = (view.as_ptr() as CUdeviceptr, view.layout().rows() as u32);
        Factor { first, row_stride, col_stride, rows, access: Access::new(view, layout, run) }
    }
}
