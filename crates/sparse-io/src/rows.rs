//! Fills the arrays of a CSR matrix from several threads, each with its own band of rows.

use std::mem::take;
use std::ops::Range;

use rayon::prelude::*;
use sparse_format::assembly::Band;
use sparse_format::{Csr, Element, Shape};

use crate::Fault;
use crate::limits::{check_memory, csr_bytes, extent, zeroed};
use crate::matrix_market::{Entries, Sink};
use crate::threads::{in_pool, thread_count};

/// Builds a matrix in two passes over `bands` bands of rows. `count` gets a band's first row and
/// its zeroed row lengths to set; `fill` then offers exactly those entries.
pub(crate) fn build_in_bands<T: Element>(
    shape: Shape,
    bands: usize,
    is_scattered: bool,
    count: &(dyn Fn(usize, &mut [u32]) + Sync),
    fill: &(dyn Fn(&mut Band<'_, T>) + Sync),
) -> Result<Csr<T>, Fault> {
    // Slot `row + 1` holds the row's length, then its start, and once it is filled its end.
    let mut offsets = zeroed::<u32>(shape.rows() + 1)?;
    let height = shape.rows().div_ceil(bands).max(1);
    let lengths = offsets[1..].par_chunks_mut(height).enumerate();
    in_pool(|| lengths.for_each(|(band, lengths)| count(band * height, lengths)));
    let mut total = 0_u64;
    for offset in &mut offsets {
        total += u64::from(std::mem::replace(offset, total as u32));
    }
    let nnz = extent("entries", total.into())?;
    check_memory(csr_bytes::<T>(0, nnz) + if is_scattered { 2 * total } else { 0 })?;
    let (mut columns, mut values) = (zeroed(nnz)?, zeroed(nnz)?);

    let mut rest = Band::new(&mut offsets[1..], &mut columns, &mut values);
    let mut balanced = Vec::with_capacity(bands);
    for bands_left in (2..=bands).rev() {
        let band;
        (band, rest) = rest.split(bands_left);
        balanced.push(band);
    }
    balanced.push(rest);
    in_pool(|| balanced.into_par_iter().try_for_each(|band| band.fill(is_scattered, fill)))?;
    Ok(sparse_format::assembly::sorted_csr(
        shape,
        offsets,
        columns,
        values,
        sparse_format::assembly::Excess::Saturate,
    )?)
}

/// A matrix whose rows can be produced in any order.
pub(crate) trait RowSource: Sync {
    fn shape(&self) -> Shape;

    fn row_length(&self, row: usize) -> usize;

    /// Emits `row_length(row)` columns, each with its value.
    fn row(&self, row: usize, emit: impl FnMut(usize, f64));

    /// Hands over these rows' entries, some rows at a time.
    fn stream<T: Element>(
        &self,
        rows: Range<usize>,
        convert: impl Fn(f64) -> T,
        sink: Sink<'_>,
    ) -> Result<(), Fault> {
        let (mut cells, mut values) = (Vec::new(), Vec::new());
        for row in rows.clone() {
            self.row(row, |col, value| {
                cells.push([row as u32, col as u32]);
                values.push(convert(value).to_f64());
            });
            if cells.len() >= 1 << 15 || row + 1 == rows.end {
                sink(
                    Entries {
                        cells: take(&mut cells),
                        values: take(&mut values),
                        imaginary: Vec::new(),
                    },
                    false,
                )?;
            }
        }
        Ok(())
    }

    fn to_csr<T: Element>(&self, convert: impl Fn(f64) -> T + Sync) -> Result<Csr<T>, Fault> {
        let count = |first_row, lengths: &mut [u32]| {
            for (row, length) in (first_row..).zip(lengths) {
                *length = self.row_length(row) as u32;
            }
        };
        let fill = |band: &mut Band<'_, T>| {
            for row in band.rows() {
                self.row(row, |col, value| band.offer(row, col as u32, convert(value)));
            }
        };
        build_in_bands(self.shape(), 4 * thread_count(), false, &count, &fill)
    }
}
