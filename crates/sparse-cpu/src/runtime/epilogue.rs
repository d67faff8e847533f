//! Takes finished sums into Y: scales, bias, activation, one rounding, and any strides.

use std::ops::Range;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fearless_simd::prelude::*;
use num_traits::{One, Zero};
use sparse_format::{Activation, Element, Product};
use tile_layout::{DenseLayout, DenseRef};

use crate::runtime::partition::steps;
use crate::simd::{Isa, Lanes, Level, Stored, Sum, Vector, on_simd};

/// Whether the elements of a column lie closer together than those of a row.
pub(crate) fn goes_down(layout: DenseLayout) -> bool {
    layout.cols() == 1 || layout.row_stride() <= layout.col_stride()
}

/// A product's Y, shared by its tasks.
///
/// Each store is unsafe for the same reasons: the elements it names must exist, and no other thread
/// may be storing them. It takes whole sums, so each element is stored once.
#[derive(Clone, Copy)]
pub(crate) struct Output<'a, T: Stored> {
    y: *mut T,
    layout: DenseLayout,
    alpha: T::Accumulator,
    beta: T::Accumulator,
    row_scales: Option<&'a [T::Accumulator]>,
    column_scales: Option<&'a [T::Accumulator]>,
    bias: Option<&'a [T]>,
    activation: Activation,
    /// Whether Y is just the rounded sums, so that whole vectors can skip the epilogue's tests.
    is_plain: bool,
}

// SAFETY: it writes only through unsafe methods, whose callers keep to their own elements.
unsafe impl<T: Stored> Sync for Output<'_, T> {}

impl<'a, T: Stored> Output<'a, T> {
    /// `product` must have passed its check, and have a Y of `T`.
    pub fn new<A: Element<Accumulator = T::Accumulator>>(product: &'a mut Product<'_, A>) -> Self {
        fn slice<E>(vector: DenseRef<'_, E>) -> &[E] {
            vector.column_slice(0).expect("the product was checked")
        }
        Self {
            y: product.y_mut().expect("the caller chose Y's type").as_mut_ptr(),
            layout: product.y().layout(),
            alpha: product.alpha(),
            beta: product.beta(),
            row_scales: product.row_scales().map(slice),
            column_scales: product.column_scales().map(slice),
            bias: product.bias().map(|bias| slice(bias.typed().expect("the product was checked"))),
            activation: product.activation(),
            is_plain: product.alpha().is_one()
                && product.beta().is_zero()
                && !product.has_epilogue(),
        }
    }

    pub fn layout(&self) -> DenseLayout {
        self.layout
    }

    pub fn is_plain(&self) -> bool {
        self.is_plain
    }

    #[inline(always)]
    pub fn at(&self, row: usize, col: usize) -> *mut T {
        self.y.wrapping_add(row * self.layout.row_stride() + col * self.layout.col_stride())
    }

    /// Stores the first `count` lanes at `(row, col)` and to its right.
    #[inline(always)]
    unsafe fn store_along_row<S: Isa, V: Lanes<S, Element = T::Accumulator>>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        count: usize,
        sums: V,
    ) {
        let mut y = sums * self.row_scales.map_or(self.alpha, |scales| self.alpha * scales[row]);
        if let Some(scales) = self.column_scales {
            y *= V::from_slice(simd, first_lanes::<S, V, _>(&scales[col..]).as_ref());
        }
        if let Some(bias) = self.bias {
            y += bias[row].widen();
        }
        // SAFETY: the caller vouches for these elements.
        unsafe { self.finish(simd, (row, col), self.layout.col_stride(), count, y) }
    }

    /// Stores the first `count` lanes at `(row, col)` and below it.
    #[inline(always)]
    pub unsafe fn store_along_column<S: Isa, V: Lanes<S, Element = T::Accumulator>>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        count: usize,
        sums: V,
    ) {
        let mut scale = V::splat(simd, self.alpha);
        if let Some(scales) = self.row_scales {
            scale *= V::from_slice(simd, first_lanes::<S, V, _>(&scales[row..]).as_ref());
        }
        let mut y = sums * scale;
        if let Some(scales) = self.column_scales {
            y *= scales[col];
        }
        if let Some(bias) = self.bias {
            y += V::load::<T>(simd, &first_lanes::<S, V, _>(&bias[row..]));
        }
        // SAFETY: the caller vouches for these elements.
        unsafe { self.finish(simd, (row, col), self.layout.row_stride(), count, y) }
    }

    /// Stores these rows and columns from sums that lie row after row, `pitch` apart.
    ///
    /// # Safety
    /// Each row of the sums is initialised to a whole number of the level's vectors, too.
    #[inline(never)]
    pub unsafe fn store_rows(
        &self,
        level: Level,
        (rows, cols): (Range<usize>, Range<usize>),
        sums: (*const T::Accumulator, usize),
    ) {
        // SAFETY: our caller vouches for both sides.
        on_simd!(level, simd => unsafe { self.store_rows_in::<_, Vector<T, _>>(simd, rows, cols, sums) });
    }

    #[inline(always)]
    unsafe fn store_rows_in<S: Isa, V: Lanes<S, Element = T::Accumulator>>(
        self,
        simd: S,
        rows: Range<usize>,
        cols: Range<usize>,
        (sums, pitch): (*const T::Accumulator, usize),
    ) {
        let place = |row: usize, col: usize| {
            sums.wrapping_add((row - rows.start) * pitch + col - cols.start).cast()
        };
        // SAFETY: each load starts a vector of `sums`, and each store is within `rows` and `cols`.
        unsafe {
            if self.layout.row_stride() != 1 || rows.len() == 1 {
                let is_copied = self.is_plain && self.layout.col_stride() == 1;
                let copied = if is_copied { cols.len() / V::LEN } else { 0 };
                for row in rows.clone() {
                    let (from, to): (*const V::Array, _) =
                        (place(row, cols.start), self.at(row, cols.start).cast::<V::Of<T>>());
                    for vector in 0..copied {
                        *to.add(vector) = V::load_array(simd, *from.add(vector)).rounded(simd);
                        // Or the compiler makes a call of `memcpy`, for a row of a few vectors.
                        compiler_fence(SeqCst);
                    }
                    let mut col = cols.start + copied * V::LEN;
                    while col < cols.end {
                        let line = V::load_array(simd, *place(row, col));
                        self.store_along_row(simd, (row, col), V::LEN.min(cols.end - col), line);
                        col += V::LEN;
                    }
                }
                return;
            }
            for group in steps(cols.clone(), V::LEN) {
                for block in steps(rows.clone(), V::LEN) {
                    let mut tile = V::repeat(V::zeros(simd));
                    for (offset, line) in tile.as_mut().iter_mut().enumerate() {
                        let row = (block.start + offset).min(block.end - 1);
                        *line = V::load_array(simd, *place(row, group.start));
                    }
                    if self.is_plain && block.len() == V::LEN {
                        for (offset, line) in V::transpose(tile).as_ref().iter().enumerate() {
                            if offset < group.len() {
                                *self.at(block.start, group.start + offset).cast() =
                                    line.rounded::<T>(simd);
                            }
                        }
                        continue;
                    }
                    for (col, &line) in group.clone().zip(V::transpose(tile).as_ref()) {
                        self.store_along_column(simd, (block.start, col), block.len(), line);
                    }
                }
            }
        }
    }

    /// Stores these rows and columns along Y's closer axis. `sums` gives a vector of rows of a
    /// column, and counts both from the corner.
    #[inline(always)]
    pub unsafe fn store_columns<S: Isa, V: Lanes<S, Element = T::Accumulator>>(
        &self,
        simd: S,
        rows: Range<usize>,
        cols: Range<usize>,
        sums: impl Fn(usize, usize) -> V::Array,
    ) {
        let load = |row, col| V::load_array(simd, sums(row - rows.start, col - cols.start));
        if cols.len() == 1 || goes_down(self.layout) {
            for col in cols.clone() {
                for row in rows.clone().step_by(V::LEN) {
                    let count = V::LEN.min(rows.end - row);
                    // SAFETY: `count` keeps to the elements that our caller vouches for.
                    unsafe { self.store_along_column(simd, (row, col), count, load(row, col)) };
                }
            }
            return;
        }
        for first_row in rows.clone().step_by(V::LEN) {
            for col in cols.clone().step_by(V::LEN) {
                let count = V::LEN.min(cols.end - col);
                let mut tile = V::repeat(V::zeros(simd));
                for (column, col) in tile.as_mut().iter_mut().zip(col..cols.end) {
                    *column = load(first_row, col);
                }
                for (row, &along) in (first_row..rows.end).zip(V::transpose(tile).as_ref()) {
                    // SAFETY: as above.
                    unsafe { self.store_along_row(simd, (row, col), count, along) };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Isa, V: Lanes<S, Element = T::Accumulator>>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        step: usize,
        count: usize,
        mut y: V,
    ) {
        let is_whole = step == 1 && count == V::LEN;
        // SAFETY: the caller vouches for `count` elements, `step` apart, and `DenseMut::new` checked
        // that their offsets are distinct and fit.
        unsafe {
            let first = self.at(row, col);
            if !self.beta.is_zero() {
                let old = if is_whole {
                    *first.cast()
                } else {
                    read_strided::<S, V, T>(first, step, count)
                };
                y += V::load::<T>(simd, &old) * self.beta;
            }
            let y = activate(simd, self.activation, y).rounded::<T>(simd);
            if is_whole {
                *first.cast() = y
            } else {
                write_strided(first, step, &y.as_ref()[..count])
            }
        }
    }
}

#[inline(always)]
fn activate<S: Isa, V: Lanes<S>>(simd: S, activation: Activation, y: V) -> V {
    let zero = V::zeros(simd);
    // Comparisons are false for a NaN, so both keep it.
    match activation {
        Activation::Identity => y,
        Activation::Relu => y.simd_lt(zero).select(zero, y),
        Activation::Gelu => {
            let share = V::Element::normal_cdf(simd, y);
            share.simd_eq(zero).select(zero, y * share) // Not -∞ * 0.
        }
        other => unreachable!("the kernels have no {other:?}"),
    }
}

/// The first vector of elements, or all of them and then zeros.
#[inline(always)]
fn first_lanes<S: Isa, V: Lanes<S>, E: Copy + Default>(elements: &[E]) -> V::Of<E> {
    let (first, count) = (elements.as_ptr(), elements.len());
    // SAFETY: neither reads more than `count` elements.
    unsafe {
        if count >= V::LEN { *first.cast() } else { read_strided::<S, V, E>(first, 1, count) }
    }
}

/// Out of line, like `write_strided`, to keep the many inlined stores small.
///
/// # Safety
/// `count` elements, `step` apart, are the calling thread's to use. `write_strided` asks the same.
#[inline(never)]
unsafe fn read_strided<S: Isa, V: Lanes<S>, E: Copy + Default>(
    first: *const E,
    step: usize,
    count: usize,
) -> V::Of<E> {
    let mut values = V::repeat(E::default());
    for (lane, value) in values.as_mut()[..count].iter_mut().enumerate() {
        // SAFETY: the caller vouches for `count` elements, `step` apart.
        *value = unsafe { *first.add(lane * step) };
    }
    values
}

#[inline(never)]
unsafe fn write_strided<E: Copy>(first: *mut E, step: usize, values: &[E]) {
    for (lane, &value) in values.iter().enumerate() {
        // SAFETY: the caller vouches for an element for each value, `step` apart.
        unsafe { *first.add(lane * step) = value };
    }
}
