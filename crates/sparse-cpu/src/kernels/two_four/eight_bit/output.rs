//! Takes a task's sums into a Y of any type that an 8-bit product gives.

use std::ops::Range;

use sparse_format::{Dtype, Product, bf16, f16};
use tile_layout::DenseLayout;

use super::{EightBit, Sums};
use crate::kernels::two_four::geometry::STRIP_ROWS;
use crate::runtime::epilogue::{Output, goes_down};
use crate::runtime::memory::Shared;
use crate::simd::{Level, Octet, Stored, on_octets};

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
            return Self::Exact(ExactOutput { y: Shared(y.as_mut_ptr()), layout, adds });
        }
        match product.y().dtype() {
            Dtype::F32 => Self::F32(Output::new(product)),
            Dtype::F16 => Self::F16(Output::new(product)),
            Dtype::Bf16 => Self::Bf16(Output::new(product)),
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
            on_octets!(level, _simd => for sum in sums.as_flattened_mut() {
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
    on_octets!(level, simd => unsafe { output.store_columns::<_, Octet<Y, _>>(simd, rows, cols, sums) });
}

/// An `i32` Y, shared by a product's tasks.
pub(super) struct ExactOutput {
    y: Shared<i32>,
    layout: DenseLayout,
    adds: bool,
}

impl ExactOutput {
    /// # Safety
    /// As for [`AnyOutput::store`].
    unsafe fn store(&self, rows: Range<usize>, cols: Range<usize>, sums: &[Sums]) {
        let Self { y, layout, adds } = *self;
        let store = |row: usize, col: usize, sum: u32| {
            // SAFETY: each call names one of the elements that our caller vouches for.
            unsafe {
                let y = y.at(row * layout.row_stride() + col * layout.col_stride());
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
