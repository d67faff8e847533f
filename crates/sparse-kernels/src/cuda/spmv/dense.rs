//! A dense matrix, as blocks filled out with zeros.

use sparse_format::{Bsr, Csr, Element, Format, FormatError};

use crate::cuda::{Cuda, Launch, Prepared, Result};
use crate::unstructured::DENSE;
use crate::{Kernel, blocks};

const BLOCK: usize = 64;

#[derive(Debug)]
pub(super) struct Dense<T: Element>(Box<dyn Prepared<T>>);

fn of_blocks(kernel: Kernel) -> Kernel {
    let found = DENSE.iter().find(|(dense, _)| *dense == kernel);
    found.expect("only dense kernels have this packing").1
}

impl<T: Element> Dense<T> {
    /// A block without any entry is left out, since it would add only zeros.
    pub fn new(cuda: &Cuda, csr: &Csr<T>, kernels: &[Kernel]) -> Result<Self> {
        let filled = Bsr::from_csr(csr, BLOCK).map_err(|mut error| {
            if let FormatError::TooMuchPadding { format, .. } = &mut error {
                *format = Format::Dense;
            }
            error
        })?;
        let kernels: Vec<_> = kernels.iter().copied().map(of_blocks).collect();
        blocks::prepare(cuda, &filled, &kernels).map(Self)
    }
}

impl<T: Element> Prepared<T> for Dense<T> {
    fn bytes(&self, kernel: Kernel) -> usize {
        self.0.bytes(of_blocks(kernel))
    }

    fn scratch_bytes(&self, width: usize) -> usize {
        self.0.scratch_bytes(width)
    }

    unsafe fn launch(&self, kernel: Kernel, launch: &Launch<'_, T>) -> Result<()> {
        // SAFETY: the blocks have the matrix's shape, and our caller vouches for the launch.
        unsafe { self.0.launch(of_blocks(kernel), launch) }
    }
}
