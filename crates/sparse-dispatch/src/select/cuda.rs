//! The CUDA kernels for unstructured matrices, best first.
//!
//! These thresholds come from counting bytes and threads, not from timing a card.

use sparse_format::MAX_EXTENT;
use sparse_kernels::DeviceInfo;

use super::{Preference, Workload, describe_runs};

/// The conversion runs on the host, which is a thousand times slower than a product on a card.
const RUNS_TO_REPAY_SELL: usize = 10_000;
/// The resident threads that a multiprocessor needs to hide memory latency.
const THREADS_TO_FILL: usize = 512;
const ENTRIES_PER_LANE: f64 = 4.0;
/// A lane with more of one row than this finishes long after the rest of the grid.
const MAX_ENTRIES_PER_LANE: usize = 64;
const WARP: usize = 32;
const BY_LANES: [&str; 6] =
    ["csr-thread", "csr-lanes-2", "csr-lanes-4", "csr-lanes-8", "csr-lanes-16", "csr-warp"];

pub(super) fn preferences(workload: &Workload<'_>, device: &DeviceInfo) -> Vec<Preference> {
    let Workload { stats, options, .. } = workload;
    let (rows, mean, longest) = (stats.shape().rows(), stats.mean_row(), stats.longest_row());
    let threads_to_fill = device.multiprocessors() * THREADS_TO_FILL;
    let mut lanes = ((mean / ENTRIES_PER_LANE).ceil() as usize).next_power_of_two().min(WARP);
    while rows * lanes < 2 * threads_to_fill && lanes < WARP && (lanes as f64) < mean / 2.0 {
        lanes *= 2;
    }
    let is_even = stats.variation() <= 0.5 && (longest <= WARP || stats.skew() <= 4.0);
    let fits_sell = rows.next_multiple_of(WARP).saturating_mul(longest) <= MAX_EXTENT;
    let repays_sell = options.columns().is_none_or(|columns| columns >= RUNS_TO_REPAY_SELL);

    let mut best_first = Vec::new();
    let mut prefer = |kernel, reason| best_first.push(Preference { kernel, reason });
    if is_even && fits_sell && repays_sell && rows >= threads_to_fill {
        let lengths = format!("rows are even (mean {mean:.1}, longest {longest})");
        prefer(
            "sell-32",
            format!("{lengths}, and {} will repay the conversion", describe_runs(options)),
        );
    }
    if rows * WARP < 2 * threads_to_fill && mean > 2.0 * ENTRIES_PER_LANE * WARP as f64 {
        prefer(
            "csr-merge",
            format!("{rows} rows cannot fill the device, so work is shared out by entries"),
        );
    } else if stats.variation() > 1.0 || longest > MAX_ENTRIES_PER_LANE * lanes {
        let lengths = format!("the longest row holds {longest} entries and the mean {mean:.1}");
        prefer("csr-merge", format!("{lengths}, so work is shared out by entries"));
    }
    let threads = if lanes == 1 { "one thread".to_owned() } else { format!("{lanes} threads") };
    let reason = format!("{rows} rows of {mean:.1} entries on average suit {threads} to a row");
    prefer(BY_LANES[lanes.ilog2() as usize], reason);
    best_first
}
