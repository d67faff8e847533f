//! Many columns of X. A slice of a strip is decoded into L1, and each panel's sums stay in registers
//! over it. A task's strips take turns at each slice, so that they share its part of X in L2.

use std::mem::MaybeUninit;
use std::ops::Range;

use fearless_simd::prelude::*;

use super::dot::{occurs, parts};
use super::geometry::panel_widths;
use super::product::{MAX_WIDE_STRIPS, Sums, Task};
use super::{Dot, Source};
use crate::runtime::memory::CACHE_LINE;
use crate::simd::{Isa, Level, Words, prefetch, prefetch_far, unrolled, with_isa};

/// The decoded vectors of a slice, which take three quarters of a 32 KiB L1.
const SLICE_VECTORS: usize = 384;
/// No tile has fewer than four steps.
const MAX_SLICE_TILES: usize = SLICE_VECTORS / 4;
/// The lines of the next slice that are asked for with each tile of each panel.
const PREFETCH_LINES: usize = 4;

#[repr(C, align(64))]
struct Vectors([Sums; SLICE_VECTORS]);

struct Slice {
    /// They lie apart, or the compiler would zero them along with the other fields.
    vectors: *mut Sums,
    /// Where each decoded tile lies in the strip, and then where the first lies in the next panel.
    tiles: [u32; MAX_SLICE_TILES + 1],
    len: usize,
}

/// How far a strip has been read.
#[derive(Clone, Copy)]
struct Progress<C> {
    cursor: C,
    passed: usize,
    len: usize,
}

pub(super) unsafe fn sum<W: Source>(level: Level, task: &mut Task<'_, W>) {
    // SAFETY: our caller vouches for the task.
    with_isa!(level, simd => unsafe { slices(simd, task) });
}

unsafe fn slices<W: Source, S: Isa>(simd: S, task: &mut Task<'_, W>) {
    if const { occurs::<W::Dot, S>() } {
        let mut all: [_; MAX_WIDE_STRIPS] = std::array::from_fn(|strip| {
            let (cursor, len) =
                task.source.start((task.strips.start + strip).min(task.strips.end - 1));
            Progress { cursor, passed: 0, len }
        });
        let all = &mut all[..task.strips.len()];
        let mut vectors = MaybeUninit::<Vectors>::uninit();
        let mut slice =
            Slice { vectors: vectors.as_mut_ptr().cast(), tiles: [0; MAX_SLICE_TILES + 1], len: 0 };
        while all.iter().any(|own| own.passed < own.len) {
            for strip in 0..all.len() {
                let before = W::address(all[strip].cursor).addr();
                // SAFETY: the cursor is at the start of a tile, unless the strip has ended.
                unsafe { decode::<W, S>(simd, &mut all[strip], &mut slice) };
                slice.tiles[slice.len] = slice.tiles[0] + task.depth as u32;
                // The next slice is likely to be as large.
                let later = W::address(all[(strip + 1) % all.len()].cursor);
                let mut later = later
                    ..later
                        .wrapping_add(W::address(all[strip].cursor).addr() - before + CACHE_LINE);
                for (first, width) in task.panels.iter().filter(|_| slice.len > 0) {
                    let x = &task.x[first * task.depth..][..width * task.depth];
                    let sums = (&mut task.sums[first * task.pitch + strip..], task.pitch);
                    // SAFETY: the slice was just decoded, and `x` has runs for each of its tiles.
                    unsafe {
                        panel_kernel::<W::Dot, S>(width)(simd, &slice, x.as_ptr(), sums, &mut later)
                    };
                }
            }
        }
    }
}

/// Decodes as many of the strip's next tiles as the slice holds.
#[inline(never)]
unsafe fn decode<W: Source, S: Isa>(
    simd: S,
    progress: &mut Progress<W::Cursor>,
    slice: &mut Slice,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the loop keeps to the strip's tiles and steps, and to the slice's room.
        || unsafe {
            let (Progress { mut cursor, mut passed, len }, parts) =
                (*progress, parts::<W::Dot, S>());
            let (mut to, mut count) = (slice.vectors, 0);
            while passed < len && count < SLICE_VECTORS / W::Dot::STEPS / parts {
                slice.tiles[count] = W::index(cursor, passed) as u32;
                unrolled!(S::IS_COMMON, step < W::Dot::STEPS, {
                    for part in &W::decode(simd, &mut cursor, step)[..parts] {
                        *to = part.to_array();
                        to = to.add(1);
                    }
                });
                (passed, count) = (passed + 1, count + 1);
            }
            (*progress, slice.len) = (Progress { cursor, passed, len }, count);
        },
    );
}

type PanelKernel<D, S> =
    unsafe fn(S, &Slice, *const <D as Dot>::Run, (&mut [Sums], usize), &mut Range<*const u8>);

#[inline(always)]
fn panel_kernel<D: Dot, S: Isa>(width: usize) -> PanelKernel<D, S> {
    macro_rules! widths {
        ($($width:literal)*) => {$(
            // A plain `if` on a constant keeps a width that cannot occur from being compiled.
            if const { matches!(panel_widths(S::REGISTER_BYTES, parts::<D, S>()), [$width, _] | [_, $width]) } {
                if width == $width {
                    return add_panel::<D, S, $width>;
                }
            }
        )*};
    }
    widths!(2 4 6 8 16);
    unreachable!("no panel has {width} columns")
}

/// Adds a slice's product with `N` columns to their sums, and asks for some of `later`.
///
/// # Safety
/// The slice was decoded for this arithmetic, and `x` is a panel with runs for each of its tiles.
#[inline(never)]
unsafe fn add_panel<D: Dot, S: Isa, const N: usize>(
    simd: S,
    slice: &Slice,
    x: *const D::Run,
    (stored, pitch): (&mut [Sums], usize),
    later: &mut Range<*const u8>,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: our caller vouches for the vectors and the runs.
        || unsafe {
            let (x, parts, Range { start: mut next, end }) =
                (x.cast::<[D::Run; N]>(), parts::<D, S>(), later.clone());
            let mut sums = [Words::splat(simd, 0); N];
            for col in 0..N {
                sums[col] = Words::load_array(simd, stored[col * pitch]);
                prefetch(stored.as_ptr().wrapping_add((N + col) * pitch));
            }
            let mut vectors = slice.vectors;
            for tiles in slice.tiles[..=slice.len].windows(2) {
                let (runs, later_runs) =
                    (&*x.add(tiles[0] as usize), x.wrapping_add(tiles[1] as usize));
                for line in 0..size_of_val(runs).div_ceil(CACHE_LINE) {
                    prefetch(later_runs.wrapping_byte_add(line * CACHE_LINE));
                }
                if next < end {
                    (0..PREFETCH_LINES)
                        .for_each(|line| prefetch_far(next.wrapping_add(line * CACHE_LINE)));
                    next = next.wrapping_add(PREFETCH_LINES * CACHE_LINE);
                }
                unrolled!(S::IS_COMMON, step < D::STEPS, {
                    let weights = [
                        Words::load_array(simd, *vectors),
                        Words::load_array(simd, *vectors.add(parts - 1)),
                    ];
                    for col in 0..N {
                        sums[col] = simd.pin(D::add(simd, weights, &runs[col], step, sums[col]));
                    }
                    vectors = vectors.add(parts);
                });
            }
            for col in 0..N {
                stored[col * pitch] = sums[col].to_array();
            }
            later.start = next;
        },
    );
}
