//! Some adjacent columns of X, and the registers that hold one row's sums over them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fearless_simd::prelude::*;

use crate::memory::CACHE_LINE;
use crate::simd::{LANES, Level, Stored, Vector, prefetch, zeros};

/// Columns of X whose elements are adjacent in each row, and the place for their sums.
#[derive(Clone, Copy)]
pub(super) struct Panel<T: Stored> {
    pub x: *const T,
    pub x_pitch: usize,
    /// One that `widest_within` gave.
    pub width: usize,
    pub sums: *mut T::Accumulator,
    pub sums_pitch: usize,
    /// How many entries ahead to prefetch rows of X, or 0 not to.
    pub ahead: usize,
    /// How many such panels lie side by side. Only the widest come several at a time.
    pub count: usize,
    /// Whether the sums may bypass the cache. If so, their rows are whole vectors on 16-byte
    /// boundaries, and this thread calls `end_streaming` before they are used.
    pub streams: bool,
}

impl<T: Stored> Panel<T> {
    /// One of the `count` panels.
    #[inline(always)]
    pub fn nth(self, index: usize) -> Self {
        let (x, sums) =
            (self.x.wrapping_add(index * self.width), self.sums.wrapping_add(index * self.width));
        Self { x, sums, count: 1, ..self }
    }
}

/// The most that `Panel::ahead` can be.
pub(super) const MAX_AHEAD: usize = 64;

/// How many columns of sums fill this many 32-byte registers.
pub(super) const fn columns_in<T: Stored>(registers: usize) -> usize {
    registers * 32 / size_of::<T::Accumulator>()
}

/// The width of the next panel, when `left` columns remain.
pub(super) fn widest_within(left: usize) -> usize {
    if left > 7 * LANES { left.min(8 * LANES) } else { left.min(4 * LANES) }
}

const HALF: usize = LANES / 2;

/// In place of a number of lanes: the first vector holds four columns from each end of the row.
/// Large allocations start 16 bytes into a cache line, and then none of its loads straddles two.
const WRAPPED: usize = 0;

/// A loop over rows, compiled for each shape of their sums.
pub(super) trait Loop<T: Stored>: Copy {
    /// The width of its widest panel.
    const WIDEST: usize;

    /// # Safety
    /// As for `Layout::sum`, and the panel has this shape.
    unsafe fn run<S: Simd, const L: usize, const N: usize>(self, simd: S, panel: Panel<T>);
}

/// Runs `rows` with the shape that fits the panel.
///
/// # Safety
/// As for `Layout::sum`.
pub(super) unsafe fn run<T: Stored, R: Loop<T>>(level: Level, panel: Panel<T>, rows: R) {
    // SAFETY: the caller vouches for the panel.
    unsafe {
        match level {
            #[cfg(target_arch = "x86_64")]
            Level::Avx2(simd) => run_whole(simd, panel, rows),
            #[cfg(target_arch = "x86_64")]
            Level::Sse2(simd) => run_in_slices(simd, panel, rows),
            #[cfg(not(target_arch = "x86_64"))]
            Level::Native(level) => {
                fearless_simd::dispatch!(level, simd => run_whole(simd, panel, rows))
            }
        }
    }
}

unsafe fn run_whole<T: Stored, R: Loop<T>, S: Simd>(simd: S, panel: Panel<T>, rows: R) {
    let wraps = panel.x.addr() % 32 == 16 && panel.x_pitch.is_multiple_of(LANES);
    // A plain `if` on a constant keeps a shape that cannot occur from being compiled.
    macro_rules! shape {
        ($l:tt x $n:tt if $exists:expr, $fits:expr) => {
            if const { $exists } {
                if $fits {
                    // SAFETY: the shape covers this width, and the caller vouches for the rest.
                    return unsafe { run_shape::<T, R, S, $l, $n>(simd, panel, rows) };
                }
            }
        };
    }
    let width = panel.width;
    shape!(WRAPPED x 8 if size_of::<T>() == 4 && R::WIDEST >= 64, wraps && width == 64);
    shape!(WRAPPED x 4 if size_of::<T>() == 4, wraps && width == 32);
    shape!(8 x 8 if R::WIDEST >= 64, width > 56);
    shape!(8 x 4 if R::WIDEST >= 32, width > 24);
    shape!(8 x 3 if R::WIDEST >= 24, width > 16);
    shape!(8 x 2 if true, width > 8);
    shape!(8 x 1 if true, width == 8);
    shape!(4 x 1 if size_of::<T>() >= 4, width == 4);
    shape!(4 x 2 if true, width >= 4);
    shape!(2 x 2 if true, width >= 2);
    shape!(1 x 1 if true, width == 1);
    unreachable!("no shape covers a panel of {width}");
}

/// For processors without AVX2, which are too rare to deserve the time that every shape takes to build.
#[cfg(target_arch = "x86_64")]
unsafe fn run_in_slices<T: Stored, R: Loop<T>, S: Simd>(simd: S, panel: Panel<T>, rows: R) {
    let (mut col, end) = (0, panel.count * panel.width);
    while col < end {
        let width = if end - col >= HALF { LANES.min(end - col) } else { 1 };
        let (x, sums) = (panel.x.wrapping_add(col), panel.sums.wrapping_add(col));
        let slice = Panel { x, sums, width, count: 1, streams: false, ..panel };
        // SAFETY: the slice is within the panels, and the shape covers its width.
        unsafe {
            match width {
                1 => run_shape::<T, R, S, 1, 1>(simd, slice, rows),
                _ => run_shape::<T, R, S, 4, 2>(simd, slice, rows),
            }
        }
        col += width;
    }
}

unsafe fn run_shape<T: Stored, R: Loop<T>, S: Simd, const L: usize, const N: usize>(
    simd: S,
    panel: Panel<T>,
    rows: R,
) {
    simd.vectorize(
        #[inline(always)]
        // SAFETY: the caller vouches for the panel and its shape.
        move || unsafe {
            // The compiler lifts the test for prefetching out of the smaller loops by itself.
            if const { N >= 4 && size_of::<T>() >= 4 } && panel.ahead == 0 {
                return rows.run::<S, L, N>(simd, Panel { ahead: 0, ..panel });
            }
            rows.run::<S, L, N>(simd, panel)
        },
    );
}

/// One row of a panel, as `N` vectors of `L` lanes. The last ends where the panel does, so it may
/// repeat columns of the one before, and nothing outside the panel is ever touched.
pub(super) struct Strip<T: Stored, S: Simd, const L: usize, const N: usize>([Vector<T, S>; N]);

impl<T: Stored, S: Simd, const L: usize, const N: usize> Clone for Strip<T, S, L, N> {
    #[inline(always)]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: Stored, S: Simd, const L: usize, const N: usize> Copy for Strip<T, S, L, N> {}

impl<T: Stored, S: Simd, const L: usize, const N: usize> Strip<T, S, L, N> {
    const LANES: usize = if L == WRAPPED { LANES } else { L };
    /// The 32-byte registers that it fills.
    pub const REGISTERS: usize = N * (Self::LANES * size_of::<T::Accumulator>()).div_ceil(32);

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self([zeros::<T::Accumulator, S>(simd); N])
    }

    #[inline(always)]
    fn width(panel: &Panel<T>) -> usize {
        if L == WRAPPED || N == 1 { Self::LANES * N } else { panel.width }
    }

    /// Where a vector starts in its row, unless it is the one that wraps.
    #[inline(always)]
    fn offset(panel: &Panel<T>, vector: usize) -> Option<usize> {
        match L {
            WRAPPED => (vector * LANES).checked_sub(HALF),
            _ if vector == N - 1 => Some(Self::width(panel).wrapping_sub(L)),
            _ => Some(vector * L),
        }
    }

    /// One vector of the row at `row`, and then zeros.
    #[inline(always)]
    unsafe fn read<E: Copy + Default>(
        panel: &Panel<T>,
        row: *const E,
        vector: usize,
    ) -> [E; LANES] {
        let mut lanes = [E::default(); LANES];
        let to = lanes.as_mut_ptr();
        // SAFETY: the caller vouches for the row, and the lanes are within the panel.
        unsafe {
            match Self::offset(panel, vector) {
                Some(offset) if Self::LANES == LANES => {
                    lanes = row.add(offset).cast::<[E; LANES]>().read()
                }
                Some(offset) => to.cast::<[E; L]>().write(row.add(offset).cast::<[E; L]>().read()),
                None => {
                    let [a, b, c, d] = row.cast::<[E; HALF]>().read();
                    let [e, f, g, h] = row.add(N * LANES - HALF).cast::<[E; HALF]>().read();
                    lanes = [a, b, c, d, e, f, g, h];
                }
            }
        }
        lanes
    }

    /// # Safety
    /// X has this row.
    #[inline(always)]
    pub unsafe fn of_x(simd: S, panel: &Panel<T>, row: u32) -> Self {
        let mut strip = Self::zero(simd);
        for vector in 0..N {
            // SAFETY: the caller vouches for the row.
            let lanes = unsafe {
                Self::read(panel, panel.x.add((row as usize).wrapping_mul(panel.x_pitch)), vector)
            };
            strip.0[vector] = T::load(simd, &lanes);
        }
        strip
    }

    /// # Safety
    /// This row of the sums has been stored.
    #[inline(always)]
    pub unsafe fn of_sums(simd: S, panel: &Panel<T>, row: usize) -> Self {
        let mut strip = Self::zero(simd);
        for vector in 0..N {
            // SAFETY: the caller vouches for the row.
            let lanes = unsafe {
                Self::read(panel, panel.sums.add(row.wrapping_mul(panel.sums_pitch)), vector)
            };
            strip.0[vector] = SimdBase::load_array(simd, lanes);
        }
        strip
    }

    /// # Safety
    /// The sums have this row, and no other thread is using it.
    #[inline(always)]
    pub unsafe fn store(self, panel: &Panel<T>, row: usize) {
        for vector in 0..N {
            let lanes = self.0[vector].to_array();
            // SAFETY: the caller vouches for the row, and the lanes are within the panel.
            unsafe {
                let row = panel.sums.add(row.wrapping_mul(panel.sums_pitch));
                match Self::offset(panel, vector) {
                    Some(offset) if Self::LANES == LANES => {
                        row.add(offset).cast::<[_; LANES]>().write(lanes)
                    }
                    Some(offset) => row
                        .add(offset)
                        .cast::<[T::Accumulator; L]>()
                        .write(lanes.as_ptr().cast::<[_; L]>().read()),
                    None => {
                        let [a, b, c, d, e, f, g, h] = lanes;
                        row.cast::<[_; HALF]>().write([a, b, c, d]);
                        row.add(N * LANES - HALF).cast::<[_; HALF]>().write([e, f, g, h]);
                        // Otherwise the compiler regroups the lanes into stores that straddle lines.
                        compiler_fence(SeqCst);
                    }
                }
            }
        }
    }

    /// As `store`, but without fetching the cache lines first, if the panel allows that.
    #[inline(always)]
    pub unsafe fn stream(self, panel: &Panel<T>, row: usize) {
        #[cfg(target_arch = "x86_64")]
        if const { Self::LANES == LANES && size_of::<T>() >= 4 } && panel.streams {
            use std::arch::x86_64::{__m128, _mm_stream_ps};
            let step = 16 / size_of::<T::Accumulator>();
            for place in 0..N * LANES / step {
                // A wrapped strip's pieces are taken in the order of their addresses.
                let piece = match (L, place) {
                    (WRAPPED, 1..) if place == 2 * N - 1 => 1,
                    (WRAPPED, 1..) => place + 1,
                    _ => place,
                };
                let lanes = self.0[piece * step / LANES].to_array();
                // SAFETY: the caller vouches for the row, and `streams` for its length and alignment.
                unsafe {
                    let to = panel.sums.add(row.wrapping_mul(panel.sums_pitch) + place * step);
                    _mm_stream_ps(
                        to.cast(),
                        std::mem::transmute::<[f32; 4], __m128>(
                            lanes.as_ptr().add(piece * step % LANES).cast::<[f32; 4]>().read(),
                        ),
                    );
                }
            }
            return;
        }
        // SAFETY: the caller vouches for the row.
        unsafe { self.store(panel, row) }
    }

    #[inline(always)]
    pub fn add_scaled(&mut self, simd: S, value: T, x: Self) {
        let value = T::splat(simd, value);
        for vector in 0..N {
            self.0[vector] = value.mul_add(x.0[vector], self.0[vector]);
        }
    }

    #[inline(always)]
    pub fn add(&mut self, other: Self) {
        for vector in 0..N {
            self.0[vector] += other.0[vector];
        }
    }

    #[inline(always)]
    pub fn prefetch_x(panel: &Panel<T>, row: u32) {
        let first = panel.x.wrapping_add((row as usize).wrapping_mul(panel.x_pitch));
        let bytes = Self::LANES * N * size_of::<T>();
        for line in 0..bytes.div_ceil(CACHE_LINE) {
            prefetch(first.wrapping_byte_add(line * CACHE_LINE));
        }
        // An allocator aligns to 16 bytes, so a longer row often reaches into one more line.
        if bytes > 16 {
            prefetch(first.wrapping_add(Self::width(panel)).wrapping_sub(1));
        }
    }
}

trait Splat: Stored {
    /// Converts as a vector, because a lone `f16` would take a call.
    #[inline(always)]
    fn splat<S: Simd>(simd: S, value: Self) -> Vector<Self, S> {
        Self::load(simd, &[value; LANES])
    }
}

impl<T: Stored> Splat for T {}

/// Orders this thread's streamed stores before whatever it does next.
pub(super) fn end_streaming() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64.
    unsafe {
        std::arch::x86_64::_mm_sfence();
    }
}
