//! Unstructured matrices against an X of several columns.
//!
//! A kernel only sums some rows against one panel of X. `product` shares that work out and
//! packs X where it must or where that pays, and `job` takes the sums into Y.
//! `entries` is the sampled product on the same matrices.

mod entries;
mod finish;
mod job;
mod pack;
mod pairing;
mod pairs;
mod panel;
mod parts;
mod product;
mod rows;
mod split;
#[cfg(test)]
pub(crate) mod tests;

use std::ops::Range;
use std::sync::Arc;

use sparse_format::{Csr, Format};

pub(crate) use self::entries::{Entries, totals};
use self::parts::Parts;
use self::product::Spmm;
use self::split::SplitRows;
use crate::Cpu;
use crate::kernel::{Entry, Kind, Preparation, packer};
use crate::simd::{LANES, Stored};

pub(crate) static KERNELS: &[Entry] = &[
    Entry::new(
        "csr-wide",
        Format::Csr,
        Kind::CsrWide,
        &packer!(|cpu, Csr(matrix)| prepare_rows(cpu, matrix)),
        "the rows are read as they were given, and each entry scales a row of X",
    ),
    Entry::new(
        "csr-pairs",
        Format::Csr,
        Kind::CsrPairs,
        &packer!(|cpu, Csr(matrix)| prepare_pairs(cpu, matrix)),
        "rows go in pairs, which share their loads of X where their columns agree",
    ),
];

fn prepare_rows<T: Stored>(cpu: &Cpu, csr: &Arc<Csr<T>>) -> Preparation<T> {
    let (pattern, threads) = (csr.pattern(), cpu.threads());
    let parts = Parts::new(pattern, SplitRows::for_threads(pattern, threads)?, threads, 1);
    Ok(Box::new(Spmm::new(cpu, pattern, parts, Box::new(rows::Rows(Arc::clone(csr))))))
}

fn prepare_pairs<T: Stored>(cpu: &Cpu, csr: &Csr<T>) -> Preparation<T> {
    let (layout, parts) = pairs::Pairs::new(csr, cpu.threads())?;
    Ok(Box::new(Spmm::new(cpu, csr.pattern(), parts, Box::new(layout))))
}

/// One of `count` nearly equal ranges that cover `0..len`, in whole vectors but for the last.
fn share(len: usize, count: usize, index: usize) -> Range<usize> {
    let edge = |index: usize| (len * index / count).next_multiple_of(2 * LANES).min(len);
    edge(index)..edge(index + 1)
}

/// `range` in steps of `step`, the last of which may be shorter.
fn steps(range: Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start + step))
}
