//! Launches the 2:4 products.

mod access;
mod packed;
mod pruned;
mod stream;

use std::marker::PhantomData;
use std::sync::Arc;

use self::access::Access;
use self::packed::Packed;
pub(crate) use self::packed::RawPacked;
pub use self::pruned::DeviceTwoFour;
pub(crate) use self::stream::Streamed;
use super::geometry::{Grid, MMA_8_WARPS, Method, Tiling, partial_pitch};
use super::stream::Stream;
use super::{Form, KERNELS, Kind};
use crate::kernels::launch::*;

static MODULE: Module = module!("two_four");
static MMA_MODULE: Module = module!("two_four_mma");
static EIGHT_BIT_MODULE: Module = module!("two_four_8bit");
static NARROW_MODULE: Module = module!("two_four_narrow");
static NATIVE_MODULE: Module = module!("two_four_native");
static MIXED_MODULE: Module = module!("two_four_mixed");

pub(super) static PACKER: Packer = packer!(f64, f32, f16, bf16, i8, e4m3 + mixed => |cuda, TwoFour(a), own| prepare(cuda, a, own.kernels));
pub(super) static NATIVE_PACKER: Packer =
    packer!(e4m3 => |cuda, TwoFour(a), own| prepare(cuda, a, own.kernels));

const SUM_THREADS: u32 = 256;

fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    a: &DeviceTwoFour<W>,
    own: &[Kernel],
) -> Result<Box<Layout<T>>> {
    let is_native = own.iter().any(|&kernel| variant_in(KERNELS, kernel).is_native);
    let packed = Arc::new(if is_native {
        Packed::laid_as::<i8, i8>(cuda, a)
    } else {
        Packed::new::<T>(cuda, a)
    }?);
    Layout::new(own, Refill::InOrder(vec![packed.clone()]), |kernel| {
        let form = variant_in(KERNELS, kernel);
        Ok(match form.kind {
            Kind::Tiled(method) => Box::new(Product::<W, T>::new(cuda, &packed, form, method)?),
            Kind::Narrow => {
                let stream = Stream::narrow(form.lies_as(W::DTYPE), form.lies_as(T::DTYPE));
                let module = if is_native { &NATIVE_MODULE } else { &NARROW_MODULE };
                let matrix = (packed.raw(), packed.bytes(), packed.clone() as _);
                Box::new(Streamed::new::<W, T>(cuda, module, stream, matrix)?)
            }
        })
    })
}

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

impl<T: Element> Args<T> {
    /// For a product without splits, which reads X so.
    fn new(launch: &Launch<'_, T>, a: RawPacked, x: Access) -> Self {
        let (y, layout) = (Access::of_output(launch.y), launch.y.layout());
        let y_pack_bytes = 16 / size_of::<T::Accumulator>() * launch.y.dtype().size();
        Self {
            operands: launch.operands,
            a,
            partial_sums: 0,
            width: layout.cols() as u64,
            partial_pitch: partial_pitch(if y.by_rows { layout.cols() } else { layout.rows() })
                as u32,
            split_depth: 0,
            x_piece_bytes: x.piece_bytes as u32,
            y_by_rows: y.by_rows,
            y_takes_packs: y.piece_bytes >= y_pack_bytes,
        }
    }
}

/// A tiled kernel for a matrix of `W` and an X of `T`.
struct Product<W, T> {
    matrix: Arc<Packed<W>>,
    tiling: Tiling,
    x_by_rows: EntryPoint,
    x_by_cols: EntryPoint,
    sum_splits: EntryPoint,
    multiprocessors: usize,
    input: PhantomData<T>,
}

impl<W: Element, T: Element> Product<W, T> {
    fn new(cuda: &Cuda, matrix: &Arc<Packed<W>>, form: Form, method: Method) -> Result<Self> {
        let (module, name) = match method {
            Method::Fma => (&MODULE, "fma".into()),
            MMA_8_WARPS if !form.is_native => (&MMA_MODULE, "128x128_8warps".into()),
            Method::Mma { tile: (rows, cols), .. } => (&MMA_MODULE, format!("{rows}x{cols}")),
        };
        let module = match size_of::<T>() {
            _ if form.is_native => &NATIVE_MODULE,
            1 => &EIGHT_BIT_MODULE,
            _ => module,
        };
        let tiling = Tiling::of(method, form.lies_as(W::DTYPE), form.lies_as(T::DTYPE));
        let load = |lines| {
            load_pair::<W, T>(
                cuda,
                [module, &MIXED_MODULE],
                &format!("{name}_{lines}"),
                tiling.threads,
            )?
            .with_shared_memory(tiling.shared_bytes)
        };
        Ok(Self {
            matrix: Arc::clone(matrix),
            tiling,
            x_by_rows: load("rows")?,
            x_by_cols: load("cols")?,
            sum_splits: EntryPoint::load(cuda, &MODULE, "sum_splits", T::DTYPE, SUM_THREADS)?,
            multiprocessors: cuda.info().multiprocessors(),
            input: PhantomData,
        })
    }
}

impl<W: Element, T: Element> Prepared<T> for Product<W, T> {
    fn bytes(&self) -> usize {
        self.matrix.bytes()
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        let sums = self.tiling.partial_sums(self.matrix.shape, width, self.multiprocessors);
        sums * size_of::<T::Accumulator>()
    }

    unsafe fn launch(&self, launch: &Launch<'_, T>) -> Result<()> {
        let (rows, width) = (self.matrix.shape.rows(), launch.y.layout().cols());
        let Grid { tiles, splits, split_depth } =
            self.tiling.grid(self.matrix.shape, width, self.multiprocessors);
        let x = Access::of(launch.x);
        let entry = if x.by_rows { &self.x_by_rows } else { &self.x_by_cols };
        let args = Args {
            partial_sums: if splits > 1 { launch.scratch } else { 0 },
            split_depth: split_depth as u32,
            ..Args::new(launch, self.matrix.raw(), x)
        };
        // The driver refuses a grid of more than 2^31 tiles.
        let grid = [u32::try_from(tiles).unwrap_or(u32::MAX), splits as u32];
        // SAFETY: `Access` checked each alignment that `args` claims, `scratch_bytes` covers these
        // splits, and the caller vouches for the operands.
        unsafe {
            entry.launch(launch.stream, grid, args)?;
            if splits > 1 {
                let blocks = (rows * width).div_ceil(SUM_THREADS as usize) as u32;
                self.sum_splits.launch(launch.stream, [blocks, 1], args)?;
            }
        }
        Ok(())
    }
}
