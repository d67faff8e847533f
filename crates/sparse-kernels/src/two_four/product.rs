//! Launches the 2:4 products.

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::Element;
use sparse_format::internal::check_sums;

use super::access::Access;
use super::packed::{Packed, RawPacked};
use super::tiling::{Grid, Tiling, entry_of, partial_pitch};
use super::{DeviceTwoFour, FAMILY};
use crate::catalogue::Kind;
use crate::cuda::launch::EntryPoint;
use crate::cuda::{Launch, Operands, Prepared, Result};
use crate::{Cuda, Kernel};

const SUM_THREADS: usize = 256;

/// Mirrors the type in `two_four/product.cuh`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Args<T: Element> {
    operands: Operands<T>,
    a: RawPacked,
    partial_sums: CUdeviceptr,
    width: u64,
    partial_pitch: u32,
    split_depth: u32,
    x_piece_bytes: u32,
    y_by_rows: bool,
    y_takes_packs: bool,
}

#[derive(Debug)]
struct Loaded {
    kernel: Kernel,
    tiling: Tiling,
    x_by_rows: EntryPoint,
    x_by_cols: EntryPoint,
}

impl Loaded {
    fn new<T: Element>(cuda: &Cuda, kernel: Kernel) -> Result<Self> {
        let (tiling, (family, name)) =
            (Tiling::of(Kind::of(kernel), T::DTYPE), entry_of(kernel, T::DTYPE));
        let load = |lines| {
            EntryPoint::load(cuda, family, &format!("{name}-{lines}"), T::DTYPE, tiling.threads)?
                .with_shared_memory(tiling.shared_bytes)
        };
        Ok(Self { kernel, tiling, x_by_rows: load("rows")?, x_by_cols: load("cols")? })
    }
}

/// One packed matrix, and the kernels that read it.
#[derive(Debug)]
pub(super) struct Products<T> {
    matrix: Packed<T>,
    kernels: Vec<Loaded>,
    sum_splits: EntryPoint,
    multiprocessors: usize,
}

impl<T: Element> Products<T> {
    pub fn new(cuda: &Cuda, matrix: &DeviceTwoFour<T>, kernels: &[Kernel]) -> Result<Self> {
        check_sums::<T>(matrix.shape())?;
        let kernels = kernels.iter().map(|&kernel| Loaded::new::<T>(cuda, kernel));
        Ok(Self {
            kernels: kernels.collect::<Result<_>>()?,
            sum_splits: EntryPoint::load(
                cuda,
                &FAMILY,
                "sum-splits",
                T::DTYPE,
                SUM_THREADS as u32,
            )?,
            matrix: Packed::new(cuda, matrix)?,
            multiprocessors: cuda.info().multiprocessors(),
        })
    }
}

impl<T: Element> Prepared<T> for Products<T> {
    fn bytes(&self, _: Kernel) -> usize {
        self.matrix.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let sums = |loaded: &Loaded| {
            loaded.tiling.partial_sums(self.matrix.shape, width, self.multiprocessors)
        };
        self.kernels.iter().map(sums).max().unwrap_or(0) * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let loaded = self.kernels.iter().find(|loaded| loaded.kernel == kernel);
        let loaded = loaded.expect("the caller checked that the kernel was prepared");
        let (rows, width) = (self.matrix.shape.rows(), launch.y.layout().cols());
        let Grid { tiles, splits, split_depth } =
            loaded.tiling.grid(self.matrix.shape, width, self.multiprocessors);
        let (x, y) = (Access::of(launch.x), Access::of_output(launch.y));
        // Element by element, a few long columns keep more lanes busy than many short rows.
        let is_gathered = Kind::of(kernel) == Kind::Narrow && x.piece_bytes == size_of::<T>();
        let entry = if x.by_rows && !is_gathered { &loaded.x_by_rows } else { &loaded.x_by_cols };
        let y_pack_bytes = 16 / size_of::<T::Accumulator>() * launch.y.dtype().size();
        let args = Args {
            operands: launch.operands,
            a: self.matrix.raw(),
            partial_sums: if splits > 1 { launch.scratch } else { 0 },
            width: width as u64,
            partial_pitch: partial_pitch(if y.by_rows { width } else { rows }) as u32,
            split_depth: split_depth as u32,
            x_piece_bytes: x.piece_bytes as u32,
            y_by_rows: y.by_rows,
            y_takes_packs: y.piece_bytes >= y_pack_bytes,
        };
        // The driver refuses a grid of more than 2^31 tiles.
        let grid = [u32::try_from(tiles).unwrap_or(u32::MAX), splits as u32];
        // SAFETY: `Access` checked each alignment that `args` claims, `scratch_bytes` covers these
        // splits, and the caller vouches for the operands.
        unsafe {
            entry.launch(launch.stream, grid, args)?;
            if splits > 1 {
                let blocks = (rows * width).div_ceil(SUM_THREADS) as u32;
                self.sum_splits.launch(launch.stream, [blocks, 1], args)?;
            }
        }
        Ok(())
    }

    unsafe fn set_values(&mut self, stream: CUstream, values: CUdeviceptr) -> Result<bool> {
        // SAFETY: the caller vouches for the same.
        unsafe { self.matrix.set_values(stream, values) }.map(|()| true)
    }
}
