//! What the crates of this workspace share. It is not API: any release may change it, which is why
//! they pin each other's exact versions.

mod catalogue;
mod layouts;

use tile_layout::DenseLayout;

pub use self::catalogue::{Entry, Erased, KernelKind, Packer, entry, kind};
pub use self::layouts::Layouts;
pub use crate::any_dense::AnyDense;
pub use crate::bsr::{Ranking, strongest_blocks};
pub use crate::csr::sorted_csr;
pub use crate::given::{Given, Order, ValueMap, check_value_order};
pub use crate::memory::{check_padding, zeroed};
pub use crate::sort::{Band, is_scattered};
pub use crate::two_four::check_sums;
use crate::{OperandError, Shape};

/// Checks that an operand, which an error calls `what`, is one contiguous column of this length.
pub fn check_vector(
    what: &'static str,
    expected: usize,
    found: DenseLayout,
) -> Result<(), OperandError> {
    if (found.rows(), found.cols()) == (expected, 1) && found.has_contiguous_columns() {
        return Ok(());
    }
    Err(OperandError::Vector { what, expected, found })
}

/// Checks that `found` bytes of scratch are as many as operands of this width need.
#[inline]
pub fn check_scratch(width: usize, needed: usize, found: usize) -> Result<(), OperandError> {
    if found < needed {
        return Err(OperandError::ScratchTooSmall { width, needed, found });
    }
    Ok(())
}

/// Checks that a mask has its matrix's shape.
pub fn check_mask(matrix: Shape, mask: Shape) -> Result<(), OperandError> {
    if mask == matrix { Ok(()) } else { Err(OperandError::MaskShape { matrix, mask }) }
}
