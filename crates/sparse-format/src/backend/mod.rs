//! What the back ends and the planner share. It is not API; `docs/architecture.md` describes it.

mod catalogue;
mod executor;
mod profile;
mod triangle;

use tile_layout::DenseLayout;

pub use self::catalogue::{Description, Entry, PerType, Signature, describe, variant};
pub use self::executor::{Checked, Executor, Footprint, Layout, Pack, Packer, Purpose};
pub use self::profile::{BlockFill, Profile, Structure, miss_share};
pub use self::triangle::{Solve, Triangle};
use crate::OperandError;
pub use crate::any_dense::AnyDense;
pub use crate::borrowed::{Compressed, RowsRef, Words};
pub use crate::memory::{available_memory, check_padding, held, zeroed};
pub use crate::packed::matrix::{Mask, ProductJob, ValuesJob};
pub use crate::packed::pattern::SampleJob;
pub use crate::packed::rows::{AggregationJob, PackedRows};
pub use crate::{per_type, with_words};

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
