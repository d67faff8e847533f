//! The sums of up to 64 rows of one panel, on their way to Y.
//!
//! Gathering several block rows lets even 4 x 4 blocks reach a column-major Y by whole vectors.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::runtime::epilogue::Output;
use crate::simd::{Level, MAX_LANES, OCTET, Octet, Stored, on_octets};

pub(super) const ROWS: usize = 64;
/// How far apart the columns of a narrow panel's sums are. An octet may start at any row.
pub(super) const COLUMN_PITCH: usize = ROWS + OCTET;
pub(super) const LEN: usize = ROWS * row_pitch(MAX_LANES);

/// How far apart the rows of a wide panel's sums are.
pub(super) const fn row_pitch(lanes: usize) -> usize {
    super::geometry::MAX_VECTORS * lanes
}

#[repr(align(64))]
pub(super) struct Sheet<A>(pub [A; LEN]);

/// Finishes a rectangle of Y from the sums of a narrow panel.
///
/// # Safety
/// Those elements exist, and no other thread is storing them.
#[inline(never)]
pub(super) unsafe fn store_narrow<T: Stored>(
    level: Level,
    out: Output<'_, T>,
    sums: &Sheet<T::Accumulator>,
    (rows, cols): (Range<usize>, Range<usize>),
) {
    on_octets!(level, simd => for (col, line) in cols.zip(sums.0.as_chunks::<COLUMN_PITCH>().0) {
        for (row, lanes) in rows.clone().step_by(OCTET).zip(line.as_chunks().0) {
            let octet = Octet::<T, _>::load_array_ref(simd, lanes);
            // SAFETY: our caller vouches for the rectangle.
            unsafe { out.store_along_column(simd, (row, col), OCTET.min(rows.end - row), octet) };
        }
    });
}
