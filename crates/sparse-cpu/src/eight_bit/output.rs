//! Takes a task's sums into a Y of any type that an 8-bit product gives.

use std::ops::Range;

use fearless_simd::f32x8;
use fearless_simd::prelude::*;
use sparse_format::{Dtype, E4m3, Element, Product, bf16, f16};
use tile_layout::DenseLayout;

use super::{EightBit, Sums};
use crate::output::{Output, goes_down};
use crate::simd::{LANES, Level, Stored, on_simd};
use crate::two_four::packed::STRIP_ROWS;

macro_rules! stored {
    ($($type:ty),*) => {$(
        impl Stored for $type {
            type Alignment = [u64; 0];

            #[inline(always)]
            fn load<S: Simd>(simd: S, values: &[Self; LANES]) -> f32x8<S> {
                f32x8::from_fn(simd, |lane| values[lane].widen())
            }
        }
    )*};
}

stored!(i8, E4m3);

pub(super) enum AnyOutput<'a, T: EightBit> {
    Exact(ExactOutput),
    Own(Output<'a, T>),
    F32(Output<'a, f32>),
    F16(Output<'a, f16>),
    Bf16(Output<'a, bf16>),
}

impl<'a, T: EightBit> AnyOutput<'a, T> {
    /// `product` must have passed its check.
    pub fn new(product: &'a mut Product<'_, T>) -> Self {
        let (layout, adds) = (product.y().layout(), product.beta() != 0.0);
        if let Some(mut y) = product.y_mut::<i32>() {
            return Self::Exact(ExactOutput { y: y.as_mut_ptr(), layout, adds });
        }
        match product.y().dtype() {
            Dtype::F32 => Self::F32(Output::of(product)),
            Dtype::F16 => Self::F16(Output::of(product)),
            Dtype::Bf16 => Self::Bf16(Output::of(product)),
            _ => Self::Own(Output::new(product)),
        }
    }

    /// Takes the sums of each strip's columns. `rows` start with a strip.
    ///
    /// # Safety
    /// Y has these elements, and no other thread is storing them.
    pub unsafe fn store(
        &self,
        level: Level,
        rows: Range<usize>,
        cols: Range<usize>,
        sums: &mut [Sums],
    ) {
        if T::DTYPE == Dtype::I8 && !matches!(self, Self::Exact(_)) {
            on_simd!(level, _simd => for sum in sums.as_flattened_mut() {
                *sum = (*sum as i32 as f32).to_bits();
            });
        }
        let floats = bytemuck::cast_slice(sums);
        // SAFETY: our caller vouches for the elements.
        unsafe {
            match self {
                Self::Exact(output) => output.store(rows, cols, sums),
                Self::Own(output) => store_rounded(level, output, rows, cols, floats),
                Self::F32(output) => store_rounded(level, output, rows, cols, floats),
                Self::F16(output) => store_rounded(level, output, rows, cols, floats),
                Self::Bf16(output) => store_rounded(level, output, rows, cols, floats),
            }
        }
    }
}

/// # Safety
/// As for [`AnyOutput::store`].
#[inline(never)]
unsafe fn store_rounded<Y: Stored<Accumulator = f32>>(
    level: Level,
    output: &Output<'_, Y>,
    rows: Range<usize>,
    cols: Range<usize>,
    sums: &[[f32; STRIP_ROWS]],
) {
    let width = cols.len();
    let sums = |row: usize, col: usize| sums[row / STRIP_ROWS * width + col];
    // SAFETY: our caller vouches for the elements.
    on_simd!(level, simd => unsafe { output.store_columns(simd, rows, cols, sums) });
}

/// An `i32` Y, shared by a product's tasks.
pub(super) struct ExactOutput {
    y: *mut i32,
    layout: DenseLayout,
    adds: bool,
}

// SAFETY: it writes only through an unsafe method, whose callers keep to their own elements.
unsafe impl Sync for ExactOutput {}

impl ExactOutput {
    /// # Safety
    /// As for [`AnyOutput::store`].
    unsafe fn store(&self, rows: Range<usize>, cols: Range<usize>, sums: &[Sums]) {
        let Self { y, layout, adds } = *self;
        let store = |row: usize, col: usize, sum: u32| {
            // SAFETY: each call names one of the elements that our caller vouches for.
            unsafe {
                let y = y.add(row * layout.row_stride() + col * layout.col_stride());
                *y = if adds { *y } else { 0 }.wrapping_add_unsigned(sum);
            }
        };
        let strips = || rows.clone().step_by(STRIP_ROWS).zip(sums.chunks_exact(cols.len()));
        if goes_down(layout) {
            for (offset, col) in cols.clone().enumerate() {
                for (first, sums) in strips() {
                    (first..rows.end).zip(sums[offset]).for_each(|(row, sum)| store(row, col, sum));
                }
            }
        } else {
            for (first, sums) in strips() {
                for (row, lane) in (first..rows.end).zip(0..STRIP_ROWS) {
                    cols.clone().zip(sums).for_each(|(col, sums)| store(row, col, sums[lane]));
                }
            }
        }
    }
}
