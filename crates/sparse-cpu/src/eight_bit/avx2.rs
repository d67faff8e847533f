//! Exact `i8` sums in four instructions for 32 products.
//!
//! `vpmaddubsw` multiplies unsigned bytes by signed ones, and saturates the sum of each pair. So it
//! gets each weight's magnitude, of at most 128, and no pair can pass -32,768. The weight's sign has
//! to move to X, where -(-128) does not fit, but `!x = -x - 1` always does. A run therefore holds
//! each eight elements and then their complements, and the shuffle that picks a weight's element
//! picks the complement for a negative one. Starting a row's sum at the magnitudes of its negative
//! weights makes up the difference.

use std::arch::asm;
use std::arch::x86_64::*;

use bytemuck::{Zeroable, cast};

use super::{PANEL_WIDTH, Routine, Run, Step, Sums};
use crate::simd::prefetch;
use crate::two_four::packed::{QUADS, TILE_COLS, Tile};

pub(super) const ROUTINE: Routine<i8> = Routine { start, encode, add };

/// As many columns as have a register each for their sums.
const PASS_WIDTH: usize = PANEL_WIDTH / 2;
/// How many tiles are decoded at a time for a wide X.
const BATCH: usize = 12;
/// How far to read ahead, over all of a thread's streams.
const PREFETCH_TILES: usize = 24;

/// A quad of each row: its magnitudes, and which of a run's sixteen bytes each one multiplies.
#[derive(Clone, Copy, Zeroable)]
struct Decoded {
    magnitudes: __m256i,
    picks: __m256i,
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

#[target_feature(enable = "avx2")]
fn encode(columns: &[[i8; TILE_COLS]], runs: &mut [Run]) {
    for (run, &column) in runs.iter_mut().zip(columns) {
        let plain = _mm256_permute4x64_epi64::<0b11_01_10_00>(cast(column));
        let complement = _mm256_xor_si256(plain, _mm256_set1_epi8(-1));
        *run = cast([
            _mm256_unpacklo_epi64(plain, complement),
            _mm256_unpackhi_epi64(plain, complement),
        ]);
    }
}

#[target_feature(enable = "avx2")]
fn add(step: Step<'_, i8>, sums: &mut [Sums]) {
    match step.width {
        1 => add_narrow::<1, 4>(step, sums),
        2 => add_narrow::<2, 3>(step, sums),
        3 => add_narrow::<3, 2>(step, sums),
        _ => add_wide(step, sums),
    }
}

/// Takes `R` strips at a time, from as many streams, which draw more from memory than one.
#[target_feature(enable = "avx2")]
fn add_narrow<const N: usize, const R: usize>(step: Step<'_, i8>, stored: &mut [Sums]) {
    let (runs, stored) = (step.runs.as_chunks::<N>().0, stored.as_chunks_mut::<N>().0);
    let stream_len = stored.len().div_ceil(R);
    let ahead = PREFETCH_TILES / R;
    for first in 0..stream_len {
        // Strips past the end repeat the first, and are not stored.
        let mut streams = [step.strip(first); R];
        for (tiles, strip) in streams.iter_mut().zip((first..stored.len()).step_by(stream_len)) {
            *tiles = step.strip(strip);
        }
        let mut sums = [[_mm256_setzero_si256(); N]; R];
        for (index, runs) in runs.iter().enumerate() {
            for (sums, tiles) in sums.iter_mut().zip(&streams) {
                let tile = &tiles[index];
                prefetch_tile(tile, ahead);
                for quad in 0..QUADS {
                    add_quad(decode(tile, quad), quad, runs, sums);
                }
            }
        }
        for (stored, sums) in stored[first..].iter_mut().step_by(stream_len).zip(sums) {
            add_to(stored, sums);
        }
    }
}

/// Decodes into memory, which leaves the registers to the sums, and serves two passes.
#[target_feature(enable = "avx2")]
fn add_wide(step: Step<'_, i8>, sums: &mut [Sums]) {
    let width = step.width;
    let pass_width = width.div_ceil(width.div_ceil(PASS_WIDTH));
    let mut batch = [[Decoded::zeroed(); QUADS]; BATCH];
    for (strip, sums) in sums.chunks_exact_mut(width).enumerate() {
        let tiles = step.strip(strip);
        let ahead = if tiles.len() == step.strip_len { PREFETCH_TILES } else { 2 * step.strip_len };
        for (tiles, runs) in tiles.chunks(BATCH).zip(step.runs.chunks(BATCH * width)) {
            for (quads, tile) in batch.iter_mut().zip(tiles) {
                for (quad, decoded) in quads.iter_mut().enumerate() {
                    *decoded = decode(tile, quad);
                }
            }
            let (batch, later) = (&batch[..tiles.len()], tiles.as_ptr().wrapping_add(ahead));
            for (sums, first) in sums.chunks_mut(pass_width).zip([0, pass_width]) {
                macro_rules! pass {
                    ($($width:literal)*) => {
                        match sums.len() {
                            $($width => add_pass::<$width>(batch, later, &runs[first..], width, sums),)*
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
#[target_feature(enable = "avx2")]
fn add_pass<const N: usize>(
    batch: &[[Decoded; QUADS]],
    later: *const Tile<i8>,
    runs: &[Run],
    pitch: usize,
    stored: &mut [Sums],
) {
    prefetch(stored.as_ptr().wrapping_add(pitch));
    let mut sums = [_mm256_setzero_si256(); N];
    for (index, quads) in batch.iter().enumerate() {
        let runs =
            runs[index * pitch..].first_chunk().expect("each tile has a run for each column");
        prefetch_tile(later, index);
        for (quad, &decoded) in quads.iter().enumerate() {
            add_quad(decoded, quad, runs, &mut sums);
        }
    }
    add_to(stored, sums);
}

#[inline]
#[target_feature(enable = "avx2")]
fn decode(tile: &Tile<i8>, quad: usize) -> Decoded {
    let (plain, complement) = (_mm256_set1_epi32(0x0404_0000), _mm256_set1_epi32(0x0C0C_0808));
    let weights = cast(tile.quads[quad]);
    let positions = _mm256_srl_epi16(cast(tile.positions), _mm_cvtsi32_si128(2 * quad as i32));
    let group = _mm256_blendv_epi8(plain, complement, weights);
    let picks = _mm256_or_si256(group, _mm256_and_si256(positions, _mm256_set1_epi8(3)));
    Decoded { magnitudes: _mm256_abs_epi8(weights), picks }
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_quad<const N: usize>(
    weights: Decoded,
    quad: usize,
    runs: &[Run; N],
    sums: &mut [__m256i; N],
) {
    for (sum, run) in sums.iter_mut().zip(runs) {
        let x = _mm256_broadcastsi128_si256(cast(run.as_chunks::<8>().0[quad]));
        let pairs = _mm256_maddubs_epi16(weights.magnitudes, _mm256_shuffle_epi8(x, weights.picks));
        *sum = pin(_mm256_add_epi32(*sum, _mm256_madd_epi16(pairs, _mm256_set1_epi16(1))));
    }
}

#[inline]
#[target_feature(enable = "avx2")]
fn add_to<const N: usize>(stored: &mut [Sums], sums: [__m256i; N]) {
    for (stored, sum) in stored[..N].iter_mut().zip(sums) {
        *stored = cast(_mm256_add_epi32(cast(*stored), sum));
    }
}

/// Keeps a sum in its register and its place. The compiler would reorder the additions, load ahead
/// and spill.
#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut sum: __m256i) -> __m256i {
    // SAFETY: there is no instruction.
    unsafe { asm!("/* {} */", inout(ymm_reg) sum, options(nostack, preserves_flags)) };
    sum
}

#[inline(always)]
fn prefetch_tile(first: *const Tile<i8>, index: usize) {
    for offset in [0, 64, 128] {
        prefetch(first.wrapping_add(index).wrapping_byte_add(offset));
    }
}
