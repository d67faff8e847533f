//! The kinds of X that call for different kernels.

use std::fmt;

use tile_layout::{DenseLayout, MatrixLayout};

use crate::PlanOptions;

/// No kernel is chosen differently for widths beyond this.
const MAX_WIDTH: usize = 2048;

/// As much of X as selection looks at. A plan holds a route for each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    pub width: usize,
    pub has_contiguous_rows: bool,
    /// Whether `beta` is not 0. It is what the caller expects, and no part of the kind.
    pub adds_to_y: bool,
}

impl Operand {
    #[inline]
    pub fn new(width: usize, has_contiguous_rows: bool) -> Self {
        Self { width, has_contiguous_rows, adds_to_y: false }
    }

    #[inline]
    pub fn of(x: DenseLayout) -> Self {
        Self::new(x.cols(), x.col_stride() == 1)
    }

    pub fn expected(options: &PlanOptions) -> Self {
        let has_contiguous_rows = options.layout == MatrixLayout::RowMajor || options.width <= 1;
        Self { width: options.width.max(1), has_contiguous_rows, adds_to_y: options.adds_to_y }
    }

    /// An operand of each kind, in the order of [`kind`](Self::kind).
    pub fn kinds() -> impl Iterator<Item = Self> {
        let both =
            |width| [false, true].map(|has_contiguous_rows| Self::new(width, has_contiguous_rows));
        (0..=MAX_WIDTH.ilog2()).flat_map(move |power| both(1 << power)).skip(1)
    }

    #[inline]
    pub fn kind(self) -> usize {
        let Self { width, has_contiguous_rows, .. } = self.rounded();
        2 * width.ilog2() as usize + usize::from(has_contiguous_rows) - 1
    }

    /// The operand that stands for its kind.
    #[inline]
    pub fn rounded(self) -> Self {
        let width = self.width.min(MAX_WIDTH).next_power_of_two();
        Self { width, has_contiguous_rows: self.has_contiguous_rows || width == 1, ..self }
    }

    /// An X of this kind without gaps.
    pub fn layout(self, rows: usize) -> DenseLayout {
        match self.has_contiguous_rows {
            true => DenseLayout::row_major(rows, self.width),
            false => DenseLayout::col_major(rows, self.width),
        }
    }

    /// An X of this kind whose strides suit any kernel that takes the kind at all.
    pub fn aligned_layout(self, rows: usize) -> DenseLayout {
        let pitch = |len: usize| len.clamp(1, 1 << 31).next_multiple_of(64);
        match self.has_contiguous_rows && self.width > 1 {
            true => DenseLayout::strided(rows, self.width, pitch(self.width), 1),
            false => DenseLayout::strided(rows, self.width, 1, pitch(rows)),
        }
    }
}

impl fmt::Display for Operand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let order = if self.has_contiguous_rows { "row" } else { "column" };
        match self.width {
            1 => f.write_str("a vector"),
            width => write!(f, "a {order}-major X of about {width} columns"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_operand_has_the_place_of_its_kind() {
        assert!(Operand::kinds().map(Operand::kind).eq(0..Operand::kinds().count()));
        let kind = |width, has_contiguous_rows| Operand::new(width, has_contiguous_rows).kind();
        assert_eq!(
            [kind(0, false), kind(1, false), kind(3, true), kind(usize::MAX, true)],
            [0, 0, 4, 22]
        );
    }
}
