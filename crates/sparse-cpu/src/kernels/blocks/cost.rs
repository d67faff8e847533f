//! What the block kernels do in one product.

use sparse_format::Format;
use sparse_format::backend::Profile;

use super::geometry::{MAX_NARROW_WIDTH, MAX_VECTORS, STRIP};
use crate::cost::{LANES, Processor, RateKey, Work, sum_bytes};
use crate::runtime::strips::{self, Arithmetic, STRIP_ROWS, TILE_COLS};

fn block_size(profile: &Profile<'_>) -> f64 {
    if let Format::Bsr(size) = profile.format { size as f64 } else { 1.0 }
}

pub(super) fn spmv(key: RateKey, profile: &Profile<'_>) -> Work {
    let (Profile { rows, stored, longest_row, .. }, side) = (*profile, block_size(profile));
    let (single, double) = if sum_bytes(profile) > 4.0 { (0.0, stored) } else { (stored, 0.0) };
    Work {
        gathers: (stored / (side * side), sum_bytes(profile)),
        surprises: profile.length_changes.min(rows / side),
        // A row of blocks is never split.
        parallelism: stored / (longest_row * side).max(1.0),
        ..Work::by_column(key, profile, [single, 0.0, double])
    }
}

/// The general kernel's rates take in the thinner panels of `f64`.
pub(crate) fn panels(profile: &Profile<'_>, is_general: bool) -> Work {
    let (Profile { stored, width, .. }, side) = (*profile, block_size(profile));
    let (narrow, wide) = (MAX_NARROW_WIDTH as f64, MAX_VECTORS as f64 * LANES);
    // Rows go a vector at a time against a narrow X, and four at a time against a wide one.
    let (work, rows_at_once) = match (width <= narrow, is_general) {
        (true, true) => (Work::streamed(RateKey::GeneralBlocksNarrow, profile, narrow), LANES),
        (true, false) => (Work::streamed(RateKey::BlocksNarrow, profile, narrow), 4.0),
        (false, true) => (Work::by_panel(RateKey::GeneralBlocks, profile, wide), STRIP as f64),
        (false, false) => (Work::by_panel(RateKey::Blocks, profile, wide), STRIP as f64),
    };
    let (blocks, padding) =
        (stored / (side * side), (side / rows_at_once).ceil() * rows_at_once / side);
    Work {
        steps: [work.steps[0] * padding, work.passes * blocks, work.steps[2] * padding],
        gathers: (blocks, side * width.min(wide) * sum_bytes(profile)),
        ..work
    }
}

/// Blocks that are smaller than a tile are taken to lie at random.
pub(crate) fn tiles(profile: &Profile<'_>, processor: Processor) -> Work {
    let (Profile { rows, cols, stored, element, .. }, side) = (*profile, block_size(profile));
    let (area, all) = ((STRIP_ROWS * TILE_COLS) as f64, strips::positions(rows, cols));
    let reach = if side % 16.0 == 0.0 || 16.0 % side == 0.0 { side.max(16.0) } else { side + 15.0 };
    let stored = all * (1.0 - (1.0 - (stored / all).min(1.0)).powf((reach / side).powi(2)));
    let arithmetic = Arithmetic::of(profile.dtype, profile.input, processor.instruction_set);
    let key = match arithmetic {
        Arithmetic::Floats => RateKey::TileFloats,
        Arithmetic::Pairs => RateKey::TilePairs,
        Arithmetic::Bytes => RateKey::TileBytes,
    };
    let profile = Profile { stored, bytes: stored * (element + 4.0 / area), ..*profile };
    strips::work(key, &profile, stored / arithmetic.depth(), processor)
}
