//! What the planner knows of a matrix.

use sparse_format::{CsrPattern, Shape};

/// Statistics of a pattern's row lengths. With no rows or no entries, all of them are 0.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Stats {
    shape: Shape,
    nnz: usize,
    shortest_row: usize,
    longest_row: usize,
    row_deviation: f64,
}

impl Stats {
    /// Measures a pattern in one pass over its rows.
    pub fn of(pattern: &CsrPattern) -> Self {
        let (mut shortest, mut longest, mut squares) = (u32::MAX, 0, 0);
        for length in pattern.row_lengths() {
            shortest = shortest.min(length as u32);
            longest = longest.max(length as u32);
            squares += (length as u64).pow(2);
        }
        // Integers, because the difference of two nearly equal floats would be mostly noise.
        let (rows, nnz) = (pattern.shape().rows() as u128, pattern.nnz() as u128);
        let scaled_variance = rows * u128::from(squares) - nnz * nnz;
        Self {
            shape: pattern.shape(),
            nnz: pattern.nnz(),
            shortest_row: shortest.min(longest) as usize,
            longest_row: longest as usize,
            row_deviation: ratio((scaled_variance as f64).sqrt(), rows as f64),
        }
    }

    /// The dimensions.
    pub fn shape(&self) -> Shape {
        self.shape
    }

    /// The number of stored entries.
    pub fn nnz(&self) -> usize {
        self.nnz
    }

    /// The fewest entries in a row.
    pub fn shortest_row(&self) -> usize {
        self.shortest_row
    }

    /// The most entries in a row.
    pub fn longest_row(&self) -> usize {
        self.longest_row
    }

    /// The mean number of entries in a row.
    pub fn mean_row(&self) -> f64 {
        ratio(self.nnz as f64, self.shape.rows() as f64)
    }

    /// The population standard deviation of the row lengths.
    pub fn row_deviation(&self) -> f64 {
        self.row_deviation
    }

    /// The deviation over the mean: the coefficient of variation.
    pub fn variation(&self) -> f64 {
        ratio(self.row_deviation, self.mean_row())
    }

    /// The longest row over the mean.
    pub fn skew(&self) -> f64 {
        ratio(self.longest_row as f64, self.mean_row())
    }
}

fn ratio(numerator: f64, denominator: f64) -> f64 {
    if denominator == 0.0 { 0.0 } else { numerator / denominator }
}
