//! What the kernels share that give each of sixteen rows a lane, and broadcast X.
//!
//! A **strip** is sixteen rows, and a **tile** is some adjacent columns of a strip. A tile is read in
//! **steps**, each a vector with one 32-bit word of weights for every row. So a step holds one column
//! as floats, two of `bf16` or four of `i8`, and one instruction multiplies it by a word of X.
//!
//! A [`Source`] says how the steps are stored, and a [`Dot`] how they are multiplied. Against a narrow
//! X, steps are multiplied as they are decoded. Against a wide one, a slice of a strip is decoded once
//! into L1, and then meets every panel of X there.
//!
//! Each sum is added in one order, whatever the width or the threads.

mod cost;
mod dot;
mod exact;
mod geometry;
mod input;
mod narrow;
mod product;
#[cfg(test)]
mod tests;
mod wide;

use std::ops::Range;

use sparse_format::Dtype;

pub(crate) use self::cost::{positions, work};
pub(crate) use self::dot::{Bytes, Decoded, Dense, Dot, Floats, Pairs, splat};
pub(crate) use self::geometry::{STRIP_ROWS, TILE_COLS};
pub(crate) use self::product::Strips;
use crate::Cpu;
use crate::simd::{InstructionSet, Isa, Stored};

/// A matrix's tiles. Its zeros of padding may meet X, and so may those of its fill if X is finite.
pub(crate) trait Source: Send + Sync + 'static {
    type Weight: Stored<Accumulator = f32>;
    type Dot: Dot;
    /// A place among the tiles of a strip.
    type Cursor: Copy;

    /// Whether a strip may lack some of its tiles.
    const SKIPS: bool = false;

    fn bytes(&self) -> usize;

    fn held_bytes(&self) -> usize;

    /// Takes the values in the order of the matrix that it was made from.
    fn write_values(&mut self, cpu: &Cpu, values: &[Self::Weight]);

    /// The strip's first tile, and how many it has.
    fn start(&self, strip: usize) -> (Self::Cursor, usize);

    /// Which tile of the strip's full width is at the cursor, after `passed` others.
    ///
    /// # Safety
    /// The cursor is at the start of a tile. `visit` asks the same.
    #[inline(always)]
    unsafe fn index(_cursor: Self::Cursor, passed: usize) -> usize {
        passed
    }

    /// A tile of zeros, if it [`SKIPS`](Self::SKIPS).
    fn blank() -> Self::Cursor {
        unreachable!("its strips are of one length")
    }

    /// The memory that is read next.
    fn address(cursor: Self::Cursor) -> *const u8;

    /// The last step leaves the cursor at the next tile.
    ///
    /// # Safety
    /// The cursor is within a tile, of which it has read just the steps before this one.
    unsafe fn decode<S: Isa>(simd: S, cursor: &mut Self::Cursor, step: usize) -> Decoded<S>;

    /// Gives each of a tile's entries, by its row and column in the tile, and moves to the next tile.
    /// `corner` is the tile's first row and column in the matrix.
    unsafe fn visit(
        &self,
        cursor: &mut Self::Cursor,
        corner: (usize, usize),
        entry: &mut dyn FnMut(usize, usize, f32),
    );
}

/// The kinds of [`Dense`] arithmetic.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Arithmetic {
    Floats,
    Pairs,
    Bytes,
}

impl Arithmetic {
    /// The fastest for these types.
    pub fn of(dtype: Dtype, input: Dtype, instruction_set: &InstructionSet) -> Self {
        match (dtype, input) {
            (Dtype::I8, Dtype::I8) => Self::Bytes,
            (Dtype::Bf16, Dtype::Bf16) if instruction_set.dots_pairs => Self::Pairs,
            _ => Self::Floats,
        }
    }

    /// The columns in a step.
    pub fn depth(self) -> f64 {
        match self {
            Self::Floats => 1.0,
            Self::Pairs => 2.0,
            Self::Bytes => 4.0,
        }
    }
}

/// Makes a packer, for the listed types, of a function that takes a packer's arguments and is generic
/// over the weights and a [`Dense`] arithmetic. It chooses as [`Arithmetic::of`] does.
macro_rules! by_arithmetic {
    (bf16, i8 $(, $floats:ident)* => $($prepare:ident)::+) => {{
        use $crate::runtime::strips::{Bytes, Floats, Pairs};
        use $($prepare)::+ as prepare;
        sparse_format::backend::PerType {
            bf16: Some(|cpu, matrix, purpose| match cpu.level.instruction_set().dots_pairs {
                true => prepare::<_, Pairs<true>>(cpu, matrix, purpose),
                false => prepare::<_, Floats>(cpu, matrix, purpose),
            }),
            i8: Some(|cpu, matrix, purpose| match cpu.level.instruction_set().has_extended_bytes {
                true => prepare::<_, Bytes<{ cfg!(target_arch = "aarch64") }>>(cpu, matrix, purpose),
                false => prepare::<_, Bytes<false>>(cpu, matrix, purpose),
            }),
            ..sparse_format::per_type!($($floats),* => |cpu, matrix, purpose| prepare::<_, Floats>(cpu, matrix, purpose))
        }
    }};
}
pub(crate) use by_arithmetic;

/// The rows of a matrix of `rows` that these strips hold.
pub(crate) fn rows_of(strips: Range<usize>, rows: usize) -> Range<usize> {
    strips.start * STRIP_ROWS..rows.min(strips.end * STRIP_ROWS)
}

/// Cuts `all` into the pieces between these offsets, which start at 0, for each strip to have its own.
pub(crate) fn split_at_offsets<'a, E>(
    mut all: &'a mut [E],
    offsets: &'a [usize],
) -> impl ExactSizeIterator<Item = (usize, &'a mut [E])> {
    let piece =
        move |ends: &[usize]| all.split_off_mut(..ends[1] - ends[0]).expect("the offsets fit");
    offsets.windows(2).map(piece).enumerate()
}
