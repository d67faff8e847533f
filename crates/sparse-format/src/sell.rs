//! Sliced ELL.

use std::cmp::Reverse;

use tile_layout::{Axis, StorageLevels, StoragePartitioning};

use crate::memory::{check_padding, zeroed};
use crate::{Csr, CsrPattern, Element, Format, FormatError, Shape};

/// A matrix in sliced ELL.
///
/// Rows are sorted by falling length within windows, and the sorted rows are cut into slices.
/// A slice is as wide as its longest row, and is stored slot by slot: entry `slot` of the row in
/// `lane` lies at `slice_offsets[slice] + slot * slice_height + lane`, as
/// [`slice_partitioning`](Self::slice_partitioning) declares. A row's unused slots come last, and
/// hold the column [`PADDING`](Self::PADDING) and the value zero.
#[derive(Clone, Debug, PartialEq)]
pub struct Sell<T> {
    shape: Shape,
    nnz: usize,
    slice_height: usize,
    row_order: Vec<u32>,
    slice_offsets: Vec<u32>,
    columns: Vec<u32>,
    values: Vec<T>,
}

impl<T: Element> Sell<T> {
    /// The column of a slot that holds no entry.
    pub const PADDING: u32 = u32::MAX;

    /// Converts. A `sort_window` of 1 keeps the rows in order.
    ///
    /// # Errors
    /// If `slice_height` or `sort_window` is zero, or padding would make the matrix both ten times
    /// larger and over 256 MiB.
    pub fn from_csr(
        csr: &Csr<T>,
        slice_height: usize,
        sort_window: usize,
    ) -> Result<Self, FormatError> {
        for (what, count) in [("slice height", slice_height), ("sort window", sort_window)] {
            if count == 0 {
                return Err(FormatError::Zero { what });
            }
        }
        let pattern = csr.pattern();
        let row_order = sort_rows(pattern, sort_window)?;
        let slice_sizes = row_order.chunks(slice_height).map(|rows| {
            let lengths = rows.iter().map(|&row| pattern.row_range(row as usize).len());
            lengths.max().unwrap_or(0).saturating_mul(slice_height)
        });
        let stored = slice_sizes.clone().fold(0, usize::saturating_add);
        check_padding(Format::Sell, csr.nnz(), stored, size_of::<u32>() + size_of::<T>())?;

        let mut slice_offsets = zeroed(row_order.len().div_ceil(slice_height) + 1)?;
        for (slice, size) in slice_sizes.enumerate() {
            slice_offsets[slice + 1] = slice_offsets[slice] + size as u32;
        }
        let mut columns = zeroed(stored)?;
        columns.fill(Self::PADDING);
        let mut values = zeroed(stored)?;
        for (rows, &start) in row_order.chunks(slice_height).zip(&slice_offsets) {
            for (lane, &row) in rows.iter().enumerate() {
                let (row_columns, row_values) = csr.row(row as usize);
                for (slot, (&col, &value)) in row_columns.iter().zip(row_values).enumerate() {
                    let place = start as usize + slot * slice_height + lane;
                    (columns[place], values[place]) = (col, value);
                }
            }
        }
        let (shape, nnz) = (csr.shape(), csr.nnz());
        Ok(Self { shape, nnz, slice_height, row_order, slice_offsets, columns, values })
    }

    /// Converts back, without the padding.
    ///
    /// # Errors
    /// If there is not enough memory.
    pub fn to_csr(&self) -> Result<Csr<T>, FormatError> {
        let mut lanes = zeroed::<u32>(self.row_order.len())?;
        self.row_order.iter().zip(0..).for_each(|(&row, lane)| lanes[row as usize] = lane);
        Csr::from_rows(self.shape, self.nnz, |row| {
            let (lane, height) = (lanes[row] as usize, self.slice_height);
            let [start, end] = [0, 1].map(|side| self.slice_offsets[lane / height + side] as usize);
            let places = (start + lane % height..end).step_by(height);
            let slots = places.map(|place| (self.columns[place], self.values[place]));
            slots.take_while(|&(col, _)| col != Self::PADDING)
        })
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of entries, without the padding.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// The number of rows in a slice. The last slice is padded to this height.
    pub fn slice_height(&self) -> usize {
        self.slice_height
    }

    /// How each slice stores its columns and values: `[M8 | K M]` for a height of 8, where `M`
    /// counts its lanes and `K` its slots.
    pub fn slice_partitioning(&self) -> StoragePartitioning {
        StorageLevels::new(&[(Axis::M, self.slice_height)])
            .grid(&[Axis::K, Axis::M])
            .expect("`from_csr` refused a height of zero")
    }

    /// The row that each lane holds, slice after slice.
    pub fn row_order(&self) -> &[u32] {
        &self.row_order
    }

    /// Where each slice starts, and then where the last one ends.
    pub fn slice_offsets(&self) -> &[u32] {
        &self.slice_offsets
    }

    /// Each slot's column, or [`PADDING`](Self::PADDING).
    pub fn columns(&self) -> &[u32] {
        &self.columns
    }

    /// Each slot's value.
    pub fn values(&self) -> &[T] {
        &self.values
    }
}

fn sort_rows(pattern: &CsrPattern, window: usize) -> Result<Vec<u32>, FormatError> {
    let mut order = zeroed(pattern.shape().rows())?;
    order.iter_mut().zip(0..).for_each(|(place, row)| *place = row);
    for rows in order.chunks_mut(window) {
        // A stable sort would allocate, and could not report a failure.
        rows.sort_unstable_by_key(|&row| (Reverse(pattern.row_range(row as usize).len()), row));
    }
    Ok(order)
}
