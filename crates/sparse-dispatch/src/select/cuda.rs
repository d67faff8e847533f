//! The CUDA kernels, best first. These thresholds come from counting work, not from a card.

use sparse_kernels::DeviceInfo;

use super::{Preference, describe_runs};
use crate::{PlanOptions, Stats};

/// The conversion runs on the host, which is hundreds of times slower than a product on a card.
const RUNS_TO_REPAY_SELL: usize = 1000;
/// Beyond these, the threads of the longest rows finish long after the rest.
const MAX_EVEN_SKEW: f64 = 16.0;
const MAX_EVEN_VARIATION: f64 = 1.0;
/// However skewed, rows no longer than this delay nothing that matters.
const SHORT_ROW: usize = 32;
/// The resident threads that a multiprocessor needs to hide memory latency.
const THREADS_TO_FILL: usize = 512;
const ENTRIES_PER_LANE: f64 = 4.0;
const BY_LANES: [&str; 6] =
    ["csr-thread", "csr-lanes-2", "csr-lanes-4", "csr-lanes-8", "csr-lanes-16", "csr-warp"];

pub(super) fn preferences(
    stats: &Stats,
    device: &DeviceInfo,
    options: &PlanOptions,
) -> Vec<Preference> {
    let (rows, mean, longest) = (stats.shape().rows(), stats.mean_row(), stats.longest_row());
    let threads_to_fill = device.multiprocessors() * THREADS_TO_FILL;
    let lanes_log2 = (mean / ENTRIES_PER_LANE).log2().ceil().clamp(0.0, 5.0) as usize;
    let is_skewed = longest > SHORT_ROW
        && (stats.skew() > MAX_EVEN_SKEW || stats.variation() > MAX_EVEN_VARIATION);
    let has_few_long_rows = rows * 32 < threads_to_fill && mean > 32.0 * 2.0 * ENTRIES_PER_LANE;
    let repays_sell = options.runs.is_none_or(|runs| runs >= RUNS_TO_REPAY_SELL);

    let mut best_first = Vec::new();
    let mut prefer = |kernel, reason| best_first.push(Preference { kernel, reason });
    if is_skewed {
        let lengths = format!("the longest row holds {longest} entries and the mean {mean:.1}");
        prefer("csr-merge", format!("{lengths}, so work is shared out by entries"));
    } else if has_few_long_rows {
        let reason =
            format!("{rows} rows cannot fill the device, so work is shared out by entries");
        prefer("csr-merge", reason);
    } else if repays_sell && rows >= threads_to_fill {
        let lengths = format!("rows are even (mean {mean:.1}, longest {longest})");
        let runs = describe_runs(options);
        prefer("sell-32", format!("{lengths}, and {runs} will repay the conversion"));
    }
    let threads = match 1 << lanes_log2 {
        1 => "one thread".to_owned(),
        lanes => format!("{lanes} threads"),
    };
    let reason = format!("rows hold {mean:.1} entries on average, which suits {threads} to a row");
    prefer(BY_LANES[lanes_log2], reason);
    best_first
}
