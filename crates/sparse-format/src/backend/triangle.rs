//! A triangular system, as both back ends take it.

use tile_layout::{AsDense, DenseMut, DenseRef, Space};

use super::zeroed;
use crate::{CsrPattern, FormatError, OperandError, Shape};

/// The entries on one side of a square matrix's diagonal, and which rows wait for which.
///
/// A back end lays the values out in slots of its own, and says what each takes: an entry by its
/// index, or a row's diagonal by the number of entries plus that row.
pub struct Triangle<'a> {
    pattern: &'a CsrPattern,
    is_lower: bool,
    levels: Vec<u32>,
    depth: usize,
}

impl<'a> Triangle<'a> {
    /// # Panics
    /// If the pattern is not square, or has an entry on the diagonal or beyond it.
    pub fn new(pattern: &'a CsrPattern, is_lower: bool) -> Result<Self, FormatError> {
        let size = pattern.shape().rows();
        assert_eq!(size, pattern.shape().cols());
        let (mut levels, mut depth) = (zeroed::<u32>(size)?, 0);
        for row in (0..size).map(|turn| if is_lower { turn } else { size - 1 - turn }) {
            let columns = pattern.columns()[pattern.row_range(row)].iter().map(|&col| col as usize);
            assert!(columns.clone().all(|col| if is_lower { col < row } else { col > row }));
            levels[row] = columns.map(|col| levels[col] + 1).max().unwrap_or(0);
            depth = depth.max(levels[row] as usize + 1);
        }
        Ok(Self { pattern, is_lower, levels, depth })
    }

    /// Its entries.
    pub fn pattern(&self) -> &'a CsrPattern {
        self.pattern
    }

    /// Whether it is solved from the first row down.
    pub fn is_lower(&self) -> bool {
        self.is_lower
    }

    /// For each row, the length of the longest chain of rows that it waits for.
    pub fn levels(&self) -> &[u32] {
        &self.levels
    }

    /// The number of levels.
    pub fn depth(&self) -> usize {
        self.depth
    }
}

/// The operands of `A X = B`.
pub struct Solve<'a, T, S: Space> {
    /// Without one, X holds it.
    pub b: Option<DenseRef<'a, T, S>>,
    /// The solution.
    pub x: DenseMut<'a, T, S>,
    /// Whether A stands for its complex conjugate.
    pub is_conjugated: bool,
}

impl<T, S: Space> Solve<'_, T, S> {
    /// The right-hand side.
    pub fn b(&self) -> DenseRef<'_, T, S> {
        self.b.unwrap_or_else(|| self.x.as_dense())
    }

    /// Checks them against the number of A's rows.
    pub fn check(&self, size: usize) -> Result<(), OperandError> {
        let [b, x] =
            [self.b().layout(), self.x.layout()].map(|own| Shape::new(own.rows(), own.cols()));
        if b == x && x.rows() == size {
            return Ok(());
        }
        Err(OperandError::SolveShapes { a: Shape::new(size, size), b, x })
    }
}
