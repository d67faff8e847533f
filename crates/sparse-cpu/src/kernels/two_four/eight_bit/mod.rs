//! `2:4-8bit`: products of `i8` and `E4m3`, with a strip's eight rows in the lanes.
//!
//! Suits    any width. Up to 24 columns of X, it streams the weights once.
//! Blocking a task is some strips by one panel of columns. It copies a slice of the panel into L1,
//!          runs every strip past it, and keeps the sums in L2 until the last slice.
//! Numerics `i8` sums are exact. `E4m3` sums are in `f32`, in column order on any threads, and
//!          never meet a dropped position.
//!
//! Its sizes are tuned on the `i8` cases of `cargo xtask bench`.

mod dot;
mod exact;
mod input;
mod output;
mod portable;
mod task;

use std::sync::Arc;

use sparse_format::{Csr, E4m3, Element, TwoFour};

use self::exact::Exact;
use crate::Cpu;
use crate::kernels::two_four::geometry::{BYTE_PANEL_WIDTH as PANEL_WIDTH, STRIP_ROWS, TILE_COLS};
use crate::kernels::two_four::pack::{Packed, Tile};
use crate::kernels::{Preparation, Prepared};
use crate::runtime::memory;
use crate::simd::{Isa, Level, Stored, with_isa};

/// The product behind an `E4m3` matrix's mask.
pub(crate) fn prepare_mask(cpu: &Cpu, matrix: Arc<Csr<E4m3>>) -> Box<dyn Prepared<E4m3>> {
    Box::new(Exact { matrix, level: cpu.level })
}

/// What one tile of weights meets of one column of X, in the form that a [`Routine`] reads.
type Run = [u16; TILE_COLS];

/// A strip's sums for one column: the bits of an `i32` or an `f32` for each row.
type Sums = [u32; STRIP_ROWS];

/// The steps that depend on the type and the instruction set.
pub(crate) struct Routine<T> {
    /// What a strip's sums start from.
    start: fn(&[Tile<T>]) -> Sums,
    /// Adds a step's products to the sums of each of its strips and columns.
    add: fn(Level, Step<'_, T>, &mut [Sums]),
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

    /// Puts a tile's stretch of a column of X in the form that the routine for `simd` reads.
    fn encode<S: Isa>(simd: S, column: &[Self; TILE_COLS], run: &mut Run);
}

impl EightBit for i8 {
    fn routine(level: Level) -> Routine<Self> {
        with_isa!(octets level, simd => dot::routine(simd)).unwrap_or(portable::INTEGERS)
    }

    #[inline(always)]
    fn encode<S: Isa>(simd: S, column: &[Self; TILE_COLS], run: &mut Run) {
        if const { S::HAS_BYTE_DOT } {
            *run = bytemuck::cast(simd.with_complements(*column));
        } else {
            run.iter_mut().zip(column).for_each(|(wide, &x)| *wide = i16::from(x) as u16);
        }
    }
}

impl EightBit for E4m3 {
    fn routine(_: Level) -> Routine<Self> {
        portable::FLOATS
    }

    #[inline(always)]
    fn encode<S: Isa>(_: S, column: &[Self; TILE_COLS], run: &mut Run) {
        run.iter_mut().zip(column).for_each(|(wide, x)| *wide = (x.widen().to_bits() >> 16) as u16);
    }
}

pub(super) fn prepare<T: EightBit>(cpu: &Cpu, matrix: &TwoFour<T>) -> Preparation<T> {
    let (packed, routine) = (Packed::new(cpu, matrix)?, T::routine(cpu.level));
    let mut weights = Weights { starts: memory::zeroed(packed.strips())?, packed, routine };
    weights.find_starts();
    Ok(Box::new(weights))
}

struct Weights<T> {
    packed: Packed<T>,
    /// One for each strip.
    starts: Vec<Sums>,
    routine: Routine<T>,
}

impl<T: EightBit> Weights<T> {
    fn find_starts(&mut self) {
        for (strip, start) in self.starts.iter_mut().enumerate() {
            *start = (self.routine.start)(self.packed.strip(strip));
        }
    }
}
