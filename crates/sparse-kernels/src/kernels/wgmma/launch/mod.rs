//! The host side of `wgmma/product.cuh`.

mod pieces;

use std::sync::Arc;

use sparse_format::backend::AnyDense;

use self::pieces::Pieces;
use super::KERNELS;
use super::geometry::lines::Lines;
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
    rows: u32,
    width: u32,
    steps: u32,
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
    assert!(size_of::<Args<i8>>() == 384 && std::mem::offset_of!(Args<i8>, y_is_aligned) == 323);

fn prepare<T: Element>(cuda: &Cuda, pieces: Pieces, own: &[Kernel]) -> Result<Box<Layout<T>>> {
    let pieces = Arc::new(pieces);
    let prepare = |kernel| Ok(Box::new(Product::new::<T>(cuda, &pieces, kernel)?) as _);
    Layout::new(own, Refill::InOrder(vec![pieces.clone()]), prepare)
}

struct Product {
    pieces: Arc<Pieces>,
    form: Form,
    entry_point: EntryPoint,
    device: DeviceInfo,
}

impl Product {
    fn new<T: Element>(cuda: &Cuda, pieces: &Arc<Pieces>, kernel: Kernel) -> Result<Self> {
        let form @ Form { rows, cols, .. } = variant_in(KERNELS, kernel);
        let cluster = if form.cluster > 1 { "_cluster" } else { "" };
        let name = match form.method {
            Method::TwoFour => format!("two_four_{rows}x{cols}{cluster}"),
            Method::TwoFourFromRegisters => format!("two_four_{rows}x{cols}_registers{cluster}"),
            Method::Blocks => format!("bsr_{rows}x{cols}{cluster}"),
        };
        let entry_point = EntryPoint::load(cuda, &MODULE, &name, T::DTYPE, THREADS)?
            .with_shared_memory(SHARED_BYTES)?;
        let (found, needed) = (entry_point.registers()?, LAUNCH_REGISTERS);
        if found < needed {
            return Err(CudaError::TooFewRegisters { kernel: kernel.name(), found, needed });
        }
        Ok(Self { pieces: Arc::clone(pieces), form, entry_point, device: cuda.info().clone() })
    }

    /// The map of an X that is not empty, and whether its lines are rows.
    fn describe_x<T: Element>(&self, launch: &Launch<'_, T>) -> Result<(TensorMap, bool)> {
        let (address, size) = (launch.x.as_ptr().addr(), size_of::<T>());
        let Lines { by_rows, length, count, pitch_bytes } =
            Lines::of_x(T::DTYPE, launch.x.layout(), address)
                .expect("`run_product` checked that the kernel takes X");
        let depth = STEP_BYTES / size;
        let share = if by_rows { depth } else { self.form.cols } / self.form.cluster;
        let (extents, swizzle) = ([length, count], TensorMap::SWIZZLE_128B);
        let map =
            TensorMap::new(address as u64, size, extents, pitch_bytes, [depth, share], swizzle);
        Ok((map?, by_rows))
    }
}

impl<T: Element> Prepared<T> for Product {
    fn bytes(&self) -> usize {
        self.pieces.bytes()
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let (shape, y) = (self.pieces.shape, launch.y.layout());
        let x_bytes = shape.cols().saturating_mul(y.cols() * size_of::<T>());
        let (x, x_by_rows) =
            if x_bytes > 0 { self.describe_x(launch)? } else { Default::default() };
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
        let grid = self.form.grid(y.rows(), y.cols(), x_bytes, &self.device);
        let args = Args {
            x,
            operands: launch.operands,
            incoming: incoming.map(LikeY::from).unwrap_or_default(),
            pieces: self.pieces.memory.address(),
            block_rows: self.pieces.block_rows.address(),
            step_columns: self.pieces.step_columns.address(),
            rows: y.rows() as u32,
            width: y.cols() as u32,
            steps: self.pieces.steps as u32,
            down: grid.down as u32,
            across: grid.across as u32,
            group: grid.group as u32,
            x_is_empty: x_bytes == 0,
            x_by_rows,
            y_by_rows,
            y_is_aligned: is_aligned(&launch.y),
        };
        // SAFETY: `Lines` checked each alignment that `args` claims, `takes` the width, and `new`
        // the registers. No memory holds a Y of 2^31 tiles. The caller vouches for the operands.
        unsafe { self.entry_point.launch(launch.stream, [grid.blocks as u32, 1], args) }
    }
}
