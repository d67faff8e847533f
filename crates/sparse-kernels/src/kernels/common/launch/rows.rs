//! Dense operands as whole, aligned vectors: the host side of `common/pack.cuh`.

use std::mem::MaybeUninit;

use tile_layout::DenseRef;

use super::*;
use crate::kernels::common::SECTOR_BYTES;

const THREADS: usize = 256;

/// The elements in a vector.
pub(crate) const fn vector<T>() -> usize {
    VECTOR_BYTES / size_of::<T>()
}

/// Mirrors the type in `common/vectors.cuh`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(crate) struct Rows {
    first: CUdeviceptr,
    stride: u64,
}

#[repr(C)]
struct Args<T: Element> {
    /// Zeros give no gate.
    product: MaybeUninit<Operands<T>>,
    source: CUdeviceptr,
    target: CUdeviceptr,
    row_stride: u64,
    col_stride: u64,
    width: u64,
    rows: u32,
    tiles_across: u32,
    lanes_log2: u32,
}

/// Copies the operands whose rows are not whole, aligned vectors.
pub(crate) struct Copier(EntryPoint);

impl Copier {
    pub fn load<T: Element>(cuda: &Cuda) -> Result<Self> {
        EntryPoint::load(cuda, &COMMON, "pack", T::DTYPE, THREADS as u32).map(Self)
    }

    pub fn must_copy<T>(view: DenseRef<'_, T, Device>) -> bool {
        view.check_vector_access(vector::<T>()).is_err()
    }

    /// The size of a copy.
    pub fn bytes<T>(rows: usize, width: usize) -> usize {
        width.div_ceil(vector::<T>()).saturating_mul(rows).saturating_mul(VECTOR_BYTES)
    }

    /// The rows of `view` itself, or of a copy that this starts to make at `target`. The copy
    /// honours the gate of the `product` that it is for.
    ///
    /// # Safety
    /// The context is current, and `T` is the type it was loaded for. If it must copy, `target` is
    /// aligned to a vector and has [`bytes`](Self::bytes) to itself until the work ends.
    pub unsafe fn rows<T: Element>(
        &self,
        stream: CUstream,
        view: DenseRef<'_, T, Device>,
        target: CUdeviceptr,
        product: Option<Operands<T>>,
    ) -> Result<Rows> {
        if Self::must_copy(view) {
            // SAFETY: our caller vouches for the same.
            return unsafe { self.copy(stream, view, target, product) };
        }
        let [stride, _] = byte_strides(view.layout(), size_of::<T>());
        Ok(Rows { first: view.as_ptr() as CUdeviceptr, stride })
    }

    /// The same, but it always copies. The copy's rows follow one another.
    ///
    /// # Safety
    /// As for [`rows`](Self::rows), when that must copy.
    pub unsafe fn copy<T: Element>(
        &self,
        stream: CUstream,
        view: DenseRef<'_, T, Device>,
        target: CUdeviceptr,
        product: Option<Operands<T>>,
    ) -> Result<Rows> {
        let (source, layout) = (view.as_ptr() as CUdeviceptr, view.layout());
        let [row_stride, col_stride] = byte_strides(layout, size_of::<T>());
        let vectors = layout.cols().div_ceil(vector::<T>());
        let lanes = vectors.next_power_of_two().min(WARP_SIZE * size_of::<T>() / SECTOR_BYTES);
        let tiles_across = vectors.div_ceil(lanes);
        let args = Args {
            product: product.map_or(MaybeUninit::zeroed(), MaybeUninit::new),
            source,
            target,
            row_stride,
            col_stride,
            width: layout.cols() as u64,
            rows: layout.rows() as u32,
            tiles_across: tiles_across as u32,
            lanes_log2: lanes.ilog2(),
        };
        let blocks = layout.rows().div_ceil(THREADS / lanes) * tiles_across;
        let grid = [u32::try_from(blocks).unwrap_or(u32::MAX), 1];
        // SAFETY: the arguments name only elements of `view`, and the caller vouches for the rest.
        unsafe { self.0.launch(stream, grid, args) }?;
        Ok(Rows { first: target, stride: (vectors * VECTOR_BYTES) as u64 })
    }
}
