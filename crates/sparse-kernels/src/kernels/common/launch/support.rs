//! Masks: the host side of `common/find_non_finite.cuh` and `common/masked_product.cuh`.

use tile_layout::DenseRef;

use super::*;
use crate::driver::{check, sys};

const THREADS: u32 = 256;
/// Enough blocks to fill any card several times over.
const MAX_BLOCKS: usize = 4096;
/// What the launch bounds promise to fit on a multiprocessor.
const RESIDENT_BLOCKS: usize = 4;

#[repr(C)]
struct FindArgs {
    first: CUdeviceptr,
    inner_extent: u64,
    inner_stride: u64,
    outer_extent: u64,
    outer_stride: u64,
    flag: CUdeviceptr,
}

/// Finds out, on the device, whether an operand holds a NaN or an infinity.
pub struct NonFiniteFinder(EntryPoint);

impl NonFiniteFinder {
    pub fn load<T: Element>(cuda: &Cuda) -> Result<Self> {
        EntryPoint::load(cuda, &COMMON, "find_non_finite", T::DTYPE, THREADS).map(Self)
    }

    /// Sets the word at `flag` to 1 if so, and otherwise to 0.
    ///
    /// # Safety
    /// The context is current, `T` is the type it was loaded for, and `x` and `flag` stay valid.
    pub unsafe fn launch<T>(
        &self,
        stream: CUstream,
        x: DenseRef<'_, T, Device>,
        flag: CUdeviceptr,
    ) -> Result<()> {
        let layout = x.layout();
        let by_rows = layout.cols() > 1 && layout.col_stride() < layout.row_stride();
        let layout = if by_rows { layout } else { layout.transposed() };
        let (mut outer, mut inner) = (layout.rows(), layout.cols());
        // Short lines would leave most of each block idle, so gapless ones are joined.
        if Some(layout.row_stride()) == inner.checked_mul(layout.col_stride()) {
            (outer, inner) = (1, outer.saturating_mul(inner));
        }
        let [outer_stride, inner_stride] = byte_strides(layout, size_of::<T>());
        let (first, inner_extent, outer_extent) = (x.as_ptr() as u64, inner as u64, outer as u64);
        let args = FindArgs { first, inner_extent, inner_stride, outer_extent, outer_stride, flag };
        let across = inner.div_ceil(THREADS as usize * 4).clamp(1, MAX_BLOCKS);
        let down = outer.clamp(1, MAX_BLOCKS / across);
        // SAFETY: the arguments name only elements of `x`, and the caller vouches for the rest.
        unsafe {
            check(sys::cuMemsetD8Async(flag, 0, size_of::<u32>(), stream), "clear a flag")?;
            self.0.launch(stream, [across as u32, down as u32], args)
        }
    }
}

#[repr(C)]
struct MaskedArgs<T: Element> {
    operands: Operands<T>,
    offsets: CUdeviceptr,
    columns: CUdeviceptr,
    values: CUdeviceptr,
    rows: u64,
    width: u64,
}

/// The product behind an `E4m3` matrix's mask.
pub struct MaskedProduct<T> {
    entry_point: EntryPoint,
    offsets: DeviceBuffer<u32>,
    columns: DeviceBuffer<u32>,
    values: DeviceBuffer<T>,
    /// One wave, since nearly every launch only reads its gate.
    max_blocks: usize,
}

impl<T: Element> MaskedProduct<T> {
    pub fn pack(cuda: &Cuda, csr: &Csr<T>) -> Result<Box<Layout<T>>> {
        let own = Self {
            entry_point: EntryPoint::load(cuda, &COMMON, "masked_product", T::DTYPE, THREADS)?,
            offsets: cuda.upload_plain(csr.pattern().offsets())?,
            columns: cuda.upload_plain(csr.pattern().columns())?,
            values: cuda.upload(csr.values())?,
            max_blocks: RESIDENT_BLOCKS * cuda.info().multiprocessors(),
        };
        Ok(Layout::single(vec![SlotArray::of(&own.values)], own))
    }
}

impl<T: Element> Prepared<T> for MaskedProduct<T> {
    fn bytes(&self) -> usize {
        self.offsets.bytes() + self.columns.bytes() + self.values.bytes()
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let (rows, width) = (launch.y.layout().rows(), launch.y.layout().cols());
        let args = MaskedArgs {
            operands: launch.operands,
            offsets: self.offsets.address(),
            columns: self.columns.address(),
            values: self.values.address(),
            rows: rows as u64,
            width: width as u64,
        };
        let blocks = (rows * width).div_ceil(THREADS as usize).min(self.max_blocks);
        // SAFETY: `Csr` checked its indices, and the caller vouches for the operands.
        unsafe { self.entry_point.launch(launch.stream, [blocks as u32, 1], args) }
    }
}
