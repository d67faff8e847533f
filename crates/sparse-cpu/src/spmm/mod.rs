//! Unstructured matrices against an X of several columns.
//!
//! A kernel only sums some rows against one panel of X. `product` shares that work out and
//! packs X where it must or where that pays, and `job` takes the sums into Y.
//! `entries` is the sampled product on the same matrices.

mod entries;
mod finish;
mod job;
mod pack;
mod pairs;
mod panel;
mod parts;
mod product;
mod rows;
#[cfg(test)]
pub(crate) mod tests;

use std::sync::Arc;

use sparse_format::{Csr, Format};

pub(crate) use self::entries::{Entries, totals};
use self::product::Spmm;
use crate::kernel::{Method, Preparation};
use crate::simd::Stored;
use crate::{Cpu, Kernel};

pub(crate) const CSR_WIDE: Kernel = Kernel::new("csr-wide", Format::Csr, Method::Spmm(0));
const CSR_PAIRS: Kernel = Kernel::new("csr-pairs", Format::Csr, Method::Spmm(1));

pub(crate) const KERNELS: &[Kernel] = &[CSR_WIDE, CSR_PAIRS];

pub(crate) fn prepare<T: Stored>(
    cpu: &Cpu,
    csr: Arc<Csr<T>>,
    kernels: &[Kernel],
) -> Preparation<T> {
    let (pattern, threads) = (csr.pattern(), cpu.threads());
    Ok(Box::new(if kernels[0] == CSR_PAIRS {
        let parts = parts::cut(pattern, threads, pairs::least_height(pattern));
        let layout = pairs::Pairs::new(&csr, &parts, threads)?;
        Spmm::new(cpu, pattern, parts, Box::new(layout))
    } else {
        let parts = parts::cut(pattern, threads, 1);
        Spmm::new(cpu, pattern, parts, Box::new(rows::Rows(Arc::clone(&csr))))
    }))
}

/// `range` in steps of `step`, the last of which may be shorter.
fn steps(
    range: std::ops::Range<usize>,
    step: usize,
) -> impl Iterator<Item = std::ops::Range<usize>> {
    let end = range.end;
    range.step_by(step).map(move |start| start..end.min(start + step))
}
