//! The ways to multiply a step by a word of X.

use bytemuck::{Pod, cast};
use fearless_simd::prelude::*;
use fearless_simd::{Bytes as _, f32x16, i8x64};
use sparse_format::bf16;

use super::{STRIP_ROWS, TILE_COLS};
use crate::simd::{ByteDot, Isa, Packed, Stored, WORDS, Words, vector};

/// A step that is ready to be multiplied. Some arithmetic needs a second vector beside the weights.
pub(crate) type Decoded<S> = [Words<S>; 2];

pub(crate) trait Dot: Send + Sync + 'static {
    /// What X is converted to. Sums are `i32` for `i8`, and otherwise `f32`.
    type Input: Stored<Accumulator = f32>;
    /// What one tile meets of one column of X.
    type Run: Pod + Send + Sync;

    /// The columns of a tile, and its steps.
    const COLS: usize;
    const STEPS: usize;
    /// Whether it needs [`Isa::dot_pairs`], which takes a subnormal number for zero.
    const FLUSHES: bool = false;
    /// Whether a step decodes to two vectors.
    const PICKS: bool = false;

    /// Takes `COLS` elements of X.
    fn encode<S: Isa>(simd: S, x: &[Self::Input]) -> Self::Run;

    /// Adds a step's products, and any error that does not depend on X.
    ///
    /// # Safety
    /// The level has the instructions that the arithmetic was chosen for.
    unsafe fn add<S: Isa>(
        simd: S,
        weights: Decoded<S>,
        x: &Self::Run,
        step: usize,
        sums: Words<S>,
    ) -> Words<S>;
}

/// Arithmetic on tiles of [`TILE_COLS`] columns that have a weight at each position.
pub(crate) trait Dense: Dot {
    /// The columns in a step.
    const DEPTH: usize = TILE_COLS / Self::STEPS;

    /// Where a tile's element lies among the weights of its steps.
    #[inline(always)]
    fn place(row: usize, col: usize) -> usize {
        (col / Self::DEPTH * STRIP_ROWS + row) * Self::DEPTH + col % Self::DEPTH
    }

    /// The row and column of a place.
    #[inline(always)]
    fn position(place: usize) -> (usize, usize) {
        let word = place / Self::DEPTH;
        (word % STRIP_ROWS, word / STRIP_ROWS * Self::DEPTH + place % Self::DEPTH)
    }

    /// # Safety
    /// A step of weights can be read, and `T` is a type that the arithmetic was chosen for.
    unsafe fn load<T: Stored<Accumulator = f32>, S: Isa>(simd: S, weights: *const T) -> Decoded<S>;

    /// # Safety
    /// As for `load` and [`Isa::expand`].
    unsafe fn expand<T: Stored<Accumulator = f32>, S: Isa>(
        simd: S,
        values: &mut Packed<T>,
        mask: *const u8,
    ) -> Decoded<S>;
}

/// `part` over and over. It has 4, 8 or 16 bytes.
#[inline(always)]
pub(crate) fn splat<S: Isa, P: Pod>(simd: S, part: P) -> Words<S> {
    match size_of::<P>() {
        4 => Words::splat(simd, cast(part)),
        8 => fearless_simd::u64x8::splat(simd, cast(part)).bitcast(),
        _ => Words::block_splat(vector(simd, part)),
    }
}

#[inline(always)]
fn mul_add<S: Isa>(left: Words<S>, right: Words<S>, sums: Words<S>) -> Words<S> {
    let [left, right, sums]: [f32x16<S>; 3] = [left.bitcast(), right.bitcast(), sums.bitcast()];
    left.mul_add(right, sums).bitcast()
}

/// Weights of any type, widened to `f32`, against an X that is too.
pub(crate) struct Floats;

impl Dot for Floats {
    type Input = f32;
    type Run = [f32; TILE_COLS];
    const COLS: usize = TILE_COLS;
    const STEPS: usize = TILE_COLS;

    #[inline(always)]
    fn encode<S: Isa>(_: S, x: &[f32]) -> Self::Run {
        *x.first_chunk().expect("it is given a tile's")
    }

    #[inline(always)]
    unsafe fn add<S: Isa>(
        simd: S,
        [weights, _]: Decoded<S>,
        x: &Self::Run,
        step: usize,
        sums: Words<S>,
    ) -> Words<S> {
        mul_add(weights, f32x16::splat(simd, x[step]).bitcast(), sums)
    }
}

impl Dense for Floats {
    #[inline(always)]
    unsafe fn load<T: Stored<Accumulator = f32>, S: Isa>(simd: S, weights: *const T) -> Decoded<S> {
        // SAFETY: our caller vouches for them.
        [simd.load_sixteen::<T>(unsafe { &*weights.cast() }).bitcast(); 2]
    }

    #[inline(always)]
    unsafe fn expand<T: Stored<Accumulator = f32>, S: Isa>(
        simd: S,
        values: &mut Packed<T>,
        mask: *const u8,
    ) -> Decoded<S> {
        // SAFETY: our caller vouches for them.
        [unsafe { simd.expand_floats(values, mask) }.bitcast(); 2]
    }
}

/// Pairs of `bf16`: by their own instruction if `NATIVE`, or else as two products of floats.
pub(crate) struct Pairs<const NATIVE: bool>;

impl<const NATIVE: bool> Pairs<NATIVE> {
    /// # Safety
    /// As for [`Dot::add`].
    #[inline(always)]
    pub unsafe fn dot<S: Isa>(simd: S, weights: Words<S>, x: Words<S>, sums: Words<S>) -> Words<S> {
        if NATIVE {
            // SAFETY: our caller vouches for the instruction.
            return unsafe { simd.dot_pairs(weights, x, sums) };
        }
        let (first, second) = ([weights << 16, x << 16], [weights & !0xffff, x & !0xffff]);
        mul_add(second[0], second[1], mul_add(first[0], first[1], sums))
    }
}

impl<const NATIVE: bool> Dot for Pairs<NATIVE> {
    type Input = bf16;
    type Run = [[bf16; 2]; TILE_COLS / 2];
    const COLS: usize = TILE_COLS;
    const STEPS: usize = TILE_COLS / 2;
    const FLUSHES: bool = NATIVE;

    #[inline(always)]
    fn encode<S: Isa>(_: S, x: &[bf16]) -> Self::Run {
        bytemuck::cast_slice(x)[0]
    }

    #[inline(always)]
    unsafe fn add<S: Isa>(
        simd: S,
        [weights, _]: Decoded<S>,
        x: &Self::Run,
        step: usize,
        sums: Words<S>,
    ) -> Words<S> {
        // SAFETY: our caller vouches for the instruction.
        unsafe { Self::dot(simd, weights, splat(simd, x[step]), sums) }
    }
}

impl<const NATIVE: bool> Dense for Pairs<NATIVE> {
    #[inline(always)]
    unsafe fn load<T: Stored, S: Isa>(simd: S, weights: *const T) -> Decoded<S> {
        // SAFETY: our caller vouches for them.
        [vector(simd, unsafe { *weights.cast::<[T; 2 * WORDS]>() }); 2]
    }

    #[inline(always)]
    unsafe fn expand<T: Stored, S: Isa>(
        simd: S,
        values: &mut Packed<T>,
        mask: *const u8,
    ) -> Decoded<S> {
        // SAFETY: our caller vouches for them.
        [vector(simd, unsafe { simd.expand::<T, { 2 * WORDS }>(values, mask) }); 2]
    }
}

/// Exact sums of `i8`, by [`Isa::dot_bytes_extended`] if `EXTENDED`.
///
/// Most instructions want one operand unsigned. Where any will do, that is X plus 128. Where it must
/// be at most 128, it is the weight's magnitude. The weight's sign then has to move to X, where
/// -(-128) does not fit, but `!x = -x - 1` always does. Either way a sum is off by what an X of zeros
/// would give, so it starts from the negative of that.
pub(crate) struct Bytes<const EXTENDED: bool>;

impl<const EXTENDED: bool> Bytes<EXTENDED> {
    /// The form in which the weights are multiplied, and all ones in each that needs `!x`.
    #[inline(always)]
    pub fn decode<S: Isa>(simd: S, weights: [i8; 4 * WORDS]) -> Decoded<S> {
        let weights: i8x64<S> = vector(simd, weights);
        match S::BYTE_DOT {
            ByteDot::Magnitudes => [weights.abs().bitcast(), (weights >> 7).bitcast()],
            _ => [weights.bitcast(), Words::splat(simd, 0)],
        }
    }

    #[inline(always)]
    pub fn encode_byte<S: Isa>(x: i8) -> i8 {
        if matches!(S::BYTE_DOT, ByteDot::Unsigned) { x ^ i8::MIN } else { x }
    }

    /// # Safety
    /// As for [`Dot::add`].
    #[inline(always)]
    pub unsafe fn dot<S: Isa>(simd: S, weights: Words<S>, x: Words<S>, sums: Words<S>) -> Words<S> {
        match S::BYTE_DOT {
            // SAFETY: our caller vouches for the instruction.
            _ if EXTENDED => unsafe { simd.dot_bytes_extended(weights, x, sums) },
            ByteDot::Unsigned => simd.dot_bytes(x, weights, sums),
            _ => simd.dot_bytes(weights, x, sums),
        }
    }
}

impl<const EXTENDED: bool> Dot for Bytes<EXTENDED> {
    type Input = i8;
    type Run = [[i8; 4]; TILE_COLS / 4];
    const COLS: usize = TILE_COLS;
    const STEPS: usize = TILE_COLS / 4;

    #[inline(always)]
    fn encode<S: Isa>(_: S, x: &[i8]) -> Self::Run {
        cast::<[i8; TILE_COLS], _>(std::array::from_fn(|at| Self::encode_byte::<S>(x[at])))
    }

    #[inline(always)]
    unsafe fn add<S: Isa>(
        simd: S,
        [weights, signs]: Decoded<S>,
        x: &Self::Run,
        step: usize,
        sums: Words<S>,
    ) -> Words<S> {
        let x = splat(simd, x[step]);
        let x = if matches!(S::BYTE_DOT, ByteDot::Magnitudes) { x ^ signs } else { x };
        // SAFETY: our caller vouches for the instruction.
        unsafe { Self::dot(simd, weights, x, sums) }
    }
}

impl<const EXTENDED: bool> Dense for Bytes<EXTENDED> {
    #[inline(always)]
    unsafe fn load<T: Stored, S: Isa>(simd: S, weights: *const T) -> Decoded<S> {
        // SAFETY: our caller vouches for them.
        Self::decode(simd, unsafe { *weights.cast() })
    }

    #[inline(always)]
    unsafe fn expand<T: Stored, S: Isa>(
        simd: S,
        values: &mut Packed<T>,
        mask: *const u8,
    ) -> Decoded<S> {
        // SAFETY: our caller vouches for them.
        Self::decode(simd, cast(unsafe { simd.expand::<T, { 4 * WORDS }>(values, mask) }))
    }
}

/// How many of a [`Decoded`]'s vectors the arithmetic reads.
pub(super) const fn parts<D: Dot, S: Isa>() -> usize {
    let has_signs = size_of::<D::Input>() == 1 && matches!(S::BYTE_DOT, ByteDot::Magnitudes);
    if D::PICKS || has_signs { 2 } else { 1 }
}

/// Whether the arithmetic is ever chosen for this instruction set. If not, nothing is compiled.
pub(super) const fn occurs<D: Dot, S: Isa>() -> bool {
    !D::FLUSHES || S::MAY_DOT_PAIRS
}
