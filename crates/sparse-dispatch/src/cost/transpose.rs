//! Whether products with the transpose repay a copy of the matrix.

use sparse_format::Dtype;

use crate::select::candidates;
use crate::{PlanOptions, Stats, Target};

// The nanoseconds come from `cargo xtask bench jobs/transposed`.

/// Transposing an entry, on one thread.
const TRANSPOSE: f64 = 6.0;
/// Scattering an entry against a vector, and what each further column adds.
const SCATTER: [f64; 2] = [1.5, 0.2];
/// Scattering gains little from more threads than this.
const MOST_THREADS: usize = 4;

/// The copy is taken to be planned and multiplied as fast as the matrix itself would be.
pub(crate) fn wants_transposed_copy(stats: &Stats, target: &Target, options: &PlanOptions) -> bool {
    let (runs, nnz) = (options.transposed_runs as f64, stats.nnz() as f64);
    let (&Target::Cpu { threads, .. }, true) = (target, runs > 0.0 && stats.input != Dtype::I8)
    else {
        return runs > 0.0;
    };
    let Ok(ranked) = candidates(stats, target, &options.clone().for_transpose()) else {
        return false;
    };
    let copied = 1e-9 * TRANSPOSE * nnz + ranked[0].plan_seconds() + runs * ranked[0].run_seconds();
    let per_entry = SCATTER[0] + SCATTER[1] * options.width.saturating_sub(1) as f64;
    let entries = nnz + (stats.shape().rows() + stats.shape().cols()) as f64;
    copied < 1e-9 * runs * per_entry * entries / threads.min(MOST_THREADS) as f64
}
