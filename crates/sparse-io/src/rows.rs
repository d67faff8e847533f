//! Fills the arrays of a CSR matrix from several threads, each with its own band of rows.

use rayon::prelude::*;
use sparse_format::{Csr, Element, Shape};

use crate::Fault;
use crate::limits::{check_memory, csr_bytes, extent, zeroed};

/// Consecutive rows of a matrix under construction.
pub(crate) struct Band<'a, T> {
    first_row: usize,
    /// Where each row's next entry goes, counted from the start of the matrix.
    cursors: &'a mut [u32],
    first_entry: usize,
    columns: &'a mut [u32],
    values: &'a mut [T],
}

impl<T> Band<'_, T> {
    /// Appends an entry to its row, if that row is in this band.
    #[inline(always)]
    pub(crate) fn offer(&mut self, row: usize, col: u32, value: T) {
        if let Some(cursor) = self.cursors.get_mut(row.wrapping_sub(self.first_row)) {
            let entry = *cursor as usize - self.first_entry;
            *cursor += 1;
            self.columns[entry] = col;
            self.values[entry] = value;
        }
    }
}

/// Builds a matrix in two passes over `bands` bands of rows. `count` gets a band's first row and
/// its zeroed row lengths to set; `fill` then offers exactly those entries.
pub(crate) fn build_in_bands<T: Element>(
    shape: Shape,
    bands: usize,
    count: &(dyn Fn(usize, &mut [u32]) + Sync),
    fill: &(dyn Fn(&mut Band<'_, T>) + Sync),
) -> Result<Csr<T>, Fault> {
    // Slot `row + 1` holds the row's length, then its start, and once it is filled its end.
    let mut offsets = zeroed::<u32>(shape.rows() + 1)?;
    let height = shape.rows().div_ceil(bands).max(1);
    offsets[1..]
        .par_chunks_mut(height)
        .enumerate()
        .for_each(|(band, lengths)| count(band * height, lengths));
    let mut total = 0_u64;
    for offset in &mut offsets {
        total += u64::from(std::mem::replace(offset, total as u32));
    }
    let nnz = extent("entries", total.into())?;
    check_memory(csr_bytes::<T>(0, nnz))?;
    let (mut columns, mut values) = (zeroed(nnz)?, zeroed(nnz)?);

    let mut rest = Band {
        first_row: 0,
        cursors: &mut offsets[1..],
        first_entry: 0,
        columns: &mut columns,
        values: &mut values,
    };
    let mut balanced = Vec::with_capacity(bands);
    for bands_left in (2..=bands).rev() {
        let entries = rest.columns.len() / bands_left;
        let (band, after) = split(rest, entries);
        balanced.push(band);
        rest = after;
    }
    balanced.push(rest);
    balanced.par_iter_mut().for_each(fill);
    Ok(Csr::new(shape, offsets, columns, values)?)
}

/// Cuts an unfilled band at the first row that starts at least `entries` entries in.
fn split<T>(band: Band<'_, T>, entries: usize) -> (Band<'_, T>, Band<'_, T>) {
    let Band { first_row, cursors, first_entry, columns, values } = band;
    let rows = cursors.partition_point(|&start| (start as usize) < first_entry + entries);
    let entries = cursors.get(rows).map_or(columns.len(), |&start| start as usize - first_entry);
    let (cursors, later_cursors) = cursors.split_at_mut(rows);
    let (columns, later_columns) = columns.split_at_mut(entries);
    let (values, later_values) = values.split_at_mut(entries);
    let later = Band {
        first_row: first_row + rows,
        cursors: later_cursors,
        first_entry: first_entry + entries,
        columns: later_columns,
        values: later_values,
    };
    (Band { first_row, cursors, first_entry, columns, values }, later)
}

/// A matrix whose rows can be produced in any order.
pub(crate) trait RowSource: Sync {
    fn shape(&self) -> Shape;

    fn row_length(&self, row: usize) -> usize;

    /// Emits `row_length(row)` columns, each with its value.
    fn row(&self, row: usize, emit: impl FnMut(usize, f64));

    fn to_csr<T: Element>(&self, convert: impl Fn(f64) -> T + Sync) -> Result<Csr<T>, Fault> {
        let count = |first_row, lengths: &mut [u32]| {
            for (row, length) in (first_row..).zip(lengths) {
                *length = self.row_length(row) as u32;
            }
        };
        let fill = |band: &mut Band<'_, T>| {
            for row in band.first_row..band.first_row + band.cursors.len() {
                self.row(row, |col, value| band.offer(row, col as u32, convert(value)));
            }
        };
        build_in_bands(self.shape(), 4 * rayon::current_num_threads(), &count, &fill)
    }
}
