//! A dense matrix, as blocks filled out with zeros.

use sparse_format::{Bsr, Csr, Element, Format, FormatError};

use crate::cuda::{Cuda, Prepared, Result};
use crate::{Kernel, blocks};

const BLOCK: usize = 64;

/// A block without any entry is left out, since it would add only zeros.
pub(crate) fn prepare_dense<T: Element>(
    cuda: &Cuda,
    csr: &Csr<T>,
    kernels: &[Kernel],
) -> Result<Box<dyn Prepared<T>>> {
    let filled = Bsr::from_csr(csr, BLOCK).map_err(|mut error| {
        if let FormatError::TooMuchPadding { format, .. } = &mut error {
            *format = Format::Dense;
        }
        error
    })?;
    blocks::prepare(cuda, &filled, kernels)
}
