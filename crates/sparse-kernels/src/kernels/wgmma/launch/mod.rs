//! The host side of `wgmma/product.cuh`.

mod pieces;

use std::sync::Arc;

use sparse_format::backend::AnyDense;
use tile_layout::{DenseLayout, DenseRef};

use self::pieces::Pieces;
use super::KERNELS;
use super::geometry::lines::{Lines, can_address};
use super::geometry::{Form, Method, STEP_BYTES};
use crate::DeviceInfo;
use crate::driver::{CudaError, TensorMap};
use crate::kernels::launch::*;

pub(super) static MODULE: Module = module!("wgmma");

pub(super) static TWO_FOUR: Packer = packer!(
    f16, bf16, i8, e4m3
        => |cuda, TwoFour(matrix), own| prepare(cuda, Pieces::of_two_four(cuda, matrix)?, own.kernels)
);
pub(super) static BLOCKS: Packer = packer!(
    f16, bf16 => |cuda, Bsr(matrix), own| prepare(cuda, Pieces::of_blocks(cuda, matrix)?, own.kernels)
);

const THREADS: u32 = 384;
const SHARED_BYTES: u32 = 227 << 10;
const LAUNCH_REGISTERS: u32 = 168;

#[repr(C)]
struct Args<T: Element> {
    x: TensorMap,
    operands: Operands<T>,
    incoming: LikeY,
    pieces: CUdeviceptr,
    block_rows: CUdeviceptr,
    step_columns: CUdeviceptr,
    shares: RawShares,
    rows: u32,
    width: u32,
    down: u32,
    across: u32,
    group: u32,
    x_is_empty: bool,
    x_by_rows: bool,
    y_by_rows: bool,
    y_is_aligned: bool,
}

// `wgmma.cu` asserts the same, since the launch cannot.
const _: () =
    assert!(size_of::<Args<i8>>() == 384 && std::mem::offset_of!(Args<i8>, y_is_aligned) == 351);

fn prepare<T: Element>(cuda: &Cuda, pieces: Pieces, own: &[Kernel]) -> Result<Box<Layout<T>>> {
    let pieces = Arc::new(pieces);
    let prepare = |kernel| Ok(Box::new(Product::new::<T>(cuda, &pieces, kernel)?) as _);
    Layout::new(own, Refill::InOrder(vec![pieces.clone()]), prepare)
}

struct Product {
    kernel: Kernel,
    pieces: Arc<Pieces>,
    form: Form,
    entry_point: EntryPoint,
    /// For a form that takes any X.
    copier: Option<Copier>,
    device: DeviceInfo,
}

impl Product {
    fn new<T: Element>(cuda: &Cuda, pieces: &Arc<Pieces>, kernel: Kernel) -> Result<Self> {
        let form @ Form { rows, cols, .. } = variant_in(KERNELS, kernel);
        let cluster = if form.cluster > 1 { "_cluster" } else { "" };
        let name = match form.method {
            Method::TwoFour => format!("two_four_{rows}x{cols}{cluster}"),
            Method::TwoFourFromRegisters => format!("two_four_{rows}x{cols}_registers{cluster}"),
            Method::TwoFourInTurns => format!("two_four_{rows}x{cols}_turns{cluster}"),
            Method::Blocks => format!("bsr_{rows}x{cols}{cluster}"),
        };
        let entry_point = EntryPoint::load(cuda, &MODULE, &name, T::DTYPE, THREADS)?
            .with_shared_memory(SHARED_BYTES)?;
        let (found, needed) = (entry_point.registers()?, LAUNCH_REGISTERS);
        if found < needed {
            return Err(CudaError::TooFewRegisters { kernel: kernel.name(), found, needed });
        }
        let copier = form.copies_x.then(|| Copier::load::<T>(cuda)).transpose()?;
        let (pieces, device) = (Arc::clone(pieces), cuda.info().clone());
        Ok(Self { kernel, pieces, form, entry_point, copier, device })
    }

    /// The most columns of X that are copied at once, and the bytes of each.
    fn batch<T>(&self) -> (usize, usize) {
        let bytes = Copier::bytes::<T>(1, self.pieces.shape.cols());
        (self.form.copied_columns(self.pieces.bytes(), bytes), bytes)
    }

    /// The start of the scratch. A copy of X follows.
    fn partial_bytes(&self, width: usize) -> usize {
        self.form.partial_bytes(self.pieces.shape.rows(), width, self.pieces.steps, &self.device)
    }

    /// The map of an X that is not empty, and whether its lines are rows.
    fn describe_x<T: Element>(&self, x: DenseRef<'_, T, Device>) -> Result<(TensorMap, bool)> {
        let (dtype, layout, address, size) =
            (T::DTYPE, x.layout(), x.as_ptr().addr(), size_of::<T>());
        let kernel = self.kernel.name();
        let Lines { by_rows, length, count, pitch_bytes } = Lines::of_x(dtype, layout, address)
            .ok_or(CudaError::UnaddressableX { kernel, dtype, layout, address })?;
        let depth = STEP_BYTES / size;
        let share = if by_rows { depth } else { self.form.cols } / self.form.cluster;
        let (extents, swizzle) = ([length, count], TensorMap::SWIZZLE_128B);
        let map =
            TensorMap::new(address as u64, size, extents, pitch_bytes, [depth, share], swizzle);
        Ok((map?, by_rows))
    }

    /// Computes the columns of Y from `first` on, for which `x` stands.
    ///
    /// # Safety
    /// As for `Prepared::launch`. `first` is a multiple of a tile's columns, and Y has those of `x`.
    unsafe fn launch_columns<T: Element>(
        &self,
        launch: &Launch<'_, T>,
        first: usize,
        x: DenseRef<'_, T, Device>,
    ) -> Result<()> {
        let (y, width) = (launch.y.layout(), x.layout().cols());
        let x_bytes = self.pieces.shape.cols().saturating_mul(width * size_of::<T>());
        let (x, x_by_rows) = if x_bytes > 0 { self.describe_x(x)? } else { Default::default() };
        // A lone row or column is long only one way.
        let y_by_rows = y.cols() > 1 && (y.rows() == 1 || y.col_stride() < y.row_stride());
        let is_aligned = |array: &AnyDense<'_, Device>| {
            Lines::along(y_by_rows, array.dtype().size(), array.layout(), array.as_ptr().addr())
                .is_some()
        };
        let incoming = if launch.operands.reads_y() {
            Some(launch.y)
        } else {
            launch.multiplier.filter(is_aligned)
        };
        let grid = self.form.grid((y.rows(), width), self.pieces.steps, x_bytes, &self.device);
        let args = Args {
            x,
            operands: launch.operands.skip_columns(first),
            incoming: incoming.map(LikeY::from).unwrap_or_default().skip_columns(first),
            pieces: self.pieces.memory.address(),
            block_rows: self.pieces.block_rows.address(),
            step_columns: self.pieces.step_columns.address(),
            shares: RawShares {
                counters: launch.counters,
                slots: launch.scratch,
                shares: grid.shares,
            },
            rows: y.rows() as u32,
            width: width as u32,
            down: grid.down as u32,
            across: grid.across as u32,
            group: grid.group as u32,
            x_is_empty: x_bytes == 0,
            x_by_rows,
            y_by_rows,
            y_is_aligned: is_aligned(&launch.y),
        };
        // SAFETY: `Lines` checked each alignment that `args` claims, `can_address` or a batch the width, and `new`
        // the registers. `scratch_bytes` covers the shares. No memory holds a Y of 2^31 tiles. The caller
        // vouches for the operands.
        unsafe { self.entry_point.launch(launch.stream, [grid.blocks as u32, 1], args) }
    }
}

impl<T: Element> Prepared<T> for Product {
    fn bytes(&self) -> usize {
        self.pieces.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let (most, bytes) = self.batch::<T>();
        // A matrix without rows is never launched, however long X is.
        let is_copied = self.form.copies_x && self.pieces.shape.rows() > 0;
        self.partial_bytes(width) + if is_copied { width.min(most) * bytes } else { 0 }
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let Launch { stream, x, operands, scratch, .. } = *launch;
        let is_addressable = can_address(T::DTYPE, x.layout(), x.as_ptr().addr());
        let Some(copier) = self.copier.as_ref().filter(|_| !is_addressable) else {
            // SAFETY: `run_product` checked that the kernel takes X, and our caller vouches for the rest.
            return unsafe { self.launch_columns(launch, 0, x) };
        };
        let (depth, width, (most, bytes)) =
            (x.layout().rows(), x.layout().cols(), self.batch::<T>());
        let scratch = scratch + self.partial_bytes(width) as u64;
        for first in (0..width).step_by(most) {
            let count = most.min(width - first);
            let batch = x.block(0..depth, first..first + count).expect("those columns are X's");
            let layout = DenseLayout::strided(depth, count, 1, bytes / size_of::<T>());
            // SAFETY: the scratch has room for a batch in this layout, and the stream runs the copy
            // before the product. Our caller vouches for the rest.
            unsafe {
                if depth > 0 {
                    copier.copy(stream, batch.transposed(), scratch, Some(operands))?;
                }
                let copy = DenseRef::from_raw_parts(scratch as *const T, layout, x.space());
                self.launch_columns(launch, first, copy)?;
            }
        }
        Ok(())
    }
}
