//! What the planner knows of a matrix.

mod structure;

use sparse_format::backend::{BlockFill, Structure};
use sparse_format::{Bsr, CsrPattern, Dtype, Element, Format, Kernel, MAX_EXTENT, Matrix, Shape};

/// A matrix's type, format, row lengths and structure. With no rows or no entries, the statistics
/// are all 0.
///
/// It serialises the figures that it has methods for, less those that follow from them. Later
/// versions may add fields. What it sampled stays private, so it cannot be read back.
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
    /// The type of X.
    #[serde(skip)]
    pub(crate) input: Dtype,
    /// How many rows differ in length from the one above.
    #[serde(skip)]
    pub(crate) length_changes: usize,
    #[serde(skip)]
    pub(crate) structure: Structure,
    /// The formats that a plan has failed to convert it to.
    #[serde(skip)]
    pub(crate) refused: Vec<Format>,
}

impl Stats {
    /// Measures a matrix, from one pass over its rows and a sample of its entries.
    pub fn of<T: Element>(matrix: &Matrix<T>) -> Self {
        let mut stats = Self::of_lengths(matrix);
        stats.add_sample(matrix);
        stats
    }

    /// The same matrix, to multiply an X of this type, as [`Plan::mixed`](crate::Plan::mixed) would.
    #[must_use]
    pub fn against(self, input: Dtype) -> Self {
        Self { input, ..self }
    }

    /// Whether the kernel multiplies these types in this format.
    pub(crate) fn suits(&self, kernel: Kernel, format: Format) -> bool {
        kernel.supports_mixed(format, self.dtype, self.input)
    }

    pub(crate) fn add_sample<T: Element>(&mut self, matrix: &Matrix<T>) {
        if let Matrix::Csr(csr) = matrix {
            (self.is_two_four, self.structure) =
                (is_two_four(csr.pattern()), structure::sample(csr));
        }
    }

    /// As much as can be had without reading the entries, which is all that a single run repays.
    pub(crate) fn of_lengths<T: Element>(matrix: &Matrix<T>) -> Self {
        let (dtype, format, shape) = (T::DTYPE, matrix.format(), matrix.shape());
        match matrix {
            Matrix::Csr(csr) => Self::of_pattern(dtype, csr.pattern()),
            Matrix::Bsr(bsr) => {
                let mut stats = Self::of_rows(dtype, format, shape, block_rows(bsr));
                stats.set_stored(bsr.block_size(), bsr.values().len());
                stats
            }
            Matrix::TwoFour(_) => Self::of_two_four(dtype, shape),
            _ => unreachable!("there are no statistics for {format}"),
        }
    }

    /// What [`of_lengths`](Self::of_lengths) would have given for the same matrix.
    pub(crate) fn without_sample(&self) -> Self {
        match self.format {
            Format::Csr => Self {
                is_two_four: false,
                structure: Structure::default(),
                refused: self.refused.clone(),
                ..*self
            },
            _ => self.clone(),
        }
    }

    /// Each fold is a loop of its own, which vectorises.
    pub(crate) fn of_pattern(dtype: Dtype, pattern: &CsrPattern) -> Self {
        const CHUNK: usize = 2048;
        let (offsets, mut lengths) = (pattern.offsets(), [0; CHUNK]);
        let (mut shortest, mut longest, mut squares, mut changes) = (u32::MAX, 0, 0, 0);
        for (starts, ends) in offsets.chunks(CHUNK).zip(offsets[1..].chunks(CHUNK)) {
            let lengths = &mut lengths[..ends.len()];
            for (length, (start, end)) in lengths.iter_mut().zip(starts.iter().zip(ends)) {
                *length = end - start;
            }
            // Signed, because SSE2 compares nothing else.
            shortest = lengths
                .iter()
                .fold(shortest.min(i32::MAX as u32) as i32, |least, &n| least.min(n as i32))
                as u32;
            longest = lengths.iter().fold(longest as i32, |most, &n| most.max(n as i32)) as u32;
            squares += lengths.iter().map(|&n| u64::from(n) * u64::from(n)).sum::<u64>();
            changes +=
                lengths.iter().zip(&lengths[1..]).map(|(a, b)| u32::from(a != b)).sum::<u32>();
        }
        let lengths = (shortest as usize, longest as usize);
        let stats = Self::new(dtype, Format::Csr, pattern.shape(), pattern.nnz(), lengths, squares);
        Self { length_changes: changes as usize, ..stats }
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
        let (mut shortest, mut longest, mut nnz, mut squares) = (usize::MAX, 0, 0, 0);
        for (count, length) in rows {
            (shortest, longest) = (shortest.min(length), longest.max(length));
            nnz += count * length;
            squares += (count * length) as u64 * length as u64;
        }
        Self::new(dtype, format, shape, nnz, (shortest, longest), squares)
    }

    fn new(
        dtype: Dtype,
        format: Format,
        shape: Shape,
        nnz: usize,
        (shortest, longest): (usize, usize),
        squares: u64,
    ) -> Self {
        // Integers, because the difference of two nearly equal floats would be mostly noise.
        let scaled_variance = shape.rows() as u128 * u128::from(squares) - (nnz as u128).pow(2);
        Self {
            dtype,
            input: dtype,
            format,
            shape,
            nnz,
            shortest_row: shortest.min(longest),
            longest_row: longest,
            row_deviation: ratio((scaled_variance as f64).sqrt(), shape.rows() as f64),
            is_two_four: false,
            length_changes: 0,
            refused: Vec::new(),
            structure: Structure::default(),
        }
    }

    /// Replaces the sampled fill of one block size with the true one.
    pub(crate) fn set_stored(&mut self, size: usize, stored: usize) {
        let fill = if stored == 0 { 1.0 } else { self.nnz as f64 / stored as f64 };
        self.structure.blocks.retain(|blocks| blocks.size != size);
        self.structure.blocks.push(BlockFill { size, fill });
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
