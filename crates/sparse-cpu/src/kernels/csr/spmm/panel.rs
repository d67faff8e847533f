//! Some adjacent columns of X, and the registers that hold one row's sums over them.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fearless_simd::prelude::*;

use crate::runtime::memory::CACHE_LINE;
use crate::simd::{
    Isa, Lanes, Level, MAX_LANES, OCTET, Stored, Vector, prefetch, stream, with_isa,
};

/// Columns of X whose elements are adjacent in each row, and the place for their sums.
#[derive(Clone, Copy)]
pub(crate) struct Panel<T: Stored> {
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

/// The width of the next panel, when `left` columns remain.
pub(super) fn widest_within(left: usize, lanes: usize) -> usize {
    if left > 7 * lanes { left.min(8 * lanes) } else { left.min(4 * lanes) }
}

const HALF: usize = OCTET / 2;

/// In place of a number of lanes: all that the instruction set has.
const WHOLE: usize = MAX_LANES;
/// Likewise, for eight: the first vector holds four columns from each end of the row.
/// Large allocations start 16 bytes into a cache line, and then none of its loads straddles two.
const WRAPPED: usize = 0;

/// A loop over rows, compiled for each shape of their sums.
pub(super) trait Loop<T: Stored>: Copy {
    /// The width of its widest panel.
    const WIDEST: usize;

    /// # Safety
    /// As for `Layout::sum`, and the panel has this shape.
    unsafe fn run<S: Isa, const L: usize, const N: usize>(self, simd: S, panel: Panel<T>);
}

/// Runs `rows` with the shape that fits the panel.
///
/// # Safety
/// As for `Layout::sum`.
pub(super) unsafe fn run<T: Stored, R: Loop<T>>(level: Level, panel: Panel<T>, rows: R) {
    // SAFETY: the caller vouches for the panel.
    with_isa!(level, simd => unsafe { run_whole(simd, panel, rows) })
}

unsafe fn run_whole<T: Stored, R: Loop<T>, S: Isa>(simd: S, panel: Panel<T>, rows: R) {
    let wraps = panel.x.addr() % 32 == 16 && panel.x_pitch.is_multiple_of(OCTET);
    // A plain `if` on a constant keeps a shape that cannot occur from being compiled.
    macro_rules! shape {
        ($l:tt x $n:tt if $exists:expr, $fits:expr) => {
            if const { S::IS_COMMON && $exists } {
                if $fits {
                    // SAFETY: the shape covers this width, and the caller vouches for the rest.
                    return unsafe { run_shape::<T, R, S, $l, $n>(simd, panel, rows) };
                }
            }
        };
    }
    if const { !S::IS_COMMON } {
        // SAFETY: the caller vouches for the panel.
        return unsafe { run_in_slices(simd, panel, rows) };
    }
    let (width, lanes) = (panel.width, simd.lanes::<T>());
    shape!(WRAPPED x 8 if size_of::<T>() == 4 && S::F32::LEN == 8 && R::WIDEST >= 64, wraps && width == 64);
    shape!(WRAPPED x 4 if size_of::<T>() == 4 && S::F32::LEN == 8, wraps && width == 32);
    shape!(WHOLE x 8 if R::WIDEST >= 8 * Vector::<T, S>::LEN, width > 7 * lanes);
    shape!(WHOLE x 4 if R::WIDEST >= 4 * Vector::<T, S>::LEN, width > 3 * lanes);
    shape!(WHOLE x 3 if R::WIDEST >= 3 * Vector::<T, S>::LEN, width > 2 * lanes);
    shape!(WHOLE x 2 if true, width > lanes);
    shape!(WHOLE x 1 if true, width == lanes);
    shape!(8 x 2 if Vector::<T, S>::LEN > 8, width >= 8);
    shape!(4 x 1 if size_of::<T>() >= 4, width == 4);
    shape!(4 x 2 if true, width >= 4);
    shape!(2 x 2 if true, width >= 2);
    shape!(1 x 1 if true, width == 1);
    unreachable!("no shape covers a panel of {width}");
}

/// Makes do with two shapes, since each takes time to build.
unsafe fn run_in_slices<T: Stored, R: Loop<T>, S: Isa>(simd: S, panel: Panel<T>, rows: R) {
    let (mut col, end) = (0, panel.count * panel.width);
    while col < end {
        let width = if end - col >= HALF { OCTET.min(end - col) } else { 1 };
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

unsafe fn run_shape<T: Stored, R: Loop<T>, S: Isa, const L: usize, const N: usize>(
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
#[derive(Clone, Copy)]
pub(super) struct Strip<T: Stored, S: Isa, const L: usize, const N: usize>([Vector<T, S>; N]);

impl<T: Stored, S: Isa, const L: usize, const N: usize> Strip<T, S, L, N> {
    const IS_WHOLE: bool = L == WRAPPED || L >= Vector::<T, S>::LEN;
    pub const LANES: usize = if Self::IS_WHOLE { Vector::<T, S>::LEN } else { L };
    /// How many vectors of `f32` it would fill.
    pub const REGISTERS: usize =
        N * (Self::LANES * size_of::<T::Accumulator>()).div_ceil(size_of::<S::F32>());

    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self([Vector::<T, S>::zeros(simd); N])
    }

    #[inline(always)]
    fn width(panel: &Panel<T>) -> usize {
        if L == WRAPPED || N == 1 { Self::LANES * N } else { panel.width }
    }

    /// Where a vector starts in its row, unless it is the one that wraps.
    #[inline(always)]
    fn offset(panel: &Panel<T>, vector: usize) -> Option<usize> {
        match L {
            WRAPPED => (vector * OCTET).checked_sub(HALF),
            _ if vector == N - 1 => Some(Self::width(panel).wrapping_sub(Self::LANES)),
            _ => Some(vector * Self::LANES),
        }
    }

    /// One vector of the row at `row`, and then zeros.
    #[inline(always)]
    unsafe fn read<E: Copy + Default>(
        panel: &Panel<T>,
        row: *const E,
        vector: usize,
    ) -> <Vector<T, S> as Lanes<S>>::Of<E> {
        let mut lanes = Vector::<T, S>::repeat(E::default());
        let to = lanes.as_mut().as_mut_ptr();
        // SAFETY: the caller vouches for the row, and the lanes are within the panel.
        unsafe {
            match Self::offset(panel, vector) {
                Some(offset) if Self::IS_WHOLE => lanes = *row.add(offset).cast(),
                Some(offset) => to.cast::<[E; L]>().write(row.add(offset).cast::<[E; L]>().read()),
                None => {
                    let [a, b, c, d] = row.cast::<[E; HALF]>().read();
                    let [e, f, g, h] = row.add(N * OCTET - HALF).cast::<[E; HALF]>().read();
                    *to.cast() = [a, b, c, d, e, f, g, h];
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
            strip.0[vector] = Lanes::load::<T>(simd, &lanes);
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
            strip.0[vector] = SimdBase::from_slice(simd, lanes.as_ref());
        }
        strip
    }

    /// # Safety
    /// The sums have this row, and no other thread is using it.
    #[inline(always)]
    pub unsafe fn store(self, panel: &Panel<T>, row: usize) {
        for vector in 0..N {
            let lanes = self.0[vector].to_array();
            let from = lanes.as_ref().as_ptr();
            // SAFETY: the caller vouches for the row, and the lanes are within the panel.
            unsafe {
                let row = panel.sums.add(row.wrapping_mul(panel.sums_pitch));
                match Self::offset(panel, vector) {
                    Some(offset) if Self::IS_WHOLE => *row.add(offset).cast() = lanes,
                    Some(offset) => *row.add(offset).cast() = *from.cast::<[T::Accumulator; L]>(),
                    None => {
                        let [a, b, c, d, e, f, g, h] = *from.cast::<[T::Accumulator; OCTET]>();
                        row.cast::<[_; HALF]>().write([a, b, c, d]);
                        row.add(N * OCTET - HALF).cast::<[_; HALF]>().write([e, f, g, h]);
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
        if const { Self::IS_WHOLE && size_of::<T>() >= 4 } && panel.streams {
            let step = 16 / size_of::<T::Accumulator>();
            for place in 0..N * Self::LANES / step {
                // A wrapped strip's pieces are taken in the order of their addresses.
                let piece = match (L, place) {
                    (WRAPPED, 1..) if place == 2 * N - 1 => 1,
                    (WRAPPED, 1..) => place + 1,
                    _ => place,
                };
                let lanes = self.0[piece * step / Self::LANES].to_array();
                // SAFETY: the caller vouches for the row, and `streams` for its length and alignment.
                unsafe {
                    let to = panel.sums.add(row.wrapping_mul(panel.sums_pitch) + place * step);
                    stream(
                        to.cast(),
                        *lanes.as_ref().as_ptr().add(piece * step % Self::LANES).cast::<[f32; 4]>(),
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
        // Converted as a vector, because a lone `f16` would take a call.
        let value = Vector::<T, S>::load::<T>(simd, &Vector::<T, S>::repeat(value));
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
