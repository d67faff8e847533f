//! The sampled product: the host side of `blocks_sample.cu`.

use std::marker::PhantomData;

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::internal::check_value_order;
use sparse_format::{CsrPattern, Element, Format, Matrix, Sample, Shape};
use tile_layout::{DenseRef, MatrixLayout};

use super::WARP_SIZE;
use super::access::{Access, nearest_layout};
use super::entries::Entries;
use crate::blocks::layout::work::Item;
use crate::catalogue::Kind;
use crate::cuda::launch::{EntryPoint, Family, family};
use crate::cuda::{Cuda, CudaError, Device, DeviceBuffer, Scratch};
use crate::unstructured::rows::vector;

static FAMILY: Family = family!("blocks_sample");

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

#[derive(Debug)]
enum Method {
    Tensor { items: DeviceBuffer<Item> },
    General { block_rows: DeviceBuffer<u32> },
}

#[derive(Debug)]
struct Blocks {
    block: usize,
    block_columns: DeviceBuffer<u32>,
    kernel: EntryPoint,
    method: Method,
}

#[derive(Debug)]
enum Pattern {
    Entries(Entries),
    Blocks(Blocks),
}

/// A sparse pattern in GPU memory, ready for sampled products. Dropping it waits for the GPU.
///
/// Blocks of 4, 8, 16, 32 and 64 in a 16-bit type run on tensor cores. Single entries are fastest
/// with factors whose rows are contiguous and take multiples of 16 bytes; others are copied first.
#[derive(Debug)]
pub struct CudaSampler<T: Element> {
    cuda: Cuda,
    shape: Shape,
    stored: usize,
    pattern: Pattern,
    element: PhantomData<T>,
}

impl<T: Element> CudaSampler<T> {
    /// Uploads the pattern of `matrix`. One that is not BSR counts as its CSR.
    ///
    /// # Errors
    /// If `T` is not a float of 16 bits or more, memory runs out, or this build has no kernels for
    /// the GPU. Also if the array that made the matrix had as many values in another order, so that a
    /// sample could pass for it.
    pub fn new(cuda: &Cuda, matrix: &Matrix<T>) -> Result<Self, CudaError> {
        Sample::<T>::check_type()?;
        check_value_order(matrix)?;
        let pattern = match matrix {
            Matrix::Bsr(bsr) if bsr.block_size() > 1 => {
                Pattern::Blocks(Blocks::new::<T>(cuda, bsr.block_size(), bsr.pattern())?)
            }
            other => Pattern::Entries(Entries::new::<T>(cuda, other.to_csr()?.pattern())?),
        };
        let (shape, stored) = (matrix.shape(), matrix.values().len());
        Ok(Self { cuda: cuda.clone(), shape, stored, pattern, element: PhantomData })
    }

    /// Allocates scratch for samples of up to `width` columns. Where a kernel needs none, this takes
    /// no device memory.
    ///
    /// # Errors
    /// If the GPU has too little memory.
    pub fn scratch(&self, width: usize) -> Result<Scratch, CudaError> {
        Ok(Scratch { memory: DeviceBuffer::allocate(&self.cuda, self.scratch_bytes(width))? })
    }

    /// Whether `scratch` is on this GPU and large enough for a sample of `width` columns.
    pub fn fits(&self, scratch: &Scratch, width: usize) -> bool {
        scratch.check(&self.cuda, width, self.scratch_bytes(width)).is_ok()
    }

    /// Starts `values = alpha * (L Rᵀ) + beta * values`, and returns without waiting for it.
    ///
    /// The values are in the matrix's own order, and those outside the matrix become zero. It
    /// allocates nothing, so it can be captured in a CUDA graph.
    ///
    /// # Errors
    /// Before any launch, if a shape is wrong, something is on another GPU, or the scratch is too
    /// small. Otherwise, if the driver refuses a launch.
    pub fn sample(
        &self,
        sample: Sample<'_, T, Device>,
        scratch: &mut Scratch,
    ) -> Result<(), CudaError> {
        let (left, right, width) = (sample.left(), sample.right(), sample.width());
        sample.check(self.shape, self.stored)?;
        for (what, space) in
            [("L", left.space()), ("R", right.space()), ("the values", sample.values().space())]
        {
            self.cuda.space().check_holds(what, space)?;
        }
        scratch.check(&self.cuda, width, self.scratch_bytes(width))?;
        if self.stored == 0 {
            return Ok(());
        }
        self.cuda.context.make_current()?;
        let stream = self.cuda.raw_stream().cast();
        // SAFETY: shapes, devices and the scratch were checked above, and this stream orders all
        // safe work on them.
        unsafe {
            match &self.pattern {
                Pattern::Entries(entries) => {
                    entries.launch(stream, sample, scratch.memory.address())
                }
                Pattern::Blocks(blocks) => blocks.launch(stream, sample),
            }
        }
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        match &self.pattern {
            Pattern::Entries(entries) if self.stored > 0 => entries.scratch_bytes::<T>(width),
            _ => 0,
        }
    }
}

impl Blocks {
    fn new<T: Element>(cuda: &Cuda, block: usize, pattern: &CsrPattern) -> Result<Self, CudaError> {
        let rows = (0..pattern.shape().rows()).map(|row| (row, pattern.row_range(row)));
        let has_fragments = crate::kernels().any(|kernel| {
            Kind::of(kernel) == Kind::Narrow && kernel.supports(Format::Bsr(block), T::DTYPE)
        });
        let (name, method) = if has_fragments {
            let most = GATHERED / block;
            let items = rows.flat_map(|(row, blocks)| {
                let item = move |first| Item::whole(row, first..blocks.end.min(first + most));
                (blocks.start..blocks.end).step_by(most).map(item)
            });
            let items = cuda.upload_plain(&items.collect::<Vec<_>>())?;
            (format!("tensor-{block}"), Method::Tensor { items })
        } else {
            let block_rows = rows.flat_map(|(row, blocks)| blocks.map(move |_| row as u32));
            let block_rows = cuda.upload_plain(&block_rows.collect::<Vec<_>>())?;
            (format!("general-{SIDE}"), Method::General { block_rows })
        };
        Ok(Self {
            block,
            block_columns: cuda.upload_plain(pattern.columns())?,
            kernel: EntryPoint::load(cuda, &FAMILY, &name, T::DTYPE, THREADS)?,
            method,
        })
    }

    /// # Safety
    /// As for [`Entries::launch`].
    unsafe fn launch<T: Element>(
        &self,
        stream: CUstream,
        mut sample: Sample<'_, T, Device>,
    ) -> Result<(), CudaError> {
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
        // A stride that no element follows may be any number, so this arithmetic may wrap.
        let bytes = |stride: usize| stride.wrapping_mul(size_of::<T>()) as u64;
        Factor {
            first: view.as_ptr() as CUdeviceptr,
            row_stride: bytes(view.layout().row_stride()),
            col_stride: bytes(view.layout().col_stride()),
            rows: view.layout().rows() as u32,
            access: Access::new(view, layout, run),
        }
    }
}
