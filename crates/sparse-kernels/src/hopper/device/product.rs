//! The host side of `hopper/product.cuh`.

use cust::sys::{CUdeviceptr, CUstream};
use sparse_format::Element;

use super::form::Form;
use super::pieces::Pieces;
use super::{FAMILY, STEP_BYTES};
use crate::cuda::launch::EntryPoint;
use crate::cuda::tensor_map::TensorMap;
use crate::cuda::{Launch, Operands, Prepared, Result};
use crate::hopper::lines::Lines;
use crate::{Cuda, CudaError, DeviceInfo, Kernel};

const THREADS: u32 = 384;
const SHARED_BYTES: u32 = 227 << 10;
const LAUNCH_REGISTERS: u32 = 168;

#[repr(C)]
struct Args<T: Element> {
    x: TensorMap,
    operands: Operands<T>,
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

// `hopper.cu` asserts the same, since the launch cannot.
const _: () =
    assert!(size_of::<Args<i8>>() == 320 && std::mem::offset_of!(Args<i8>, y_is_aligned) == 275);

#[derive(Debug)]
struct Loaded {
    kernel: Kernel,
    form: Form,
    entry_point: EntryPoint,
}

impl Loaded {
    fn new<T: Element>(cuda: &Cuda, kernel: Kernel) -> Result<Self> {
        let name = kernel.name().replace("2:4", "two-four").replace("-wgmma", "");
        let entry_point = EntryPoint::load(cuda, &FAMILY, &name, T::DTYPE, THREADS)?
            .with_shared_memory(SHARED_BYTES)?;
        let (found, needed) = (entry_point.registers()?, LAUNCH_REGISTERS);
        if found < needed {
            return Err(CudaError::TooFewRegisters { kernel: kernel.name(), found, needed });
        }
        Ok(Self { kernel, form: Form::of(kernel), entry_point })
    }

    /// The map of an X that is not empty, and whether its lines are rows.
    fn describe_x<T: Element>(&self, launch: &Launch<'_, T>) -> Result<(TensorMap, bool)> {
        let (address, size) = (launch.x.as_ptr().addr(), size_of::<T>());
        let Lines { by_rows, length, count, pitch_bytes } =
            Lines::of_x(T::DTYPE, launch.x.layout(), address)
                .expect("`CudaMatrix` checked that the kernel takes X");
        let depth = STEP_BYTES / size;
        let share = if by_rows { depth } else { self.form.cols } / self.form.cluster;
        let map =
            TensorMap::swizzled(address as u64, size, [length, count], pitch_bytes, [depth, share]);
        Ok((map?, by_rows))
    }
}

/// One packed matrix, and the kernels that read it.
#[derive(Debug)]
pub(super) struct Products {
    pieces: Pieces,
    kernels: Vec<Loaded>,
    device: DeviceInfo,
}

impl Products {
    pub fn new<T: Element>(cuda: &Cuda, pieces: Pieces, kernels: &[Kernel]) -> Result<Self> {
        let kernels = kernels.iter().map(|&kernel| Loaded::new::<T>(cuda, kernel));
        Ok(Self { pieces, kernels: kernels.collect::<Result<_>>()?, device: cuda.info().clone() })
    }
}

impl<T: Element> Prepared<T> for Products {
    fn bytes(&self, _: Kernel) -> usize {
        self.pieces.bytes()
    }

    fn scratch_bytes(&self, _: usize) -> usize {
        0
    }

    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        let loaded = self.kernels.iter().find(|loaded| loaded.kernel == kernel);
        let loaded = loaded.expect("the caller checked that the kernel was prepared");
        let (shape, y) = (self.pieces.shape, launch.y.layout());
        let x_bytes = shape.cols().saturating_mul(y.cols() * size_of::<T>());
        let (x, x_by_rows) =
            if x_bytes > 0 { loaded.describe_x(launch)? } else { Default::default() };
        // A lone row or column is long only one way.
        let y_by_rows = y.cols() > 1 && (y.rows() == 1 || y.col_stride() < y.row_stride());
        let y_lines = Lines::along(y_by_rows, launch.y.dtype().size(), y, launch.y.as_ptr().addr());
        let grid = loaded.form.grid(y.rows(), y.cols(), x_bytes, &self.device);
        let args = Args {
            x,
            operands: launch.operands,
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
            y_is_aligned: y_lines.is_some(),
        };
        // SAFETY: `Lines` checked each alignment that `args` claims, `takes` the width, and `new`
        // the registers. No memory holds a Y of 2^31 tiles. The caller vouches for the operands.
        unsafe { loaded.entry_point.launch_aligned(launch.stream, [grid.blocks as u32, 1], args) }
    }

    unsafe fn set_values(&mut self, stream: CUstream, values: CUdeviceptr) -> Result<bool> {
        // SAFETY: the caller vouches for the same.
        unsafe { self.pieces.set_values(stream, values) }.map(|()| true)
    }
}
