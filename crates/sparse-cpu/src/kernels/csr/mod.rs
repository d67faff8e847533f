//! The kernels for CSR: one for a vector, and two for an X of several columns.

mod cost;
pub(crate) mod geometry;
pub(crate) mod spmm;
pub(crate) mod spmv;

use sparse_format::backend::{Entry, Packer};
use sparse_format::{Format, f16};

use self::spmm::{pairs, rows};
use super::{Variant, entry, pack_as, widening_packer};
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
        |profile, processor| cost::pairs(profile, processor.threads),
        "rows go in pairs, which share their loads of X where their columns agree",
    ),
];

widening_packer!(SIMD = |cpu, Csr(matrix)| Ok(spmv::prepare(cpu, matrix.clone())));
widening_packer!(WIDE = |cpu, Csr(matrix)| rows::prepare(cpu, matrix));
widening_packer!(PAIRS = |cpu, Csr(matrix)| pairs::prepare(cpu, matrix));

/// The product behind a mask. That of `e4m3` runs only if X holds a NaN, so any kernel will do, and
/// this one takes an X of any type.
pub(crate) static MASK: Packer<Cpu> =
    Packer { e4m3: Some(|cpu, matrix, _| pack_as::<f16>(&SIMD, cpu, matrix)), ..WIDE };
