//! The kinds of X that call for different kernels.

use tile_layout::DenseLayout;

use crate::PlanOptions;

/// No kernel is chosen differently for widths beyond this.
const MAX_WIDTH: usize = 2048;
/// Fewer columns are multiplied faster one at a time than along X's rows.
const MIN_ROW_WIDTH: usize = 4;

/// As much of X as selection looks at. A plan holds a decision for each kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Operand {
    /// Selection sees this rounded up to a power of two.
    pub width: usize,
    pub has_contiguous_rows: bool,
}

impl Operand {
    pub fn of(x: DenseLayout) -> Self {
        Self { width: x.cols(), has_contiguous_rows: x.col_stride() == 1 }
    }

    pub fn expected(options: &PlanOptions) -> Self {
        Self { width: options.width, has_contiguous_rows: true }
    }

    /// Every kind that a structured format's kernels tell apart, or the two that the others do.
    pub fn kinds(is_structured: bool) -> Vec<Self> {
        let widths = (0..=MAX_WIDTH.ilog2()).map(|power| 1 << power);
        let both =
            |width| [false, true].map(|has_contiguous_rows| Self { width, has_contiguous_rows });
        widths.flat_map(both).filter(|operand| operand.kind(is_structured) == *operand).collect()
    }

    /// The one of `kinds` that stands for this operand.
    pub fn kind(self, is_structured: bool) -> Self {
        match (is_structured, self.rounded().suits_rows()) {
            (true, _) => self.rounded(),
            (false, true) => Self { width: MIN_ROW_WIDTH, has_contiguous_rows: true },
            (false, false) => Self { width: 1, has_contiguous_rows: true },
        }
    }

    pub fn rounded(self) -> Self {
        let width = self.width.min(MAX_WIDTH).next_power_of_two();
        Self { width, has_contiguous_rows: self.has_contiguous_rows || width == 1 }
    }

    /// Whether to vectorise along X's rows.
    pub fn suits_rows(self) -> bool {
        self.has_contiguous_rows && self.width >= MIN_ROW_WIDTH
    }
}
