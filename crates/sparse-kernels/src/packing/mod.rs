//! The host's share of planning: what each kernel needs beside plain CSR.
//!
//! Constants and `repr(C)` types here mirror those of the kernel that each module names.

pub(crate) mod ell;
pub(crate) mod merge;
pub(crate) mod panels;
pub(crate) mod segments;
pub(crate) mod sell;
pub(crate) mod split_rows;

/// `kCsrAlignment` of `spmv/csr.cuh`: the multiple to which columns and values are padded.
pub(crate) const CSR_ALIGNMENT: usize = 8;
