//! The norms or sums of a dense matrix's blocks, as bits that sort like them, with NaN on top.

use tile_layout::DenseRef;

use super::span;
use crate::dense::DenseRows;
use crate::memory::zeroed;
use crate::{Dtype, Element, FormatError, Shape};

/// What makes one block stronger than another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ranking {
    /// The Frobenius norm, for weights. A block of zeros is never kept.
    Norm,
    /// The sum, with its sign, for scores.
    Sum,
}

impl Ranking {
    /// Only a norm of zero gives 0.
    #[inline]
    fn sortable(self, value: f64) -> u64 {
        const SIGN: u64 = 1 << 63;
        match self {
            _ if value.is_nan() => u64::MAX,
            Self::Norm => value.abs().to_bits(),
            Self::Sum if value < 0.0 => !value.to_bits(),
            Self::Sum => value.to_bits() | SIGN,
        }
    }
}

/// Gives the norms a block row at a time, as often as asked.
pub(super) struct Norms<'a, T> {
    dense: DenseRef<'a, T>,
    rows: DenseRows<'a, T>,
    grid: Shape,
    size: usize,
    ranking: Ranking,
    squares: Vec<f64>,
    /// Every norm. For blocks of one element that would outweigh the matrix, so it is one row.
    norms: Vec<u64>,
}

impl<'a, T: Element> Norms<'a, T> {
    pub(super) fn new(
        dense: DenseRef<'a, T>,
        grid: Shape,
        size: usize,
        ranking: Ranking,
    ) -> Result<Self, FormatError> {
        let rows = DenseRows::new(dense)?;
        let (held_rows, cols) = if size == 1 { (1, 0) } else { (grid.rows(), rows.shape().cols()) };
        let (squares, norms) = (zeroed(cols)?, zeroed(held_rows.saturating_mul(grid.cols()))?);
        let mut all = Self { dense, rows, grid, size, ranking, squares, norms };
        if size > 1 {
            (0..grid.rows()).for_each(|block_row| all.measure(block_row));
        }
        Ok(all)
    }

    pub(super) fn block_rows(&self) -> usize {
        self.grid.rows()
    }

    pub(super) fn row(&mut self, block_row: usize) -> &[u64] {
        if self.size > 1 {
            return &self.norms[block_row * self.grid.cols()..][..self.grid.cols()];
        }
        for (norm, value) in self.norms.iter_mut().zip(self.rows.row(block_row)) {
            *norm = self.ranking.sortable(ranked(*value));
        }
        &self.norms
    }

    fn measure(&mut self, block_row: usize) {
        let (shape, size, dense) = (self.rows.shape(), self.size, self.dense);
        let lines = span(block_row, size, shape.rows());
        let is_sum = self.ranking == Ranking::Sum;
        // Summing down the columns first vectorises for any block size.
        self.squares.fill(0.0);
        for row in lines.clone() {
            for (sum, value) in self.squares.iter_mut().zip(self.rows.row(row)) {
                let value = ranked(*value);
                *sum += if is_sum { value } else { value * value };
            }
        }
        let norms = &mut self.norms[block_row * self.grid.cols()..];
        for (block_col, (norm, squares)) in
            norms.iter_mut().zip(self.squares.chunks(size)).enumerate()
        {
            let sum: f64 = squares.iter().sum();
            *norm = self.ranking.sortable(if is_sum {
                sum
            } else if T::DTYPE.part() == Dtype::F64 && !sum.is_normal() && !sum.is_nan() {
                // Only the square of an f64 can overflow or vanish.
                let cols = span(block_col, size, shape.cols());
                let places = lines.clone().flat_map(|row| cols.clone().map(move |col| (row, col)));
                let values = places.filter_map(|(row, col)| Some(dense.get(row, col)?.magnitude()));
                values.filter(|&value| value != 0.0).fold(0.0, f64::hypot)
            } else {
                sum.sqrt()
            });
        }
    }
}

/// The number that a value is ranked by. A complex one has only its magnitude.
#[inline(always)]
fn ranked<T: Element>(value: T) -> f64 {
    if T::DTYPE.is_complex() { value.magnitude() } else { value.to_f64() }
}
