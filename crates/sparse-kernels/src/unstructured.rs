//! The list of kernels whose formats are packed from CSR.

use sparse_format::Format;

use crate::Kernel;
use crate::catalogue::Method;

/// How a kernel keeps its matrix. Kernels of one packing share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Packing {
    CsrLanes { lanes: u32 },
    CsrMerge,
    Sell,
}

pub(crate) const CSR_MERGE: Kernel = kernel("csr-merge", Format::Csr, Packing::CsrMerge);

pub(crate) const KERNELS: &[Kernel] = &[
    kernel("csr-thread", Format::Csr, Packing::CsrLanes { lanes: 1 }),
    kernel("csr-lanes-2", Format::Csr, Packing::CsrLanes { lanes: 2 }),
    kernel("csr-lanes-4", Format::Csr, Packing::CsrLanes { lanes: 4 }),
    kernel("csr-lanes-8", Format::Csr, Packing::CsrLanes { lanes: 8 }),
    kernel("csr-lanes-16", Format::Csr, Packing::CsrLanes { lanes: 16 }),
    kernel("csr-warp", Format::Csr, Packing::CsrLanes { lanes: 32 }),
    CSR_MERGE,
    kernel("sell-32", Format::Sell, Packing::Sell),
];

const fn kernel(name: &'static str, format: Format, packing: Packing) -> Kernel {
    Kernel::new(name, format, Method::Unstructured(packing))
}
