//! The CPU 2:4 kernels, best first.

use sparse_format::Dtype;

use super::{Preference, Workload};

pub(super) fn preferences(workload: &Workload<'_>) -> Vec<Preference> {
    // What the narrow kernel does in one pass over the weights. Two lose to the wide kernel.
    let limit = if workload.stats.dtype() == Dtype::F64 { 4 } else { 8 };
    let narrow = Preference {
        kernel: "2:4-narrow",
        reason: format!(
            "X has at most {limit} columns, too few to vectorise along, so the weights stream \
             past it once"
        ),
    };
    let wide = Preference {
        kernel: "2:4-wide",
        reason: format!(
            "X has over {limit} columns, so each weight scales whole vectors of a cached panel of it"
        ),
    };
    if workload.operand.width <= limit { vec![narrow, wide] } else { vec![wide, narrow] }
}
