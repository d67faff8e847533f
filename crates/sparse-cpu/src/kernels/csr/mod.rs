//! The kernels for CSR: one for a vector, and two for an X of several columns.

mod cost;
pub(crate) mod geometry;
pub(crate) mod spmm;
pub(crate) mod spmv;

use sparse_format::Format;
use sparse_format::backend::{Entry, Packer};

use self::spmm::{pairs, rows};
use super::{Variant, entry, packer};
use crate::Cpu;

pub(super) static KERNELS: &[Entry<Variant>] = &[
    entry(
        "csr-simd",
        Format::Csr,
        &SIMD,
        |profile, _| cost::simd(profile),
        "the rows are read as they were given",
    ),
    entry(
        "csr-wide",
        Format::Csr,
        &WIDE,
        |profile, _| cost::wide(profile),
        "the rows are read as they were given, and each entry scales a row of X",
    ),
    entry(
        "csr-pairs",
        Format::Csr,
        &PAIRS,
        cost::pairs,
        "rows go in pairs, which share their loads of X where their columns agree",
    ),
];

static SIMD: Packer<Cpu> = packer!(|cpu, Csr(matrix)| Ok(spmv::prepare(cpu, matrix.clone())));
static WIDE: Packer<Cpu> = packer!(|cpu, Csr(matrix)| rows::prepare(cpu, matrix));
static PAIRS: Packer<Cpu> = packer!(|cpu, Csr(matrix)| pairs::prepare(cpu, matrix));
