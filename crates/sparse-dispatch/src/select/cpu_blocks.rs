//! The CPU block-sparse kernels, best first.

use sparse_format::Dtype;

use super::{Preference, Workload};

/// The block sizes that have a kernel of their own, for every element type but `f64`.
const SIZED: [(usize, &str); 5] =
    [(4, "bsr-4"), (8, "bsr-8"), (16, "bsr-16"), (32, "bsr-32"), (64, "bsr-64")];

/// Up to this width, each kernel puts a block's rows in the SIMD lanes instead of X's columns.
const MAX_NARROW_WIDTH: usize = 4;

pub(super) fn preferences(workload: &Workload<'_>, block: usize) -> Vec<Preference> {
    let method = if workload.operand.width <= MAX_NARROW_WIDTH {
        format!("X has at most {MAX_NARROW_WIDTH} columns, so the blocks stream past it once")
    } else {
        format!(
            "X has over {MAX_NARROW_WIDTH} columns, so tiles of Y stay in registers over packed \
             panels of it"
        )
    };
    let dtype = workload.stats.dtype();
    let general = Preference {
        kernel: "bsr-general",
        reason: format!("no kernel is unrolled for {block} x {block} blocks of {dtype}; {method}"),
    };
    let sized = SIZED.iter().filter(|&&(size, _)| size == block && dtype != Dtype::F64);
    let sized = sized.map(|&(_, kernel)| Preference {
        kernel,
        reason: format!("it is unrolled for {block} x {block} blocks; {method}"),
    });
    sized.chain([general]).collect()
}
