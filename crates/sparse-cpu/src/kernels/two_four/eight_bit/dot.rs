//! Exact `i8` sums in four instructions for 32 products.
//!
//! [`Isa::dot_bytes`] multiplies unsigned bytes by signed ones, as `vpmaddubsw` does, so it gets each
//! weight's magnitude. The weight's sign has to move to X, where -(-128) does not fit, but
//! `!x = -x - 1` always does. A run therefore holds each eight elements and then their complements,
//! and the shuffle that picks a weight's element picks the complement for a negative one. Starting a
//! row's sum at the magnitudes of its negative weights makes up the difference.

use bytemuck::cast;
use fearless_simd::prelude::*;
use fearless_simd::{i32x8, u8x32};

use super::{PANEL_WIDTH, Routine, Run, Step, Sums};
use crate::kernels::two_four::geometry::QUADS;
use crate::kernels::two_four::pack::Tile;
use crate::simd::{Isa, Level, on_octets, prefetch};

/// As many columns as have a register each for their sums.
const PASS_WIDTH: usize = PANEL_WIDTH / 2;
/// How many tiles are decoded at a time for a wide X.
const BATCH: usize = 12;
/// How far to read ahead, over all of a thread's streams.
const PREFETCH_TILES: usize = 24;

/// A quad of each row: its magnitudes, and which of a run's sixteen bytes each one multiplies.
type Decoded<S> = [u8x32<S>; 2];

pub(super) fn routine<S: Isa>(_: S) -> Option<Routine<i8>> {
    let add = |level: Level, step: Step<'_, i8>, sums: &mut [Sums]| on_octets!(level, simd => add(simd, step, sums));
    S::HAS_BYTE_DOT.then_some(Routine { start, add })
}

fn start(tiles: &[Tile<i8>]) -> Sums {
    let mut slots = [0_u32; 32];
    for tile in tiles {
        let mut short = [0_u16; 32];
        for quads in &tile.quads {
            for (sum, weight) in short.iter_mut().zip(quads.as_flattened()) {
                *sum += u16::from((*weight).min(0).unsigned_abs());
            }
        }
        slots.iter_mut().zip(short).for_each(|(sum, short)| *sum += u32::from(short));
    }
    std::array::from_fn(|row| slots[4 * row..][..4].iter().sum())
}

#[inline(always)]
fn add<S: Isa>(simd: S, step: Step<'_, i8>, sums: &mut [Sums]) {
    // The constant keeps the loops from being compiled where `routine` does not offer them.
    if const { S::HAS_BYTE_DOT } {
        match step.width {
            1 => add_narrow::<S, 1, 4>(simd, step, sums),
            2 => add_narrow::<S, 2, 3>(simd, step, sums),
            3 => add_narrow::<S, 3, 2>(simd, step, sums),
            _ => add_wide(simd, step, sums),
        }
    }
}

/// Takes `R` strips at a time, from as many streams, which draw more from memory than one.
#[inline(always)]
fn add_narrow<S: Isa, const N: usize, const R: usize>(
    simd: S,
    step: Step<'_, i8>,
    stored: &mut [Sums],
) {
    let (runs, stored) = (step.runs.as_chunks::<N>().0, stored.as_chunks_mut::<N>().0);
    let stream_len = stored.len().div_ceil(R);
    let ahead = PREFETCH_TILES / R;
    for first in 0..stream_len {
        // Strips past the end repeat the first, and are not stored.
        let mut streams = [step.strip(first); R];
        for (tiles, strip) in streams.iter_mut().zip((first..stored.len()).step_by(stream_len)) {
            *tiles = step.strip(strip);
        }
        let mut sums = [[i32x8::splat(simd, 0); N]; R];
        for (index, runs) in runs.iter().enumerate() {
            for (sums, tiles) in sums.iter_mut().zip(&streams) {
                let tile = &tiles[index];
                prefetch_tile(tile, ahead);
                for quad in 0..QUADS {
                    add_quad(simd, decode(simd, tile, quad), quad, runs, sums);
                }
            }
        }
        for (stored, sums) in stored[first..].iter_mut().step_by(stream_len).zip(sums) {
            add_to(simd, stored, sums);
        }
    }
}

/// Decodes into memory, which leaves the registers to the sums, and serves two passes.
#[inline(always)]
fn add_wide<S: Isa>(simd: S, step: Step<'_, i8>, sums: &mut [Sums]) {
    let width = step.width;
    let pass_width = width.div_ceil(width.div_ceil(PASS_WIDTH));
    let mut batch = [[[u8x32::splat(simd, 0); 2]; QUADS]; BATCH];
    for (strip, sums) in sums.chunks_exact_mut(width).enumerate() {
        let tiles = step.strip(strip);
        let ahead = if tiles.len() == step.strip_len { PREFETCH_TILES } else { 2 * step.strip_len };
        for (tiles, runs) in tiles.chunks(BATCH).zip(step.runs.chunks(BATCH * width)) {
            for (quads, tile) in batch.iter_mut().zip(tiles) {
                for (quad, decoded) in quads.iter_mut().enumerate() {
                    *decoded = decode(simd, tile, quad);
                }
            }
            let (batch, later) = (&batch[..tiles.len()], tiles.as_ptr().wrapping_add(ahead));
            for (sums, first) in sums.chunks_mut(pass_width).zip([0, pass_width]) {
                macro_rules! pass {
                    ($($width:literal)*) => {
                        match sums.len() {
                            $($width => add_pass::<S, $width>(simd, batch, later, &runs[first..], width, sums),)*
                            other => unreachable!("no pass has {other} columns"),
                        }
                    };
                }
                pass!(4 5 6 7 8 9 10 11 12);
            }
        }
    }
}

/// Each tile's runs start `pitch` after the last one's. Asks for as many tiles from `later` on.
#[inline(always)]
fn add_pass<S: Isa, const N: usize>(
    simd: S,
    batch: &[[Decoded<S>; QUADS]],
    later: *const Tile<i8>,
    runs: &[Run],
    pitch: usize,
    stored: &mut [Sums],
) {
    prefetch(stored.as_ptr().wrapping_add(pitch));
    let mut sums = [i32x8::splat(simd, 0); N];
    for (index, quads) in batch.iter().enumerate() {
        let runs =
            runs[index * pitch..].first_chunk().expect("each tile has a run for each column");
        prefetch_tile(later, index);
        for (quad, &decoded) in quads.iter().enumerate() {
            add_quad(simd, decoded, quad, runs, &mut sums);
        }
    }
    add_to(simd, stored, sums);
}

#[inline(always)]
fn decode<S: Isa>(simd: S, tile: &Tile<i8>, quad: usize) -> Decoded<S> {
    simd.decode_bytes(cast(tile.quads[quad]), cast(tile.positions), 2 * quad)
}

#[inline(always)]
fn add_quad<S: Isa, const N: usize>(
    simd: S,
    weights: Decoded<S>,
    quad: usize,
    runs: &[Run; N],
    sums: &mut [i32x8<S>; N],
) {
    for (sum, run) in sums.iter_mut().zip(runs) {
        *sum = simd.pin(simd.dot_bytes(weights, cast(run.as_chunks::<8>().0[quad]), *sum));
    }
}

#[inline(always)]
fn add_to<S: Isa, const N: usize>(simd: S, stored: &mut [Sums], sums: [i32x8<S>; N]) {
    for (stored, sum) in stored[..N].iter_mut().zip(sums) {
        *stored = cast((i32x8::load_array(simd, cast(*stored)) + sum).to_array());
    }
}

#[inline(always)]
fn prefetch_tile(first: *const Tile<i8>, index: usize) {
    for offset in [0, 64, 128] {
        prefetch(first.wrapping_add(index).wrapping_byte_add(offset));
    }
}
