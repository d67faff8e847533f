//! Unstructured matrices against an X of several columns.

mod rows;

use std::sync::Arc;

use sparse_format::{Csr, Format};

use crate::kernel::{Method, Preparation};
use crate::simd::Stored;
use crate::{Cpu, Kernel};

pub(crate) const CSR_WIDE: Kernel = Kernel::new("csr-wide", Format::Csr, Method::Spmm(0));

pub(crate) const KERNELS: &[Kernel] = &[CSR_WIDE];

pub(crate) fn prepare<T: Stored>(cpu: &Cpu, csr: Arc<Csr<T>>, _: &[Kernel]) -> Preparation<T> {
    Ok(Box::new(rows::CsrSpmm::new(cpu, csr)))
}
