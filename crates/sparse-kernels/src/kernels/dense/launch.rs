//! Fills out the blocks, and hands them to the block kernels.

use sparse_format::{Format, FormatError};

use super::{BLOCK, KERNELS};
use crate::kernels::blocks;
use crate::kernels::launch::*;

pub(super) static PACKER: Packer = packer!(f64, f32, f16, bf16 + mixed => |cuda, Csr(matrix), own| prepare(cuda, matrix, own.kernels));

/// A block without any entry is left out, since it would add only zeros.
fn prepare<W: Element, T: Element>(
    cuda: &Cuda,
    csr: &Csr<W>,
    kernels: &[Kernel],
) -> Result<Box<Layout<T>>> {
    let filled = Bsr::from_csr(csr, BLOCK).map_err(|mut error| {
        if let FormatError::TooMuchPadding { format, .. } = &mut error {
            *format = Format::Dense;
        }
        error
    })?;
    let (mut layout, slots) =
        blocks::launch::prepare(cuda, &filled, kernels, |kernel| variant_in(KERNELS, kernel).0)?;
    // New values come in the order of the CSR, not of the blocks.
    layout.refill = Refill::Fixed(slots);
    Ok(layout)
}
