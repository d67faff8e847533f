//! What sliced ELL does in one product.

use sparse_format::backend::{Profile, miss_share};

use super::geometry::{MIN_PANEL_MISSES, PANEL_BYTES, SLICE_ROWS, fills_panels};
use crate::cost::{Processor, RateKey, Work, index_bytes, sum_bytes};

/// Gathered entries of slices and of lone rows, and adjacent ones, which need no index each.
pub(super) fn work(profile: &Profile<'_>, _: Processor) -> Work {
    let Profile { rows, cols, nnz, width, element, structure, .. } = *profile;
    let adjacent = nnz * (structure.diagonal_share + structure.run_share).min(1.0);
    let alone = (nnz * (structure.long_row_share - structure.run_share)).min(nnz - adjacent);
    // A pair has one index and load, and a constant diagonal one value for all its rows.
    let gathered = (nnz - adjacent - alone - nnz * structure.paired_share / 2.0).max(0.0);
    let constant = nnz * structure.constant_share;
    let values = if structure.has_one_value { 0.0 } else { (nnz - constant) * element };
    let indices = (gathered + alone) * index_bytes(profile)
        + nnz * structure.run_share * 4.0 / SLICE_ROWS as f64;
    let work =
        Work::by_column(RateKey::Sell, profile, [gathered, adjacent - constant / 2.0, alone]);
    // Diagonals name no rows and are stored by whole vectors, and so are streaks of empty rows.
    let empty = (rows - nnz - SLICE_ROWS as f64 / 2.0 * profile.length_changes).max(0.0);
    let sliced = (rows - empty) * (1.0 - structure.diagonal_share);
    let stores = (sliced + (rows - sliced) / 4.0) * width;
    let panel = PANEL_BYTES as f64 / sum_bytes(profile);
    let panels = (cols / panel).ceil();
    let misses = structure.scattered_share * miss_share(structure.reach, panel);
    if !fills_panels(panels as usize, rows as usize, nnz as usize) || misses < MIN_PANEL_MISSES {
        return Work { bytes: values + indices + 2.5 * sliced, stores, ..work };
    }
    let bytes = values + 2.0 * nnz + 2.5 * rows * panels;
    Work { bytes, stores: 2.0 * stores * panels, panel: Some(panel), ..work }
}
