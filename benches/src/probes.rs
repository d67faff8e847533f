//! Loops that do nothing but move bytes, or nothing but multiply and add.

use std::hint::black_box;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, f32x8, u32x8};

/// A cache line.
pub type Line = [[u32; 8]; 2];

/// One pass that reads every line of one buffer, and meanwhile writes every line of another.
pub type Mover = fn(&[Line], &mut [Line]);

/// How many streams the prefetchers like best varies, and so does the size from which stores had
/// better pass the caches by.
pub const MOVERS: [Mover; 6] = [
    pass::<1, false>,
    pass::<2, false>,
    pass::<4, false>,
    pass::<1, true>,
    pass::<2, true>,
    pass::<4, true>,
];

/// Few enough for a step's loads and stores to be in flight together.
const LINES_PER_STEP: usize = 32;

fn pass<const STREAMS: usize, const BYPASS: bool>(input: &[Line], output: &mut [Line]) {
    dispatch!(Level::new(), simd => pass_on::<_, STREAMS, BYPASS>(simd, input, output));
}

#[inline(always)]
fn pass_on<S: Simd, const STREAMS: usize, const BYPASS: bool>(
    simd: S,
    input: &[Line],
    output: &mut [Line],
) {
    let length = input.len().div_ceil(STREAMS);
    let streams: [_; STREAMS] = std::array::from_fn(|stream| {
        &input[(stream * length).min(input.len() - length)..][..length]
    });
    let steps = (input.len() + output.len()).div_ceil(LINES_PER_STEP).max(1);
    // Each step's share of the lines, in fixed point.
    let paces = [length, output.len()].map(|lines| (lines << 24).div_ceil(steps));
    let mut sums = [[u32x8::splat(simd, 0); 2]; STREAMS];
    for step in 0..steps {
        let share = |pace: usize, lines: usize| {
            ((step * pace) >> 24).min(lines)..(((step + 1) * pace) >> 24).min(lines)
        };
        for line in share(paces[0], length) {
            for (sums, stream) in sums.iter_mut().zip(streams) {
                sums[0] ^= u32x8::from_slice(simd, &stream[line][0]);
                sums[1] ^= u32x8::from_slice(simd, &stream[line][1]);
            }
        }
        let written = share(paces[1], output.len());
        for half in output[written].as_flattened_mut() {
            let value = u32x8::splat(simd, step as u32);
            if BYPASS { store_past_caches(half, value[0]) } else { value.store_slice(half) }
        }
    }
    if BYPASS {
        finish_stores();
    }
    black_box(sums);
}

#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn store_past_caches(words: &mut [u32; 8], value: u32) {
    use std::arch::x86_64::{__m128i, _mm_stream_si128};
    for vector in bytemuck::cast_slice_mut::<_, __m128i>(words) {
        // SAFETY: the cast checked the alignment, and `finish_stores` precedes any other access.
        unsafe { _mm_stream_si128(vector, bytemuck::cast([value; 4])) };
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn store_past_caches(words: &mut [u32; 8], value: u32) {
    words.fill(value);
}

fn finish_stores() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}

/// Enough independent sums to hide the latency of two units, and few enough for the registers.
const SUMS: usize = 12;
const STEPS: usize = 4096;
/// The `f32` operations in one call of [`multiply_and_add`].
pub const OPERATIONS: usize = 2 * 8 * SUMS * STEPS;

pub fn multiply_and_add() {
    dispatch!(Level::new(), simd => multiply_and_add_on(simd));
}

#[inline(always)]
fn multiply_and_add_on<S: Simd>(simd: S) {
    let [left, right] = black_box([f32x8::splat(simd, 0.5); 2]);
    let mut sums = black_box([left; SUMS]);
    for _ in 0..STEPS {
        sums.iter_mut().for_each(|sum| *sum = left.mul_add(right, *sum));
    }
    black_box(sums);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone, Copy)]
    #[repr(align(64))]
    struct Aligned([Line; 101]);

    #[test]
    fn every_mover_writes_every_line_whatever_the_sizes() {
        let blank = Aligned([[[u32::MAX; 8]; 2]; 101]);
        for (read, written) in [(0, 0), (0, 5), (1, 101), (101, 1), (99, 67)] {
            for mover in MOVERS {
                let mut output = blank;
                mover(&blank.0[..read], &mut output.0[..written]);
                let words = output.0.as_flattened().as_flattened();
                assert_eq!(words.iter().filter(|&&word| word != u32::MAX).count(), 16 * written);
            }
        }
    }
}
