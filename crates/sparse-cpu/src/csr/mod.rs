//! Kernels that read CSR as it is, and so need no conversion.

mod spmv;

pub(crate) use spmv::{dot, prepare};

pub(crate) fn bytes<T: sparse_format::Element>(csr: &sparse_format::Csr<T>) -> usize {
    let pattern = csr.pattern();
    size_of_val(pattern.offsets()) + size_of_val(pattern.columns()) + size_of_val(csr.values())
}
