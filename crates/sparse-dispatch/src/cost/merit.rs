//! What it is about a matrix that suits a kernel, in words.

use sparse_format::backend::describe;
use sparse_format::{Dtype, Format};

use super::{Workload, is_masked, stored};
use crate::Stats;
use crate::select::Offer;

pub(crate) fn merit(offer: Offer, workload: &Workload<'_>) -> String {
    let is_masked = is_masked(offer.format, workload.stats);
    let mask = if is_masked { " (CSR takes over if X is not finite)" } else { "" };
    suitability(offer, workload.stats) + mask
}

/// The kernel's own phrase, with what the matrix adds to it.
fn suitability(Offer { kernel, format }: Offer, stats: &Stats) -> String {
    let percent = |share: f64| (100.0 * share).round() as u64;
    let fill = percent(stats.nnz() as f64 / stored(format, stats).max(1.0));
    let phrase = (describe(kernel).merit.replace("{rows}", &describe_rows(stats)))
        .replace("{fill}", &format!("{fill}% of the positions hold an entry"));
    match format {
        Format::TwoFour if stats.is_two_four() => format!("the matrix is 2:4, and {phrase}"),
        Format::TwoFour if stats.dtype() == Dtype::E4m3 => {
            format!("{} runs only as 2:4, and {phrase}", stats.dtype())
        }
        Format::Bsr(size) if format == stats.format() => {
            format!("the matrix is in {size} x {size} blocks, and {phrase}")
        }
        Format::Bsr(size) if stats.structure.block_fill(size).is_some() => {
            format!("its {size} x {size} blocks are about {fill}% full, and {phrase}")
        }
        Format::Bitmap => {
            let zeros = percent(1.0 - stats.nnz() as f64 / stored(Format::Dense, stats).max(1.0));
            format!("{zeros}% of the positions are zeros, and {phrase}")
        }
        Format::Sell if stats.structure.diagonal_share > 0.5 => {
            let share = percent(stats.structure.diagonal_share);
            format!("{share}% of the entries lie on diagonals, which need no index each")
        }
        _ => phrase,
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
