//! Takes finished sums into Y: scales, bias, activation, one rounding, and any strides.

use std::ops::Range;

use fearless_simd::prelude::*;
use num_traits::Zero;
use sparse_format::{Activation, Element, Product};
use tile_layout::{DenseLayout, DenseMut, DenseRef};

use crate::simd::{LANES, Stored, Sum, Vector, transpose, zeros};
use crate::widen::Lanes;

/// Y, for a type that has no other output than itself.
pub(crate) fn own_y<'a, T: Stored>(product: &'a mut Product<'_, T>) -> DenseMut<'a, T> {
    product.y_mut().expect("only an 8-bit product has a Y of another type")
}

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
}

// SAFETY: it writes only through unsafe methods, whose callers keep to their own elements.
unsafe impl<T: Stored> Sync for Output<'_, T> {}

impl<'a, T: Stored> Output<'a, T> {
    /// `product` must have passed its check.
    pub fn new(product: &'a mut Product<'_, T>) -> Self {
        Self::of(product)
    }

    /// As `new`, for a product of any type whose Y is of `T`.
    pub fn of<A: Element<Accumulator = T::Accumulator>>(product: &'a mut Product<'_, A>) -> Self {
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
        }
    }

    pub fn layout(&self) -> DenseLayout {
        self.layout
    }

    /// Stores the first `count` lanes at `(row, col)` and to its right.
    #[inline(always)]
    pub unsafe fn store_along_row<S: Simd>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        count: usize,
        sums: Vector<T, S>,
    ) {
        let mut y = sums * self.row_scales.map_or(self.alpha, |scales| self.alpha * scales[row]);
        if let Some(scales) = self.column_scales {
            y *= Vector::<T, S>::load_array(simd, first_lanes(&scales[col..]));
        }
        if let Some(bias) = self.bias {
            y += bias[row].widen();
        }
        // SAFETY: the caller vouches for these elements.
        unsafe { self.finish(simd, (row, col), self.layout.col_stride(), count, y) }
    }

    /// Stores the first `count` lanes at `(row, col)` and below it.
    #[inline(always)]
    pub unsafe fn store_along_column<S: Simd>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        count: usize,
        sums: Vector<T, S>,
    ) {
        let mut scale = Vector::<T, S>::splat(simd, self.alpha);
        if let Some(scales) = self.row_scales {
            scale *= Vector::<T, S>::load_array(simd, first_lanes(&scales[row..]));
        }
        let mut y = sums * scale;
        if let Some(scales) = self.column_scales {
            y *= scales[col];
        }
        if let Some(bias) = self.bias {
            y += T::load(simd, &first_lanes(&bias[row..]));
        }
        // SAFETY: the caller vouches for these elements.
        unsafe { self.finish(simd, (row, col), self.layout.row_stride(), count, y) }
    }

    /// Stores the first `rows` x `cols` of a tile, given as row vectors, along Y's contiguous axis.
    #[inline(always)]
    pub unsafe fn store_tile<S: Simd>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        (rows, cols): (usize, usize),
        tile: [Vector<T, S>; LANES],
    ) {
        // SAFETY: the caller vouches for these elements.
        unsafe {
            if self.layout.row_stride() == 1 && rows > 1 {
                let columns = transpose::<T::Accumulator, S>(tile);
                for (offset, &sums) in columns[..cols].iter().enumerate() {
                    self.store_along_column(simd, (row, col + offset), rows, sums);
                }
            } else {
                for (offset, &sums) in tile[..rows].iter().enumerate() {
                    self.store_along_row(simd, (row + offset, col), cols, sums);
                }
            }
        }
    }

    /// Stores these rows and columns along Y's closer axis. `sums` gives eight rows of a column,
    /// and counts both from the corner.
    #[inline(always)]
    pub unsafe fn store_columns<S: Simd>(
        &self,
        simd: S,
        rows: Range<usize>,
        cols: Range<usize>,
        sums: impl Fn(usize, usize) -> Lanes<T>,
    ) {
        let load =
            |row, col| Vector::<T, S>::load_array(simd, sums(row - rows.start, col - cols.start));
        if cols.len() == 1 || goes_down(self.layout) {
            for col in cols.clone() {
                for row in rows.clone().step_by(LANES) {
                    let count = LANES.min(rows.end - row);
                    // SAFETY: `count` keeps to the elements that our caller vouches for.
                    unsafe { self.store_along_column(simd, (row, col), count, load(row, col)) };
                }
            }
            return;
        }
        for first_row in rows.clone().step_by(LANES) {
            for col in cols.clone().step_by(LANES) {
                let count = LANES.min(cols.end - col);
                let mut tile = [zeros::<T::Accumulator, S>(simd); LANES];
                for (column, col) in tile.iter_mut().zip(col..cols.end) {
                    *column = load(first_row, col);
                }
                for (row, &along) in
                    (first_row..rows.end).zip(&transpose::<T::Accumulator, S>(tile))
                {
                    // SAFETY: as above.
                    unsafe { self.store_along_row(simd, (row, col), count, along) };
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<S: Simd>(
        &self,
        simd: S,
        (row, col): (usize, usize),
        step: usize,
        count: usize,
        mut y: Vector<T, S>,
    ) {
        let is_whole = step == 1 && count == LANES;
        // SAFETY: the caller vouches for `count` elements, `step` apart, and `DenseMut::new` checked
        // that their offsets are distinct and fit.
        unsafe {
            let first = self.y.add(row * self.layout.row_stride() + col * self.layout.col_stride());
            if !self.beta.is_zero() {
                let old = if is_whole { *first.cast() } else { read_strided(first, step, count) };
                y += T::load(simd, &old) * self.beta;
            }
            let y = T::round(simd, activate::<T::Accumulator, S>(simd, self.activation, y));
            if is_whole { *first.cast() = y } else { write_strided(first, step, &y[..count]) }
        }
    }
}

#[inline(always)]
fn activate<A: Sum, S: Simd>(simd: S, activation: Activation, y: A::Vector<S>) -> A::Vector<S> {
    let zero = zeros::<A, S>(simd);
    // Comparisons are false for a NaN, so both keep it.
    match activation {
        Activation::Identity => y,
        Activation::Relu => y.simd_lt(zero).select(zero, y),
        Activation::Gelu => {
            let share = A::normal_cdf(simd, y);
            share.simd_eq(zero).select(zero, y * share) // Not -∞ * 0.
        }
        other => unreachable!("the kernels have no {other:?}"),
    }
}

/// The first eight elements, or all of them and then zeros.
#[inline(always)]
fn first_lanes<E: Copy + Default>(elements: &[E]) -> [E; LANES] {
    #[inline(never)]
    fn padded<E: Copy + Default>(elements: &[E]) -> [E; LANES] {
        std::array::from_fn(|lane| elements.get(lane).copied().unwrap_or_default())
    }
    elements.first_chunk().map_or_else(|| padded(elements), |lanes| *lanes)
}

/// Out of line, like `write_strided`, to keep the many inlined stores small.
///
/// # Safety
/// `count` elements, `step` apart, are the calling thread's to use. `write_strided` asks the same.
#[inline(never)]
unsafe fn read_strided<E: Copy + Default>(
    first: *const E,
    step: usize,
    count: usize,
) -> [E; LANES] {
    let mut values = [E::default(); LANES];
    for (lane, value) in values[..count].iter_mut().enumerate() {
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
