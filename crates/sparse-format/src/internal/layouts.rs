//! The copies of a matrix that some kernels read.

use super::Packer;
use crate::{Dtype, Format, Kernel, KernelError};

/// One copy of a matrix for each packer among some kernels.
#[derive(Debug)]
pub struct Layouts<P> {
    copies: Vec<P>,
    /// Each kernel, and the index of the copy that it reads.
    readers: Vec<(Kernel, usize)>,
}

impl<P> Layouts<P> {
    /// Checks that each kernel is in the back end's `catalogue`, and takes a matrix that is given
    /// in `format`. Then calls `pack` with each packer and its kernels.
    pub fn new<E: From<KernelError>>(
        catalogue: impl Iterator<Item = Kernel> + Clone,
        kernels: &[Kernel],
        format: Format,
        dtype: Dtype,
        mut pack: impl FnMut(&Packer, &[Kernel]) -> Result<P, E>,
    ) -> Result<Self, E> {
        for &kernel in kernels {
            if !catalogue.clone().any(|listed| listed == kernel) {
                return Err(KernelError::Foreign { kernel: kernel.name() }.into());
            }
            let is_packed_from_csr = format == Format::Csr && !kernel.format().is_structured();
            if !kernel.supports(if is_packed_from_csr { kernel.format() } else { format }, dtype) {
                return Err(
                    KernelError::WrongMatrix { kernel: kernel.name(), format, dtype }.into()
                );
            }
        }
        let (mut copies, mut readers, mut rest) = (Vec::new(), Vec::new(), kernels.to_vec());
        while let Some(packer) = rest.first().map(|kernel| kernel.0.packer) {
            let shares = |kernel: &mut Kernel| std::ptr::eq(kernel.0.packer, packer);
            let own: Vec<_> = rest.extract_if(.., shares).collect();
            readers.extend(own.iter().map(|&kernel| (kernel, copies.len())));
            copies.push(pack(packer, &own)?);
        }
        Ok(Self { copies, readers })
    }

    /// The copy that `kernel` reads.
    pub fn get(&self, kernel: Kernel) -> Result<&P, KernelError> {
        match self.readers.iter().find(|(reader, _)| *reader == kernel) {
            Some(&(_, index)) => Ok(&self.copies[index]),
            None => Err(KernelError::NotPrepared { kernel: kernel.name() }),
        }
    }

    /// Every copy.
    pub fn all(&self) -> &[P] {
        &self.copies
    }

    /// Every copy, to take new values. Only the layouts of structured formats do not depend on them,
    /// and a mask would keep the old ones.
    pub fn for_new_values(&mut self, is_masked: bool) -> Result<&mut [P], KernelError> {
        if is_masked || self.readers.iter().any(|(kernel, _)| !kernel.format().is_structured()) {
            return Err(KernelError::FixedValues {});
        }
        Ok(&mut self.copies)
    }
}
