//! What it is about a matrix that suits a kernel, in words.

use sparse_format::{Dtype, Format};

use super::{Workload, has_fill, stored};
use crate::select::Offer;
use crate::{Stats, Target};

pub(crate) fn merit(offer: Offer, workload: &Workload<'_>) -> String {
    let is_masked = has_fill(offer.format, workload.stats) && workload.stats.dtype() != Dtype::I8;
    let mask = if is_masked { " (CSR takes over if X is not finite)" } else { "" };
    suitability(offer, workload) + mask
}

fn suitability(Offer { kernel, format }: Offer, workload: &Workload<'_>) -> String {
    let (stats, name) = (workload.stats, kernel.name());
    let percent = |share: f64| (100.0 * share).round() as u64;
    let fill = || percent(stats.nnz() as f64 / stored(format, stats).max(1.0));
    let rows = || describe_rows(stats);
    let on_gpu = matches!(workload.target, Target::Cuda(_));
    match format {
        Format::Dense if on_gpu => format!(
            "{}% of the positions hold an entry, and the block kernel multiplies them all",
            fill()
        ),
        Format::Dense => format!(
            "{}% of the positions hold an entry, and a dense product needs no indices",
            fill()
        ),
        Format::TwoFour if stats.is_two_four() => {
            format!("the matrix is 2:4, and {}", structured_method(name))
        }
        Format::TwoFour if stats.dtype().size() == 1 => {
            format!("{} runs only as 2:4, and {}", stats.dtype(), structured_method(name))
        }
        Format::TwoFour => structured_method(name).to_owned(),
        Format::Bsr(size) if format == stats.format() => {
            format!("the matrix is in {size} x {size} blocks, and {}", structured_method(name))
        }
        Format::Bsr(size) if stats.structure.block_fill(size).is_some() => {
            format!(
                "its {size} x {size} blocks are about {}% full, and {}",
                fill(),
                structured_method(name)
            )
        }
        Format::Bsr(_) => structured_method(name).to_owned(),
        Format::Ell => format!("{}, and each is padded to the longest", rows()),
        Format::Hyb => format!("{}, and those past the median overflow into a list", rows()),
        Format::Sell if stats.structure.diagonal_share > 0.5 => {
            let share = percent(stats.structure.diagonal_share);
            format!("{share}% of the entries lie on diagonals, which need no index each")
        }
        Format::Sell if on_gpu => format!("{}, and a thread to each reads adjacent words", rows()),
        Format::Sell => format!("{}, and grouping like lengths fills the SIMD lanes", rows()),
        _ if format == Format::Csr5 || name.contains("merge") => {
            format!("{}, and work is shared out by entries", rows())
        }
        _ if name.contains("pairs") => {
            "rows of like length are paired, so that each loop's end is foreseen".to_owned()
        }
        _ if name.contains("wide") && workload.operand.width > 1 => {
            "each entry scales a whole vector of X".to_owned()
        }
        _ if on_gpu && !name.contains("wide") => match super::cuda::lanes_of(name) {
            1 => format!("{}, and each gets one thread", rows()),
            lanes => format!("{}, and each gets {lanes} threads", rows()),
        },
        _ => "the rows are read as they were given".to_owned(),
    }
}

fn describe_rows(stats: &Stats) -> String {
    match (stats.shortest_row(), stats.longest_row()) {
        (1, 1) => "rows hold 1 entry".to_owned(),
        (shortest, longest) if shortest == longest => format!("rows hold {longest} entries"),
        (shortest, longest) => {
            format!("rows hold {shortest} to {longest} entries (mean {:.1})", stats.mean_row())
        }
    }
}

fn structured_method(name: &str) -> &'static str {
    let has = |part| name.contains(part);
    match () {
        () if has("narrow") => "its values stream past a few columns of X at a time",
        () if has("8bit") => "its bytes are multiplied eight rows at a time",
        () if has("spmv") => "one index serves a whole block",
        () if has("wgmma") => "warpgroups multiply its tiles on Hopper's tensor cores",
        () if has("mma") => "tiles of it run on sparse tensor cores",
        () if has("fma") => "sparse tensor cores do not take this type",
        () if has("grouped") => "block rows share tiles of X in shared memory",
        () if has("general") => "this kernel takes any block size and type",
        () => "tiles of Y stay in registers over packed panels of X",
    }
}
