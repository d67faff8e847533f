//! What the CSR kernels need beside the plain arrays.

pub mod merge;
pub mod panels;
