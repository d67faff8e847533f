//! Takes finished sums into Y: scales, bias, activation, multiplier, one rounding, and any strides.
//!
//! Y's type is a value here, so that no kernel is compiled once for each.

use std::marker::PhantomData;
use std::ops::Range;
use std::ptr::null;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use fearless_simd::prelude::*;
use sparse_format::{Activation, Dtype, E4m3, Element, Product, bf16, f16};
use tile_layout::DenseLayout;

use crate::runtime::partition::steps;
use crate::simd::{Isa, Lanes, Level, Stored, Sum, Vector, on_simd};

/// Some rows and columns of Y.
pub(crate) type Part = (Range<usize>, Range<usize>);

/// A product's Y, shared by its tasks. Each option that it lacks is null.
///
/// Each store is unsafe for the same reasons: the elements it names must exist, and no other thread
/// may be storing them. It takes whole sums, so each element is stored once.
#[derive(Clone, Copy)]
pub struct Output<'a> {
    y: *mut u8,
    dtype: Dtype,
    layout: DenseLayout,
    /// Their real and imaginary parts.
    alpha: [f64; 2],
    beta: [f64; 2],
    row_scales: *const u8,
    column_scales: *const u8,
    bias: *const u8,
    activation: Activation,
    multiplier: (*const u8, DenseLayout),
    has_options: bool,
    /// Whether A is transposed, and whether it is conjugated.
    #[cfg(feature = "complex")]
    pub(crate) orientation: [bool; 2],
    borrow: PhantomData<&'a mut u8>,
}

// SAFETY: it writes only through unsafe methods, whose callers keep to their own elements.
unsafe impl Sync for Output<'_> {}

/// The direction in which a vector's lanes lie in Y.
#[derive(Clone, Copy, PartialEq)]
enum Along {
    Row,
    Column,
}

impl Along {
    fn across(self) -> Self {
        if self == Self::Row { Self::Column } else { Self::Row }
    }

    /// Turns a row and a column into a line and a place in it, or back.
    #[inline(always)]
    fn order<E>(self, (row, col): (E, E)) -> (E, E) {
        if self == Self::Row { (row, col) } else { (col, row) }
    }

    /// Between lines, and between the elements of one.
    #[inline(always)]
    fn strides(self, layout: DenseLayout) -> (usize, usize) {
        self.order((layout.row_stride(), layout.col_stride()))
    }
}

impl<'a> Output<'a> {
    /// `product` must have passed its check.
    #[inline]
    pub(crate) fn new<X: Element>(product: &'a mut Product<'_, X>) -> Self {
        let (y, multiplier) = (product.y(), product.multiplier());
        Self {
            y: y.as_ptr().cast_mut(),
            dtype: y.dtype(),
            layout: y.layout(),
            alpha: product.alpha().to_parts(),
            beta: product.beta().to_parts(),
            row_scales: product.row_scales().map_or(null(), |scales| scales.as_ptr().cast()),
            column_scales: product.column_scales().map_or(null(), |scales| scales.as_ptr().cast()),
            bias: product.bias().map_or(null(), |bias| bias.as_ptr()),
            activation: product.activation(),
            multiplier: multiplier.map_or((null(), y.layout()), |own| (own.as_ptr(), own.layout())),
            has_options: product.has_epilogue(),
            #[cfg(feature = "complex")]
            orientation: [product.is_transposed(), product.is_conjugated()],
            borrow: PhantomData,
        }
    }

    pub(crate) fn dtype(&self) -> Dtype {
        self.dtype
    }

    pub(crate) fn layout(&self) -> DenseLayout {
        self.layout
    }

    /// `alpha` and `beta`, if it has no other option.
    pub(crate) fn only_factors<A: Sum>(&self) -> Option<[A; 2]> {
        (!self.has_options).then(|| [self.alpha, self.beta].map(A::from_parts))
    }

    /// Whether Y is just the rounded sums.
    pub(crate) fn is_plain(&self) -> bool {
        !self.has_options && (self.alpha, self.beta) == ([1.0, 0.0], [0.0; 2])
    }

    #[inline(always)]
    pub(crate) fn at(&self, row: usize, col: usize) -> *mut u8 {
        let offset = row * self.layout.row_stride() + col * self.layout.col_stride();
        self.y.wrapping_add(offset * self.dtype.size())
    }

    /// Whether these columns of adjacent rows can be stored as one line, which a narrow Y needs to fill
    /// its vectors.
    pub(crate) fn joins_rows(&self, cols: &Range<usize>) -> bool {
        let by_place = [self.row_scales, self.column_scales, self.bias, self.multiplier.0];
        (self.layout.row_stride(), self.layout.col_stride()) == (cols.len(), 1)
            && by_place.iter().all(|option| option.is_null())
    }

    /// Stores a part from sums that lie row after row, `pitch` apart.
    ///
    /// # Safety
    /// Each row of the sums is initialised to a whole number of the level's vectors, too. If it
    /// [joins rows](Self::joins_rows) that have no gaps, that holds only for all of them as one.
    pub(crate) unsafe fn store_rows<A: Sum>(
        &self,
        level: Level,
        part: Part,
        sums: (*const A, usize),
    ) {
        assert_eq!(A::DTYPE == Dtype::F64, self.dtype == Dtype::F64);
        let (mut out, (mut rows, mut cols)) = (*self, part);
        if sums.1 == cols.len() && self.joins_rows(&cols) {
            out.y = self.at(rows.start, cols.start);
            (rows, cols) = (0..1, 0..rows.len() * cols.len());
        }
        // SAFETY: our caller vouches for both sides, and the assertion for the sums' type.
        unsafe { out.store(level, Along::Row, (rows, cols), (sums.0.cast(), sums.1)) }
    }

    /// The same, from sums that lie column after column.
    pub(crate) unsafe fn store_columns<A: Sum>(
        &self,
        level: Level,
        part: Part,
        sums: (*const A, usize),
    ) {
        assert_eq!(A::DTYPE == Dtype::F64, self.dtype == Dtype::F64);
        // SAFETY: as above.
        unsafe { self.store(level, Along::Column, part, (sums.0.cast(), sums.1)) }
    }

    /// Stores one sum into a Y of its own type. A factor of 1 is left out, since its imaginary zero
    /// would turn an infinity into NaN.
    #[cfg(feature = "complex")]
    #[inline(never)]
    pub(crate) unsafe fn store_complex<T: sparse_format::Field>(
        &self,
        row: usize,
        col: usize,
        sum: T,
    ) {
        let scaled = |value: T, factor: T| if factor.is_one() { value } else { value * factor };
        let (y, beta, (multiplier, layout)) =
            (self.at(row, col).cast::<T>(), T::from_parts(self.beta), self.multiplier);
        // SAFETY: the product was checked, so each option that it has is of this type and this size.
        unsafe {
            let option =
                |first: *const u8, at| (!first.is_null()).then(|| *first.cast::<T>().add(at));
            let mut result = scaled(sum, T::from_parts(self.alpha));
            result = option(self.row_scales, row).into_iter().fold(result, scaled);
            result = option(self.column_scales, col).into_iter().fold(result, scaled);
            if !beta.is_zero() {
                result += scaled(*y, beta);
            }
            result = option(self.bias, row).map_or(result, |bias| result + bias);
            let at = row * layout.row_stride() + col * layout.col_stride();
            *y = option(multiplier, at).into_iter().fold(result, scaled);
        }
    }

    /// Stores columns of exact sums into an `i32` Y.
    pub(crate) unsafe fn store_integers(&self, (rows, cols): Part, sums: &[u32], pitch: usize) {
        assert_eq!(self.dtype, Dtype::I32);
        let (across, down) = Along::Column.strides(self.layout);
        let along = if down <= across { Along::Column } else { Along::Row };
        let (lines, places) = along.order((rows.clone(), cols.clone()));
        for line in lines {
            for place in places.clone() {
                let (row, col) = along.order((line, place));
                let sum = sums[(col - cols.start) * pitch + row - rows.start];
                // SAFETY: our caller vouches for the part.
                unsafe {
                    let y = self.y.cast::<i32>().add(row * down + col * across);
                    *y = if self.beta[0] == 0.0 { 0 } else { *y }.wrapping_add_unsigned(sum);
                }
            }
        }
    }

    #[inline(never)]
    unsafe fn store(&self, level: Level, along: Along, part: Part, sums: (*const u8, usize)) {
        let store = match self.dtype {
            Dtype::F64 => Self::store_as::<f64>,
            Dtype::F32 => Self::store_as::<f32>,
            Dtype::F16 => Self::store_as::<f16>,
            Dtype::Bf16 => Self::store_as::<bf16>,
            Dtype::I8 => Self::store_as::<i8>,
            Dtype::E4m3 => Self::store_as::<E4m3>,
            other => unreachable!("a Y of {other} takes no rounded sums"),
        };
        // SAFETY: that is Y's type, and our caller vouches for the rest.
        unsafe { store(self, level, along, part, sums) }
    }

    unsafe fn store_as<Y: Stored>(
        &self,
        level: Level,
        along: Along,
        part: Part,
        (sums, pitch): (*const u8, usize),
    ) {
        // SAFETY: our caller vouches for everything.
        on_simd!(level, simd => unsafe {
            self.store_lines::<Y, _, Vector<Y, _>>(simd, along, along.order(part), (sums.cast(), pitch))
        });
    }

    #[inline(always)]
    unsafe fn store_lines<Y: Stored, S: Isa, V: Lanes<S, Element = Y::Accumulator>>(
        self,
        simd: S,
        along: Along,
        (lines, places): Part,
        (sums, pitch): (*const Y::Accumulator, usize),
    ) {
        let (between, within) = along.strides(self.layout);
        let sum_at = |line: usize, place: usize| {
            sums.wrapping_add((line - lines.start) * pitch + place - places.start)
                .cast::<V::Array>()
        };
        let y_at = |line: usize, place: usize| {
            self.y.cast::<Y>().wrapping_add(line * between + place * within).cast::<V::Of<Y>>()
        };
        let is_plain = self.is_plain();
        // SAFETY: each load starts a vector of `sums`, and each store is within the part.
        unsafe {
            if between != 1 || lines.len() == 1 {
                let copied = if is_plain && within == 1 { places.len() / V::LEN } else { 0 };
                for line in lines.clone() {
                    let (from, to) = (sum_at(line, places.start), y_at(line, places.start));
                    for vector in 0..copied {
                        *to.add(vector) = V::load_array(simd, *from.add(vector)).rounded(simd);
                        // Or the compiler makes a call of `memcpy`, for a line of a few vectors.
                        compiler_fence(SeqCst);
                    }
                    for own in steps(places.start + copied * V::LEN..places.end, V::LEN) {
                        let sums = V::load_array(simd, *sum_at(line, own.start));
                        self.finish::<Y, S, V>(simd, along, (line, own), sums);
                    }
                }
                return;
            }
            for group in steps(places.clone(), V::LEN) {
                for block in steps(lines.clone(), V::LEN) {
                    let mut tile = V::repeat(V::zeros(simd));
                    for (offset, vector) in tile.as_mut().iter_mut().enumerate() {
                        let line = (block.start + offset).min(block.end - 1);
                        *vector = V::load_array(simd, *sum_at(line, group.start));
                    }
                    let tile = V::transpose(tile);
                    if is_plain && block.len() == V::LEN {
                        for (offset, sums) in tile.as_ref().iter().enumerate() {
                            if offset < group.len() {
                                *y_at(block.start, group.start + offset) = sums.rounded::<Y>(simd);
                            }
                        }
                        continue;
                    }
                    for (place, &sums) in group.clone().zip(tile.as_ref()) {
                        self.finish::<Y, S, V>(simd, along.across(), (place, block.clone()), sums);
                    }
                }
            }
        }
    }

    /// Stores a lane for each of some places in a line.
    #[inline(always)]
    unsafe fn finish<Y: Stored, S: Isa, V: Lanes<S, Element = Y::Accumulator>>(
        &self,
        simd: S,
        along: Along,
        (line, places): (usize, Range<usize>),
        sums: V,
    ) {
        let lanes = Selection { simd, line, first: places.start, count: places.len() };
        let [by_row, by_column] = [along.order((1, 0)), along.order((0, 1))];
        let (between, within) = along.strides(self.layout);
        // SAFETY: the caller vouches for these elements, and the product's check gave each option
        // its type, and an element for each of Y's rows, columns or elements.
        unsafe {
            let mut scale = V::splat(simd, Element::from_parts(self.alpha));
            if !self.row_scales.is_null() {
                scale *= lanes.sums::<V>(self.row_scales, by_row);
            }
            let mut y = sums * scale;
            if !self.column_scales.is_null() {
                y *= lanes.sums::<V>(self.column_scales, by_column);
            }
            if !self.bias.is_null() {
                y += V::load::<Y>(simd, &lanes.read::<V, Y>(self.bias, by_row));
            }
            if self.beta[0] != 0.0 {
                let old = V::load::<Y>(simd, &lanes.read::<V, Y>(self.y, (between, within)));
                y += old * Y::Accumulator::from_parts(self.beta);
            }
            y = activate(simd, self.activation, y);
            if let (factors, layout) = self.multiplier
                && !factors.is_null()
            {
                y *= V::load::<Y>(simd, &lanes.read::<V, Y>(factors, along.strides(layout)));
            }
            let (y, first) = (
                y.rounded::<Y>(simd),
                self.y.cast::<Y>().add(line * between + places.start * within),
            );
            if within == 1 && places.len() == V::LEN {
                *first.cast() = y
            } else {
                write_strided(first, within, &y.as_ref()[..places.len()])
            }
        }
    }
}

/// The elements of a line that a vector's first lanes stand for.
#[derive(Clone, Copy)]
struct Selection<S> {
    simd: S,
    line: usize,
    first: usize,
    count: usize,
}

impl<S: Isa> Selection<S> {
    /// # Safety
    /// At these strides, `array` has an `E` for each of the elements. `sums` asks the same.
    #[inline(always)]
    unsafe fn read<V: Lanes<S>, E: Copy + Default>(
        self,
        array: *const u8,
        (between, within): (usize, usize),
    ) -> V::Of<E> {
        // SAFETY: our caller vouches for them.
        unsafe {
            let first = array.cast::<E>().add(self.line * between + self.first * within);
            match within {
                0 => V::repeat(*first),
                1 if self.count == V::LEN => *first.cast(),
                _ => read_strided::<S, V, E>(first, within, self.count),
            }
        }
    }

    #[inline(always)]
    unsafe fn sums<V: Lanes<S>>(self, array: *const u8, strides: (usize, usize)) -> V {
        // SAFETY: our caller vouches for them.
        V::from_slice(self.simd, unsafe { self.read::<V, V::Element>(array, strides) }.as_ref())
    }
}

#[inline(always)]
fn activate<S: Isa, V: Lanes<S>>(simd: S, activation: Activation, y: V) -> V {
    let zero = V::zeros(simd);
    // Comparisons are false for a NaN, so each keeps it.
    let share = match activation {
        Activation::Identity => return y,
        Activation::Relu => return y.simd_lt(zero).select(zero, y),
        Activation::Gelu => V::Element::normal_cdf(simd, y),
        Activation::Silu => V::Element::sigmoid(simd, y),
        other => unreachable!("the kernels have no {other:?}"),
    };
    share.simd_eq(zero).select(zero, y * share) // Not -∞ * 0.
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
