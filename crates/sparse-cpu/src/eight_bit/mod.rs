//! `2:4-8bit`: products of `i8` and `E4m3`, with a strip's eight rows in the lanes.
//!
//! Suits    any width. Up to 24 columns of X, it streams the weights once.
//! Blocking a task is some strips by one panel of columns. It copies a slice of the panel into L1,
//!          runs every strip past it, and keeps the sums in L2 until the last slice.
//! Numerics `i8` sums are exact. `E4m3` sums are in `f32`, in column order on any threads, and
//!          never meet a dropped position.
//!
//! Its sizes are tuned on the `i8` cases of `cargo xtask bench`.

#[cfg(target_arch = "x86_64")]
mod avx2;
mod exact;
mod input;
mod output;
mod portable;
mod task;

use sparse_format::internal::{Packer, check_sums};
use sparse_format::{Dtype, E4m3, Format, Product, TwoFour};

use self::exact::Exact;
use self::output::AnyOutput;
use crate::kernel::{Entry, Kind, Preparation, Prepared, packer};
use crate::simd::{Level, Stored};
use crate::two_four::packed::{Packed, STRIP_ROWS, TILE_COLS, Tile};
use crate::{Cpu, Kernel, Scratch, memory};

pub(crate) static KERNELS: &[Entry] = &[Entry {
    dtypes: &[Dtype::I8, Dtype::E4m3],
    ..Entry::new(
        "2:4-8bit",
        Format::TwoFour,
        Kind::EightBit,
        &packer!(i8, E4m3 => |cpu, TwoFour(matrix)| prepare(cpu, matrix)),
        "its bytes are multiplied eight rows at a time",
    )
}];

/// The product behind an `E4m3` matrix's mask.
pub(crate) static MASK: Packer = packer!(E4m3 => |cpu, Csr(matrix)| {
    Ok(Box::new(Exact { matrix: matrix.clone(), level: cpu.level }))
});

/// Twice as many columns as have an AVX2 register each, and whole vectors along a row of Y.
const PANEL_WIDTH: usize = 24;

/// What one tile of weights meets of one column of X, in the form that a [`Routine`] reads.
type Run = [u16; TILE_COLS];

/// A strip's sums for one column: the bits of an `i32` or an `f32` for each row.
type Sums = [u32; STRIP_ROWS];

/// The steps that depend on the type and the instruction set, which they may require.
pub(crate) struct Routine<T> {
    /// What a strip's sums start from.
    start: fn(&[Tile<T>]) -> Sums,
    encode: unsafe fn(&[[T; TILE_COLS]], &mut [Run]),
    /// Adds a step's products to the sums of each of its strips and columns.
    add: unsafe fn(Step<'_, T>, &mut [Sums]),
}

/// Some tiles of some strips, and the slice of X that they meet.
#[derive(Clone, Copy)]
struct Step<'a, T> {
    /// All tiles from the step's first on.
    tiles: &'a [Tile<T>],
    strip_len: usize,
    width: usize,
    /// A run for each column, tile after tile.
    runs: &'a [Run],
}

impl<'a, T> Step<'a, T> {
    #[inline(always)]
    fn strip(self, strip: usize) -> &'a [Tile<T>] {
        &self.tiles[strip * self.strip_len..][..self.runs.len() / self.width]
    }
}

pub(crate) trait EightBit: Stored<Accumulator = f32> {
    fn routine(level: Level) -> Routine<Self>;
}

impl EightBit for i8 {
    fn routine(level: Level) -> Routine<Self> {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(_) => avx2::ROUTINE,
            _ => portable::INTEGERS,
        }
    }
}

impl EightBit for E4m3 {
    fn routine(_: Level) -> Routine<Self> {
        portable::FLOATS
    }
}

fn prepare<T: EightBit>(cpu: &Cpu, matrix: &TwoFour<T>) -> Preparation<T> {
    check_sums::<T>(matrix.shape())?;
    let packed = Packed::new(matrix, cpu.threads())?;
    let mut weights = Weights {
        starts: memory::zeroed(packed.strips())?,
        packed,
        routine: T::routine(cpu.level),
        level: cpu.level,
        max_threads: cpu.threads(),
    };
    weights.find_starts();
    Ok(Box::new(weights))
}

struct Weights<T> {
    packed: Packed<T>,
    /// One for each strip.
    starts: Vec<Sums>,
    /// One that `level` can run.
    routine: Routine<T>,
    level: Level,
    max_threads: usize,
}

impl<T: EightBit> Weights<T> {
    fn find_starts(&mut self) {
        for (strip, start) in self.starts.iter_mut().enumerate() {
            *start = (self.routine.start)(self.packed.strip(strip));
        }
    }

    /// How many threads a product of this width deserves.
    fn threads(&self, width: usize) -> usize {
        /// A tile against a column takes about 1.5 ns, and under 3 µs is not worth handing over.
        const MIN_THREAD_COST: usize = 2000;
        self.packed.threads(width, MIN_THREAD_COST, self.max_threads)
    }
}

impl<T: EightBit> Prepared<T> for Weights<T> {
    fn bytes(&self, _: Kernel) -> usize {
        size_of_val(self.packed.tiles()) + size_of_val(self.starts.as_slice())
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        task::scratch_bytes(self, width)
    }

    unsafe fn multiply(&self, _: Kernel, mut product: Product<'_, T>, scratch: &mut Scratch) {
        let (x, output) = (product.x(), AnyOutput::new(&mut product));
        // SAFETY: our caller checked the operands against the matrix.
        unsafe { task::multiply(self, x, &output, scratch.as_mut_slice()) }
    }

    fn set_values(&mut self, values: &[T]) -> bool {
        self.packed.set_values(values, self.max_threads);
        self.find_starts();
        true
    }
}
