//! The kernels for CSR: one for a vector, and three for an X of several columns.

pub(crate) mod aggregate;
mod cost;
pub(crate) mod geometry;
mod once;
pub(crate) mod plain;
pub(crate) mod spmm;
pub(crate) mod spmv;
mod view;

use sparse_format::backend::{Entry, Packer};
use sparse_format::{Format, f16};

#[cfg(feature = "complex")]
pub(super) use self::once::Once;
use self::plain::Plain;
use self::spmm::{pairs, quads};
use super::{Variant, entry, pack_as, widening_packer};
use crate::Cpu;

const SIMD: &str = "csr-simd";
const WIDE: &str = "csr-wide";

pub(super) static KERNELS: &[Entry<Variant>] = &[
    entry(
        SIMD,
        Format::Csr,
        &PLAIN,
        |profile, _| cost::simd(profile),
        "the rows are read as they were given",
    ),
    entry(
        WIDE,
        Format::Csr,
        &PLAIN,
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
    entry(
        "csr-quads",
        Format::Csr,
        &QUADS,
        |profile, _| cost::quads(profile),
        "X is narrow, so rows of one length go four at a time",
    ),
];

widening_packer!(
    PLAIN = |cpu, Csr(matrix), purpose| Ok(Box::new(Plain::new(cpu, matrix, purpose)?))
);
widening_packer!(PAIRS = |cpu, Csr(matrix), _| pairs::prepare(cpu, matrix));
widening_packer!(QUADS = |cpu, Csr(matrix), _| quads::prepare(cpu, matrix));

/// The product behind a mask. That of `e4m3` runs only if X holds a NaN, so it can go by column, which
/// takes an X of any type.
pub(crate) static MASK: Packer<Cpu> = Packer {
    e4m3: Some(|cpu, matrix, purpose| pack_as::<f16>(&PLAIN, cpu, matrix, purpose)),
    ..PLAIN
};

/// Whether a kernel reads CSR as it was given.
pub(crate) fn is_plain(variant: &Variant) -> bool {
    std::ptr::eq(variant.packer, &PLAIN)
}
