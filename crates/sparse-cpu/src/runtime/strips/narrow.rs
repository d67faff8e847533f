//! Up to four columns of X, against which each step is multiplied as it is decoded.

use fearless_simd::prelude::*;

use super::dot::occurs;
use super::input::MAX_TILE_COLS;
use super::product::{Sums, Task};
use super::{Dot, Source};
use crate::runtime::memory::CACHE_LINE;
use crate::simd::{Isa, Level, Words, on_simd, prefetch, unrolled};

/// Several strips at once hide the latency of their sums, and draw more from memory than one.
pub(super) const MAX_STREAMS: usize = 4;
/// How far to read ahead, over all of a thread's streams.
const PREFETCH_BYTES: usize = 4 << 10;

/// # Safety
/// The task's X was packed for its source, whose arithmetic suits the level. `wide` and `exact` ask the same.
pub(super) unsafe fn sum<W: Source>(level: Level, task: &mut Task<'_, W>) {
    // SAFETY: our caller vouches for the task.
    unsafe {
        match task.panels.width {
            1 => on_simd!(level, simd => streams::<W, _, 1, MAX_STREAMS>(simd, task)),
            2 => on_simd!(level, simd => streams::<W, _, 2, 2>(simd, task)),
            _ => on_simd!(level, simd => streams::<W, _, 4, 1>(simd, task)),
        }
    }
}

/// `N` columns of `R` strips at a time. Each of the `R` streams runs through consecutive strips.
#[inline(always)]
unsafe fn streams<W: Source, S: Isa, const N: usize, const R: usize>(
    simd: S,
    task: &mut Task<'_, W>,
) {
    if const { occurs::<W::Dot, S>() } {
        let (strips, x) = (task.strips.len(), task.x.as_chunks::<N>().0);
        let stream_len = strips.div_ceil(R);
        for first in 0..stream_len {
            // Strips past the end repeat the first, and are not stored.
            let mut cursors = [task.source.start(task.strips.start + first); R];
            let mut sums = [[Words::splat(simd, 0); N]; R];
            for stream in 0..R {
                let strip =
                    Some(first + stream * stream_len).filter(|&own| own < strips).unwrap_or(first);
                cursors[stream] = task.source.start(task.strips.start + strip);
                for (col, sum) in sums[stream].iter_mut().enumerate() {
                    *sum = Words::load_array(simd, task.sums[col * task.pitch + strip]);
                }
            }
            let (lengths, mut cursors) =
                (cursors.map(|start| start.1), cursors.map(|start| start.0));
            for passed in 0..lengths.into_iter().fold(0, usize::max) {
                let mut runs = [&x[if W::SKIPS { 0 } else { passed }]; R];
                for stream in 0..if W::SKIPS { R } else { 0 } {
                    if passed >= lengths[stream] {
                        cursors[stream] = W::blank();
                    }
                    // SAFETY: the cursor is at one of the strip's tiles, or at the blank one.
                    runs[stream] = &x[unsafe { W::index(cursors[stream], passed) }];
                }
                // SAFETY: likewise, and our caller vouches for the arithmetic.
                unsafe { add_tiles::<W, S, N, R>(simd, &mut cursors, runs, &mut sums) };
            }
            for (strip, sums) in (first..strips).step_by(stream_len).zip(sums) {
                for (col, sum) in sums.into_iter().enumerate() {
                    task.sums[col * task.pitch + strip] = sum.to_array();
                }
            }
        }
    }
}

/// # Safety
/// Each cursor is at the start of a tile, and the arithmetic suits the level.
#[inline(always)]
unsafe fn add_tiles<W: Source, S: Isa, const N: usize, const R: usize>(
    simd: S,
    cursors: &mut [W::Cursor; R],
    runs: [&[<W::Dot as Dot>::Run; N]; R],
    sums: &mut [[Words<S>; N]; R],
) {
    let step_bytes = const {
        super::STRIP_ROWS * size_of::<W::Weight>() * 4 / size_of::<<W::Dot as Dot>::Input>()
    };
    unrolled!(S::IS_COMMON, step < W::Dot::STEPS, {
        for stream in 0..R {
            if step.is_multiple_of(CACHE_LINE / step_bytes) {
                prefetch(W::address(cursors[stream]).wrapping_add(PREFETCH_BYTES / R));
            }
            // SAFETY: the steps go in order, and our caller vouches for the rest.
            unsafe {
                let weights = W::decode(simd, &mut cursors[stream], step);
                for col in 0..N {
                    let sum = &mut sums[stream][col];
                    *sum = W::Dot::add(simd, weights, &runs[stream][col], step, *sum);
                }
            }
        }
        for sum in sums.as_flattened_mut() {
            *sum = simd.pin(*sum);
        }
    });
}

/// What the arithmetic makes of a strip and an X of zeros.
///
/// # Safety
/// The source has this strip, and its arithmetic suits the level.
pub(super) unsafe fn times_zero<W: Source>(level: Level, source: &W, strip: usize) -> Sums {
    on_simd!(level, simd => {
        let zeros = [W::Dot::encode(simd, &[Default::default(); MAX_TILE_COLS][..W::Dot::COLS])];
        let ((cursor, tiles), mut sums) = (source.start(strip), [[Words::splat(simd, 0)]]);
        let mut cursors = [cursor];
        for _ in 0..tiles {
            // SAFETY: these are the strip's tiles, and our caller vouches for the arithmetic.
            unsafe { add_tiles::<W, _, 1, 1>(simd, &mut cursors, [&zeros], &mut sums) };
        }
        sums[0][0].to_array()
    })
}
