//! Copies X, at any strides, into runs that are padded with zeros.
//!
//! A panel holds, tile after tile, a run for each of its columns.

use std::ops::Range;

use sparse_format::backend::AnyDense;
use sparse_format::{Dtype, Element, bf16, f16};
use tile_layout::DenseRef;

use super::Dot;
use super::dot::occurs;
use crate::simd::{Isa, Level, Stored, WORDS, bits, on_octets, on_simd};

/// The most columns that a tile has.
pub(super) const MAX_TILE_COLS: usize = 32;

/// Some of one panel.
pub(super) struct Piece<'a, R> {
    /// They may pass the end of X, and so may the tiles' rows.
    pub cols: Range<usize>,
    pub first_tile: usize,
    pub runs: &'a mut [R],
}

pub(super) fn pack<D: Dot>(level: Level, x: AnyDense<'_>, piece: Piece<'_, D::Run>) {
    const CHECKED: &str = "the matrix was packed for X's type";
    match x.dtype() {
        Dtype::F16 if const { size_of::<D::Input>() == 4 } => {
            pack_from::<D, f16>(level, x.typed().expect(CHECKED), piece)
        }
        Dtype::Bf16 if const { size_of::<D::Input>() == 4 } => {
            pack_from::<D, bf16>(level, x.typed().expect(CHECKED), piece)
        }
        _ => pack_from::<D, D::Input>(level, x.typed().expect(CHECKED), piece),
    }
}

fn pack_from<D: Dot, X: Stored<Accumulator = f32>>(
    level: Level,
    x: DenseRef<'_, X>,
    piece: Piece<'_, D::Run>,
) {
    on_simd!(level, simd => pack_with::<D, X, _>(simd, x, piece));
}

#[inline(always)]
fn pack_with<D: Dot, X: Stored<Accumulator = f32>, S: Isa>(
    simd: S,
    x: DenseRef<'_, X>,
    piece: Piece<'_, D::Run>,
) {
    if const { occurs::<D, S>() } {
        let (layout, Piece { cols, first_tile, runs }) = (x.layout(), piece);
        for (runs, tile) in runs.chunks_exact_mut(cols.len()).zip(first_tile..) {
            for (run, col) in runs.iter_mut().zip(cols.clone()) {
                let (row, mut given) = (tile * D::COLS, [X::default(); MAX_TILE_COLS]);
                let count = if col < layout.cols() { D::COLS.min(layout.rows() - row) } else { 0 };
                let at = |row: usize| {
                    x.as_ptr().wrapping_add(row * layout.row_stride() + col * layout.col_stride())
                };
                // SAFETY: `count` keeps to X's own elements.
                unsafe {
                    if count == D::COLS && layout.row_stride() == 1 {
                        at(row).copy_to_nonoverlapping(given.as_mut_ptr(), D::COLS);
                    } else {
                        given[..count]
                            .iter_mut()
                            .zip(row..)
                            .for_each(|(given, row)| *given = *at(row));
                    }
                }
                *run = if X::DTYPE == D::Input::DTYPE {
                    D::encode(simd, bytemuck::cast_slice(&given[..D::COLS]))
                } else {
                    let floats = simd.load_sixteen(&given.as_chunks::<WORDS>().0[0]);
                    D::encode(simd, bytemuck::cast_slice(&bits::<_, [f32; WORDS]>(floats)))
                };
            }
        }
    }
}

/// The least and the greatest biased exponent among some floats that are not zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Exponents {
    pub least: u32,
    pub greatest: u32,
}

impl Exponents {
    /// `values` are of `f32` or `bf16`.
    pub fn of<T: Element>(level: Level, values: &[T]) -> Self {
        // Less one, a zero is the greatest of all.
        let (mut least, mut greatest) = (u32::MAX, 0);
        on_octets!(level, _simd => for &value in values {
            let bits = if size_of::<T>() == 2 { u32::from(bytemuck::cast::<T, u16>(value)) << 16 } else { bytemuck::cast(value) };
            (least, greatest) = (least.min((bits << 1).wrapping_sub(1)), greatest.max(bits << 1));
        });
        Self { least: least.saturating_add(1) >> 24, greatest: greatest >> 24 }
    }

    pub fn are_finite(self) -> bool {
        self.greatest < 255
    }

    /// Whether neither these `bf16`s, the others, nor any sum of their products is subnormal. A product
    /// ends 14 bits below its leading one, so this makes each a multiple of the least normal number.
    pub fn stay_normal_with(self, others: Self) -> bool {
        self.least.min(others.least) > 0 && self.least + others.least >= 2 * 127 - 126 + 14
    }
}
