//! Fixed rules of thumb for choosing a format from a pattern alone.
//!
//! They are a yardstick for the planner, which does not use them. No threshold here was measured.

use sparse_format::{CsrPattern, Dtype, Format};

use crate::{Error, Result, Stats};

/// The first that applies: BSR if [`block_size`] finds blocks; ELL for even rows whose longest is at
/// most twice the mean; CSR5 if it is over ten times the mean; HYB for other even rows; else CSR.
///
/// Rows are even if their mean is over 1 and their coefficient of variation under 0.3.
pub fn recommend(pattern: &CsrPattern) -> Format {
    if let Some(size) = block_size(pattern) {
        return Format::Bsr(size);
    }
    let stats = Stats::of_pattern(Dtype::F64, pattern);
    let is_even = stats.variation() < 0.3 && stats.mean_row() > 1.0;
    match stats.skew() {
        ..=2.0 if is_even => Format::Ell,
        skew if skew > 10.0 => Format::Csr5,
        _ if is_even => Format::Hyb,
        _ => Format::Csr,
    }
}

/// A hint for when there is no pattern yet, from the mean row length and the number of rows.
///
/// # Errors
/// If `mean_row` is negative or not finite.
pub fn estimate(mean_row: f64, rows: usize) -> Result<Format> {
    if !(0.0..f64::INFINITY).contains(&mean_row) {
        return Err(Error::MeanRow { mean_row });
    }
    Ok(match mean_row {
        ..=2.0 => Format::Csr,
        ..=32.0 => Format::Ell,
        _ if mean_row > 128.0 && rows >= 1024 => Format::Csr5,
        _ => Format::Hyb,
    })
}

/// The first of 16, 8, 4, 3 and 2 that divides both dimensions of a pattern of 4 rows or more, and
/// for which the blocks touched are at least half full, and wholly full in over 60% of the
/// non-empty bands of rows.
pub fn block_size(pattern: &CsrPattern) -> Option<usize> {
    let (rows, cols) = (pattern.shape().rows(), pattern.shape().cols());
    let fits = |size: &usize| rows >= 4 && rows.is_multiple_of(*size) && cols.is_multiple_of(*size);
    [16, 8, 4, 3, 2].into_iter().filter(fits).find(|&size| has_blocks(pattern, size))
}

fn has_blocks(pattern: &CsrPattern, size: usize) -> bool {
    let (mut bands, mut full_bands, mut positions) = (0, 0, 0);
    let mut touched = Vec::new();
    for first in (0..pattern.shape().rows()).step_by(size) {
        let entries = pattern.offsets()[first] as usize..pattern.offsets()[first + size] as usize;
        if entries.is_empty() {
            continue;
        }
        touched.clear();
        touched.extend(pattern.columns()[entries.clone()].iter().map(|&col| col as usize / size));
        // Each row is one sorted run, which this sort merges in linear time.
        touched.sort();
        touched.dedup();
        let band_positions = touched.len() * size * size;
        bands += 1;
        full_bands += usize::from(entries.len() == band_positions);
        positions += band_positions;
    }
    5 * full_bands > 3 * bands && 2 * pattern.nnz() >= positions
}
