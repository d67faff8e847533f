//! The CPU kernels, best first.

use super::{Operand, Preference, describe_runs};
use crate::{PlanOptions, Stats};

/// Converting to sliced ELL costs about what this many products gain by it (`cargo xtask bench`).
const RUNS_TO_REPAY_SELL: usize = 32;

pub(super) fn preferences(
    operand: Operand,
    stats: &Stats,
    options: &PlanOptions,
) -> Vec<Preference> {
    let runs = describe_runs(options);
    let vectors = match Operand::expected(options) {
        Operand::Columns => options.runs.map(|runs| runs.saturating_mul(options.width)),
        Operand::Rows => Some(0),
    };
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
        reason: match Operand::expected(options) {
            Operand::Columns => format!("{runs} would not repay a conversion"),
            Operand::Rows => "wide operands were expected, so vectors got no conversion".to_owned(),
        },
    };
    let mut best_first = vec![sell, csr];
    if vectors.is_some_and(|vectors| vectors < RUNS_TO_REPAY_SELL) {
        best_first.reverse();
    }
    if operand == Operand::Rows {
        let reason =
            "X's rows are contiguous, so each entry scales a whole vector of it".to_owned();
        best_first.insert(0, Preference { kernel: "csr-wide", reason });
    }
    best_first
}
