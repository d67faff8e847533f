//! The list of kernels whose formats are packed from CSR.

#[cfg(feature = "cuda")]
pub(crate) mod rows;

use sparse_format::Format;

use crate::catalogue::Method;
use crate::{Kernel, blocks};

/// How a kernel keeps its matrix. Kernels of one packing share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    Csr,
    Stages,
    Sell,
    Ell,
    Hyb,
    Csr5,
    Dense,
    Mask,
}

/// Each has twice as many lanes to a row as the one before.
pub(crate) const CSR_LANES: [Kernel; 6] = [
    csr("csr-thread"),
    csr("csr-lanes-2"),
    csr("csr-lanes-4"),
    csr("csr-lanes-8"),
    csr("csr-lanes-16"),
    csr("csr-warp"),
];
pub(crate) const MERGE: Kernel = csr("csr-merge");
/// The exact product behind a mask: `csr-wide` on a small grid. It is in no catalogue.
#[cfg_attr(not(feature = "cuda"), allow(dead_code))]
pub(crate) const MASK: Kernel = kernel("csr-mask", Format::Csr, Packing::Mask);

/// Each dense kernel, and the block kernel that does its work.
pub(crate) const DENSE: [(Kernel, Kernel); 3] = [
    dense("dense-narrow", blocks::NARROW[4]),
    dense("dense-grouped", blocks::GROUPED[4]),
    dense("dense-general", blocks::GENERAL),
];

pub(crate) const KERNELS: &[Kernel] = &[
    CSR_LANES[0],
    CSR_LANES[1],
    CSR_LANES[2],
    CSR_LANES[3],
    CSR_LANES[4],
    CSR_LANES[5],
    MERGE,
    csr("csr-wide"),
    kernel("csr-wide-staged", Format::Csr, Packing::Stages),
    kernel("sell-32", Format::Sell, Packing::Sell),
    kernel("ell-thread", Format::Ell, Packing::Ell),
    kernel("hyb-segmented", Format::Hyb, Packing::Hyb),
    kernel("csr5-32x8", Format::Csr5, Packing::Csr5),
    DENSE[0].0,
    DENSE[1].0,
    DENSE[2].0,
];

const fn kernel(name: &'static str, format: Format, packing: Packing) -> Kernel {
    Kernel::new(name, format, Method::Unstructured(packing))
}

const fn csr(name: &'static str) -> Kernel {
    kernel(name, Format::Csr, Packing::Csr)
}

const fn dense(name: &'static str, of_blocks: Kernel) -> (Kernel, Kernel) {
    (Kernel { dtypes: of_blocks.dtypes, ..kernel(name, Format::Dense, Packing::Dense) }, of_blocks)
}
