//! What the CSR kernels do in one product.

use sparse_format::backend::Profile;

use super::geometry::{
    MIN_STREAMED_BYTES, PAIRS_PANEL_BYTES, TILE, WIDE_PANEL_BYTES, is_tiled, tile_of,
};
use crate::cost::{LANES, RateKey, Work, sum_bytes};
use crate::simd::QUAD;

/// What a row costs `csr-pairs`, which takes it out of order, in rows of `csr-wide`.
const PAIRED_ROW: f64 = 1.1;
/// What a step costs that widens 16 bits of X, in steps of `f32` (`cargo xtask bench layers`).
const WIDENED_STEP: f64 = 1.25;
/// What four columns cost `csr-quads` for an entry and for a row, in steps and stores of `csr-wide`
/// (`cargo xtask bench spmm/4`).
const QUAD_STEP: f64 = 1.2;
const QUAD_ROW: f64 = 0.6;

/// Whole vectors of a row, then its last entries one by one.
pub(super) fn simd(profile: &Profile<'_>) -> Work {
    let Profile { rows, nnz, longest_row, length_changes, .. } = *profile;
    let last = if longest_row < LANES { nnz } else { (rows * (LANES - 1.0) / 2.0).min(nnz) };
    let work = Work::by_column(RateKey::CsrSimd, profile, [nnz - last, last, 0.0]);
    Work { surprises: length_changes, ..work }
}

pub(super) fn wide(profile: &Profile<'_>) -> Work {
    Work { surprises: profile.length_changes, ..along_rows(profile, WIDE_PANEL_BYTES) }
}

/// These kernels have one row of rates, so that the noise of a fit cannot tip the choice between them.
fn along_rows(profile: &Profile<'_>, panel_bytes: usize) -> Work {
    let Profile { rows, nnz, width, element, .. } = *profile;
    let panel = panel_bytes as f64 / sum_bytes(profile);
    let mut work = Work::by_panel(RateKey::CsrRows, profile, panel);
    if element < 4.0 {
        work.steps[0] *= WIDENED_STEP;
    }
    // Past its whole vectors, a panel takes half a vector and single columns.
    let tails = f64::from(((width % LANES) as usize).count_ones()) - f64::from(width < LANES);
    work.steps[1] += nnz * tails;
    work.gathers = (nnz, width.min(panel) * element);
    if !profile.has_contiguous_rows {
        work.staged += rows * width;
    } else if element >= 4.0 {
        work.staged = 0.0;
    }
    work
}

pub(super) fn quads(profile: &Profile<'_>) -> Work {
    let Profile { rows, nnz, width, .. } = *profile;
    let work = along_rows(profile, QUAD * sum_bytes(profile) as usize);
    // One column leaves three quarters of each vector idle, so it gains nothing.
    if width < 2.0 {
        return Work { repacks: true, ..wide(profile) };
    }
    let halves = work.passes * sum_bytes(profile) / 4.0;
    let widened = if profile.element < 4.0 { WIDENED_STEP } else { 1.0 };
    let steps = [nnz * halves * widened * QUAD_STEP, 0.0, 0.0];
    Work { steps, stores: rows * halves * QUAD_ROW, repacks: true, ..work }
}

pub(super) fn pairs(profile: &Profile<'_>, threads: usize) -> Work {
    let Profile { rows, cols, nnz, width, element, structure, .. } = *profile;
    let work = along_rows(profile, PAIRS_PANEL_BYTES);
    let ([steps, visits, _], shared) = (work.steps, work.steps[0] * structure.shared_share);
    let (loads, y_bytes) = (1.0 - structure.shared_share / 2.0, rows * width * element);
    let work = Work {
        steps: [steps - shared, visits * loads, shared],
        stores: work.stores * PAIRED_ROW,
        gathers: (nnz * loads, work.gathers.1),
        refetched: if y_bytes >= MIN_STREAMED_BYTES as f64 { 2.0 * y_bytes } else { 0.0 },
        repacks: true,
        ..work
    };
    let tiles = (cols / TILE as f64).ceil();
    if is_tiled(rows as usize, cols as usize, nnz as usize, threads) {
        let stores = work.stores * (cols / tile_of(element as usize) as f64).ceil();
        return Work { key: RateKey::CsrTiled, stores, gathers: (0.0, 0.0), ..work };
    }
    if tiles <= 2.0 || nnz * structure.hub_share < cols {
        return work;
    }
    // The hubs find X in L1, and reload their sums in each tile.
    Work {
        stores: work.stores + steps * structure.hub_tiles,
        gathers: (work.gathers.0 * (1.0 - structure.hub_share), work.gathers.1),
        ..work
    }
}
