//! A matrix's dimensions, and their limit.

use crate::FormatError;

/// The most rows, columns or entries that a sparse matrix can have.
pub const MAX_EXTENT: usize = i32::MAX as usize;

/// Rows and columns. Constructors also take a `(rows, cols)` pair.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Shape {
    rows: usize,
    cols: usize,
}

impl Shape {
    /// A shape. Either extent may be zero.
    pub fn new(rows: usize, cols: usize) -> Self {
        Self { rows, cols }
    }

    /// The number of rows.
    pub fn rows(self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn cols(self) -> usize {
        self.cols
    }

    /// The shape of the transpose.
    pub fn transposed(self) -> Self {
        Self::new(self.cols, self.rows)
    }

    pub(crate) fn check(self) -> Result<Self, FormatError> {
        check_extent("rows", self.rows)?;
        check_extent("columns", self.cols)?;
        Ok(self)
    }
}

pub(crate) fn check_extent(what: &'static str, count: usize) -> Result<(), FormatError> {
    if count > MAX_EXTENT { Err(FormatError::TooLarge { what, count }) } else { Ok(()) }
}

impl From<(usize, usize)> for Shape {
    fn from((rows, cols): (usize, usize)) -> Self {
        Self::new(rows, cols)
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} x {}", self.rows, self.cols)
    }
}
