//! The sizes that the kernels and their costs share. They come from `cargo xtask bench layers`.

use crate::simd::WORDS;

pub(crate) const STRIP_ROWS: usize = WORDS;
/// The columns of a tile that stores every position, or a bit for each.
pub(crate) const TILE_COLS: usize = 16;

/// Up to this many columns are multiplied as the weights are decoded.
pub(super) const MAX_NARROW_WIDTH: usize = 4;
/// The most columns that share one decoding of the weights. A slice of them stays in L2.
pub(super) const MAX_PASS_WIDTH: usize = 264;

/// The widths of most panels and of the last few, for steps that decode to `parts` vectors. Each
/// column takes a vector of sums.
pub(super) const fn panel_widths(register_bytes: usize, parts: usize) -> [usize; 2] {
    match (register_bytes, parts) {
        (64, _) => [16, 8],
        _ if register_bytes == 16 && cfg!(target_arch = "x86_64") => [2, 2],
        (_, 1) => [6, 4],
        _ => [4, 4],
    }
}

/// How the columns of one pass are cut into panels: some wide ones, and then thin ones.
#[derive(Clone, Copy)]
pub(super) struct Panels {
    /// With the padding of the last.
    pub width: usize,
    pub widths: [usize; 2],
    first_thin: usize,
}

impl Panels {
    pub fn new(width: usize, [wide, thin]: [usize; 2]) -> Self {
        if width <= MAX_NARROW_WIDTH {
            let width = width.next_power_of_two();
            return Self { width, widths: [width; 2], first_thin: 0 };
        }
        let width = width.next_multiple_of(if wide == thin { wide } else { wide - thin });
        let mut first_thin = width;
        while !first_thin.is_multiple_of(wide) {
            first_thin -= thin;
        }
        Self { width, widths: [wide, thin], first_thin }
    }

    pub fn is_narrow(self) -> bool {
        self.width <= MAX_NARROW_WIDTH
    }

    /// Each one's first column and width.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = (usize, usize)> {
        let at = move |first| (first, self.widths[usize::from(first >= self.first_thin)]);
        std::iter::successors(Some(at(0)), move |&(first, width)| {
            (first + width < self.width).then(|| at(first + width))
        })
    }
}
