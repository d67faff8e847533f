//! What the planner knows of a matrix.

use sparse_format::{Bsr, CsrPattern, Dtype, Element, Format, MAX_EXTENT, Matrix, Shape};

/// A matrix's type, format and row lengths. With no rows or no entries, the statistics are all 0.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Stats {
    dtype: Dtype,
    format: Format,
    shape: Shape,
    nnz: usize,
    shortest_row: usize,
    longest_row: usize,
    row_deviation: f64,
    is_two_four: bool,
}

impl Stats {
    /// Measures a matrix in one pass over its rows.
    pub fn of<T: Element>(matrix: &Matrix<T>) -> Self {
        let (dtype, format, shape) = (T::DTYPE, matrix.format(), matrix.shape());
        match matrix {
            Matrix::Csr(csr) => {
                let rows = csr.pattern().row_lengths().map(|length| (1, length));
                let stats = Self::of_rows(dtype, format, shape, rows);
                Self { is_two_four: is_two_four(csr.pattern()), ..stats }
            }
            Matrix::Bsr(bsr) => Self::of_rows(dtype, format, shape, block_rows(bsr)),
            Matrix::TwoFour(_) => Self::of_two_four(dtype, shape),
            _ => unreachable!("there are no statistics for {format}"),
        }
    }

    pub(crate) fn of_two_four(dtype: Dtype, shape: Shape) -> Self {
        let rows = (shape.rows() > 0).then_some((shape.rows(), shape.cols() / 2));
        Self { is_two_four: true, ..Self::of_rows(dtype, Format::TwoFour, shape, rows.into_iter()) }
    }

    /// `rows` gives counts of rows, and the length that they share.
    pub(crate) fn of_rows(
        dtype: Dtype,
        format: Format,
        shape: Shape,
        rows: impl Iterator<Item = (usize, usize)>,
    ) -> Self {
        let (mut shortest, mut longest, mut nnz, mut squares) = (u32::MAX, 0, 0, 0);
        for (count, length) in rows {
            shortest = shortest.min(length as u32);
            longest = longest.max(length as u32);
            nnz += count * length;
            squares += (count * length) as u64 * length as u64;
        }
        // Integers, because the difference of two nearly equal floats would be mostly noise.
        let scaled_variance = shape.rows() as u128 * u128::from(squares) - (nnz as u128).pow(2);
        Self {
            dtype,
            format,
            shape,
            nnz,
            shortest_row: shortest.min(longest) as usize,
            longest_row: longest as usize,
            row_deviation: ratio((scaled_variance as f64).sqrt(), shape.rows() as f64),
            is_two_four: false,
        }
    }

    /// The element type.
    pub fn dtype(&self) -> Dtype {
        self.dtype
    }

    /// The format that the matrix was given in.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Whether it was given as 2:4, or as CSR that 2:4 would hold with under a quarter of fill.
    pub fn is_two_four(&self) -> bool {
        self.is_two_four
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

fn block_rows<T: Element>(bsr: &Bsr<T>) -> impl Iterator<Item = (usize, usize)> {
    let (shape, block, pattern) = (bsr.shape(), bsr.block_size(), bsr.pattern());
    (0..pattern.shape().rows()).map(move |row| {
        let columns = &pattern.columns()[pattern.row_range(row)];
        let end = columns.last().map_or(0, |&last| (last as usize + 1) * block);
        let height = block.min(shape.rows() - row * block);
        (height, columns.len() * block - end.saturating_sub(shape.cols()))
    })
}

/// Reads the columns only if the density is right, which few other matrices' is.
fn is_two_four(pattern: &CsrPattern) -> bool {
    let (shape, nnz) = (pattern.shape(), pattern.nnz() as u64);
    let slots = shape.rows() as u64 * shape.cols() as u64 / 2;
    let has_room = |row| {
        let columns = &pattern.columns()[pattern.row_range(row)];
        columns.windows(3).all(|three| three[0] / 4 != three[2] / 4)
    };
    shape.cols().is_multiple_of(4)
        && (nnz..=MAX_EXTENT as u64).contains(&slots)
        && 4 * nnz > 3 * slots
        && (0..shape.rows()).all(has_room)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{DeviceInfo, PlanOptions, Target, select};

    #[test]
    fn a_format_whose_padding_would_pass_the_limit_is_not_chosen() {
        let format_for = |half: usize| {
            let rows = [(half, 30), (half, 31)].into_iter();
            let stats = Stats::of_rows(Dtype::F64, Format::Csr, Shape::new(2 * half, 64), rows);
            select(&stats, &Target::Cuda(DeviceInfo::h100()), &PlanOptions::new()).unwrap().format()
        };
        assert_eq!([30_000_000, 35_000_000].map(format_for), [Format::Sell, Format::Csr]);
    }
}
