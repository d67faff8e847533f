//! `2:4-8bit` and `2:4-bf16`: sixteen rows in the lanes, each picking its elements of X by a shuffle,
//! and then one dot product for four kept bytes or two kept `bf16`s.
//!
//! Suits    any width: `i8` everywhere, and `bf16` where the processor multiplies pairs.
//! Layout   strips of tiles of 32 columns. A tile is a vector of positions, and then its steps.
//! Numerics `i8` sums are exact, and `bf16` sums are in a fixed order. A dropped position is never picked.

use std::marker::PhantomData;

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd::{Bytes as _, u8x64, u16x32};
use sparse_format::{Element, Shape, TwoFour, bf16};

use super::geometry::TILE_COLS;
use crate::Cpu;
use crate::kernels::Preparation;
use crate::runtime::memory::{held, zeroed_huge_pages};
use crate::runtime::pool;
use crate::runtime::strips::{
    Bytes, Decoded, Dot, Pairs, STRIP_ROWS, Source, Strips, rows_of, splat,
};
use crate::simd::{Isa, Words, vector};

const KEPT: usize = TILE_COLS / 2;

pub(super) fn prepare_bytes(cpu: &Cpu, matrix: &TwoFour<i8>) -> Preparation {
    match cpu.level.instruction_set().has_extended_bytes {
        true => prepare::<Picked<Bytes<{ cfg!(target_arch = "aarch64") }>>>(cpu, matrix),
        false => prepare::<Picked<Bytes<false>>>(cpu, matrix),
    }
}

pub(super) fn prepare_pairs(cpu: &Cpu, matrix: &TwoFour<bf16>) -> Preparation {
    match cpu.level.instruction_set().dots_pairs {
        true => prepare::<Picked<Pairs<true>>>(cpu, matrix),
        false => prepare::<Picked<Pairs<false>>>(cpu, matrix),
    }
}

/// Arithmetic whose decoded steps are the weights, and the bytes of X that they pick.
struct Picked<D>(PhantomData<D>);

trait Picks: Dot {
    /// The kept values in a word.
    const DEPTH: usize = KEPT / Self::STEPS;

    /// `positions` has a lane for each weight of a step, with two bits for each step.
    fn decode<S: Isa>(simd: S, weights: Line, positions: Line, step: usize) -> Decoded<S>;
}

#[inline(always)]
fn pick<S: Isa>(x: Words<S>, picks: Words<S>) -> Words<S> {
    x.swizzle_dyn_within_blocks(picks.bitcast::<u8x64<S>>())
}

impl<const EXTENDED: bool> Dot for Picked<Bytes<EXTENDED>> {
    type Input = i8;
    /// Each step's eight elements, and then their complements for the weights that need those.
    type Run = [[i8; 16]; 4];
    const COLS: usize = TILE_COLS;
    const STEPS: usize = 4;
    const PICKS: bool = true;

    #[inline(always)]
    fn encode<S: Isa>(_: S, x: &[i8]) -> Self::Run {
        let mut run = [[0_u64; 2]; 4];
        for (both, eight) in run.iter_mut().zip(x.as_chunks::<8>().0) {
            let plain = cast(eight.map(Bytes::<EXTENDED>::encode_byte::<S>));
            *both = [plain, !plain];
        }
        cast(run)
    }

    #[inline(always)]
    unsafe fn add<S: Isa>(
        simd: S,
        [weights, picks]: Decoded<S>,
        x: &Self::Run,
        step: usize,
        sums: Words<S>,
    ) -> Words<S> {
        // SAFETY: our caller vouches for the instruction.
        unsafe { Bytes::<EXTENDED>::dot(simd, weights, pick(splat(simd, x[step]), picks), sums) }
    }
}

impl<const EXTENDED: bool> Picks for Picked<Bytes<EXTENDED>> {
    #[inline(always)]
    fn decode<S: Isa>(simd: S, weights: Line, positions: Line, step: usize) -> Decoded<S> {
        let [weights, signs] = Bytes::<EXTENDED>::decode(simd, cast(weights));
        let positions = vector::<S, Words<S>>(simd, positions) >> (2 * step as u32) & 0x0303_0303;
        [weights, positions | 0x0404_0000 | signs & 0x0808_0808]
    }
}

impl<const NATIVE: bool> Dot for Picked<Pairs<NATIVE>> {
    type Input = bf16;
    type Run = [[bf16; 4]; 8];
    const COLS: usize = TILE_COLS;
    const STEPS: usize = 8;
    const FLUSHES: bool = NATIVE;
    const PICKS: bool = true;

    #[inline(always)]
    fn encode<S: Isa>(_: S, x: &[bf16]) -> Self::Run {
        bytemuck::cast_slice(x)[0]
    }

    #[inline(always)]
    unsafe fn add<S: Isa>(
        simd: S,
        [weights, picks]: Decoded<S>,
        x: &Self::Run,
        step: usize,
        sums: Words<S>,
    ) -> Words<S> {
        // SAFETY: our caller vouches for the instruction.
        unsafe { Pairs::<NATIVE>::dot(simd, weights, pick(splat(simd, x[step]), picks), sums) }
    }
}

impl<const NATIVE: bool> Picks for Picked<Pairs<NATIVE>> {
    /// Position `p` is bytes `2p` and `2p + 1`.
    #[inline(always)]
    fn decode<S: Isa>(simd: S, weights: Line, positions: Line, step: usize) -> Decoded<S> {
        let positions = vector::<S, u16x32<S>>(simd, positions) >> (2 * step as u32) & 3;
        [vector(simd, weights), (positions * 0x0202 + 0x0100).bitcast()]
    }
}

/// A word for each row of a strip.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct Line([u32; STRIP_ROWS]);

/// Padding is a zero weight at a position past the last column, where the packed X is zero too.
struct Packed<D> {
    shape: Shape,
    lines: Vec<Line>,
    arithmetic: PhantomData<D>,
}

fn prepare<D: Picks>(cpu: &Cpu, matrix: &TwoFour<D::Input>) -> Preparation {
    let (shape, indices) = (matrix.shape(), matrix.masks().to_indices()?);
    let strip_len = indices.words_per_row();
    let lines = zeroed_huge_pages(shape.rows().div_ceil(STRIP_ROWS) * strip_len * (1 + D::STEPS))?;
    let mut packed = Packed::<D> { shape, lines, arithmetic: PhantomData };
    packed.for_each_row(cpu, |row, tile, lines| {
        let word = indices.words()[row * strip_len + tile];
        let moved = |slot| (word >> (2 * slot) & 3) << Packed::<D>::bit_of(slot);
        lines[0].0[row % STRIP_ROWS] = (0..KEPT).map(moved).sum();
    });
    Strips::boxed(cpu, shape, packed, matrix.values())
}

impl<D: Picks> Packed<D> {
    fn strip_len(&self) -> usize {
        self.shape.cols().div_ceil(TILE_COLS)
    }

    /// Where the position of a tile's kept value lies in its row's word.
    #[inline(always)]
    fn bit_of(slot: usize) -> usize {
        slot % D::DEPTH * (32 / D::DEPTH) + slot / D::DEPTH * 2
    }

    /// Calls `visit` with each row of each tile, the tile's place in its strip, and its lines.
    fn for_each_row(&mut self, cpu: &Cpu, visit: impl Fn(usize, usize, &mut [Line]) + Sync) {
        let (rows, strip_lines) = (self.shape.rows(), self.strip_len() * (1 + D::STEPS));
        let threads = pool::threads_for(self.lines.len() * STRIP_ROWS, cpu.threads());
        pool::for_each(
            threads,
            self.lines.chunks_mut(strip_lines.max(1)).enumerate(),
            |(strip, lines)| {
                for (tile, lines) in lines.chunks_exact_mut(1 + D::STEPS).enumerate() {
                    rows_of(strip..strip + 1, rows).for_each(|row| visit(row, tile, lines));
                }
            },
        );
    }
}

/// The tile's first line, and the next to be read.
type Cursor = [*const Line; 2];

impl<D: Picks> Source for Packed<D> {
    type Weight = D::Input;
    type Dot = D;
    type Cursor = Cursor;

    fn bytes(&self) -> usize {
        size_of_val(self.lines.as_slice())
    }

    fn held_bytes(&self) -> usize {
        held(&self.lines)
    }

    fn write_values(&mut self, cpu: &Cpu, values: &[D::Input]) {
        let row_len = self.shape.cols() / 2;
        self.for_each_row(cpu, |row, tile, lines| {
            let rest = &values[row * row_len..][tile * KEPT..row_len];
            let kept: [_; KEPT] = match rest.first_chunk() {
                Some(whole) => *whole,
                None => std::array::from_fn(|slot| rest.get(slot).copied().unwrap_or_default()),
            };
            for (line, &word) in lines[1..].iter_mut().zip(bytemuck::cast_slice(&kept)) {
                line.0[row % STRIP_ROWS] = u32::from_ne_bytes(word);
            }
        });
    }

    #[inline(always)]
    fn start(&self, strip: usize) -> (Cursor, usize) {
        ([self.lines[strip * self.strip_len() * (1 + D::STEPS)..].as_ptr(); 2], self.strip_len())
    }

    #[inline(always)]
    fn address([_, next]: Cursor) -> *const u8 {
        next.cast()
    }

    #[inline(always)]
    unsafe fn decode<S: Isa>(simd: S, [first, next]: &mut Cursor, step: usize) -> Decoded<S> {
        // SAFETY: a tile has a line of positions, and one for each step.
        unsafe {
            if step == 0 {
                (*first, *next) = (*next, next.add(1));
            }
            *next = next.add(1);
            D::decode(simd, *next.sub(1), **first, step)
        }
    }

    unsafe fn visit(
        &self,
        [_, next]: &mut Cursor,
        _: (usize, usize),
        entry: &mut dyn FnMut(usize, usize, f32),
    ) {
        // SAFETY: as above.
        let lines = unsafe { std::slice::from_raw_parts(*next, 1 + D::STEPS) };
        for (place, weight) in bytemuck::cast_slice::<_, D::Input>(&lines[1..]).iter().enumerate() {
            let word = place / D::DEPTH;
            let (row, slot) = (word % STRIP_ROWS, word / STRIP_ROWS * D::DEPTH + place % D::DEPTH);
            let position = lines[0].0[row] >> Self::bit_of(slot) & 3;
            entry(row, slot / 2 * 4 + position as usize, weight.widen());
        }
        *next = lines.as_ptr_range().end;
    }
}
