//! The work of ELL and HYB.

use sparse_format::backend::Profile;

use super::Method;
use crate::kernels::common::cost::ByColumn;
use crate::kernels::common::pack::segments::DEPTH;

pub(super) fn count(method: Method, profile: &Profile<'_>) -> ByColumn {
    let Profile { rows, nnz, structure, .. } = *profile;
    match method {
        Method::Ell => ByColumn::by_rows(profile),
        Method::Hyb => ByColumn {
            launches: 2.0,
            threads: rows.max(nnz * structure.overflow_share / DEPTH as f64),
            longest_chain: (structure.median_row + DEPTH) as f64,
            waste: 1.1,
            ..ByColumn::by_rows(profile)
        },
    }
}
