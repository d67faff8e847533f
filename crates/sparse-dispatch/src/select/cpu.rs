//! The CPU kernels for unstructured matrices, best first.

use super::{Operand, Preference, Workload, describe_runs};

/// Converting to sliced ELL costs about what this many products gain by it (`cargo xtask bench`).
const RUNS_TO_REPAY_SELL: usize = 16;

pub(super) fn preferences(workload: &Workload<'_>) -> Vec<Preference> {
    let Workload { stats, operand, options } = workload;
    let runs = describe_runs(options);
    let expects_rows = Operand::expected(options).rounded().suits_rows();
    let sell = Preference {
        kernel: "sell-8",
        reason: format!(
            "rows hold {} to {} entries (mean {:.1}); grouping like lengths fills the SIMD lanes, \
             and {runs} will repay the conversion",
            stats.shortest_row(),
            stats.longest_row(),
            stats.mean_row(),
        ),
    };
    let csr = Preference {
        kernel: "csr-simd",
        reason: match (expects_rows, stats.is_two_four()) {
            (true, _) => "wide operands were expected, so vectors got no conversion".to_owned(),
            (_, true) => format!("the matrix is 2:4, but {runs} would not repay a conversion"),
            _ => format!("{runs} would not repay a conversion"),
        },
    };
    let mut best_first = vec![sell, csr];
    if expects_rows || options.columns().is_some_and(|columns| columns < RUNS_TO_REPAY_SELL) {
        best_first.reverse();
    }
    if operand.suits_rows() {
        let reason =
            "X's rows are contiguous, so each entry scales a whole vector of it".to_owned();
        best_first.insert(0, Preference { kernel: "csr-wide", reason });
    }
    best_first
}
