//! What a kernel of strips does in one product.

use sparse_format::backend::Profile;
use sparse_format::{Dtype, Format};

use super::geometry::{MAX_PASS_WIDTH, Panels, STRIP_ROWS, TILE_COLS, panel_widths};
use crate::cost::{Processor, RateKey, Work};
use crate::simd::ByteDot;

/// What copying an element of a row-major X costs, in those of a column-major one.
const GATHERED_COPY: f64 = 4.0;

/// The positions in the tiles that cover a matrix.
pub(crate) fn positions(rows: f64, cols: f64) -> f64 {
    let padded = |extent: f64, side: usize| (extent / side as f64).ceil().max(1.0) * side as f64;
    padded(rows, STRIP_ROWS) * padded(cols, TILE_COLS)
}

/// The kinds of step are a product with one column, and a decoding for a wide X or for a narrow one.
/// The steps of the whole matrix have this many `words`.
pub(crate) fn work(key: RateKey, profile: &Profile<'_>, words: f64, processor: Processor) -> Work {
    let set = processor.instruction_set;
    let has_signs = profile.input == Dtype::I8 && set.byte_dot == ByteDot::Magnitudes;
    let parts = 1 + usize::from(has_signs || profile.format == Format::TwoFour);
    let panels =
        Panels::new(profile.width as u32 as usize, panel_widths(set.register_bytes, parts));
    let (work, steps) =
        (Work::by_panel(key, profile, MAX_PASS_WIDTH as f64), words / STRIP_ROWS as f64);
    let (wide, narrow) = if panels.is_narrow() { (0.0, steps) } else { (steps * work.passes, 0.0) };
    let is_gathered = profile.has_contiguous_rows && profile.width > 1.0;
    let parallelism = profile.rows / STRIP_ROWS as f64;
    Work {
        steps: [steps * panels.width as f64, wide, narrow],
        stores: parallelism * profile.width,
        parallelism,
        staged: work.staged * if is_gathered { GATHERED_COPY } else { 1.0 },
        ..work
    }
}
