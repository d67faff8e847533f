//! Allocations whose size a small input can dictate.

use crate::{Format, FormatError};

/// Zeros, or an error where `vec!` would abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>, FormatError> {
    bytemuck::allocation::try_zeroed_vec(len)
        .map_err(|()| FormatError::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) })
}

/// Refuses a conversion that would be both mostly padding and large.
pub(crate) fn check_padding(
    format: Format,
    nnz: usize,
    stored: usize,
    bytes_per_entry: usize,
) -> Result<(), FormatError> {
    const MAX_GROWTH: usize = 10;
    const HARMLESS_BYTES: usize = 256 << 20;
    let bytes = stored.saturating_mul(bytes_per_entry);
    if stored > nnz.saturating_mul(MAX_GROWTH) && bytes > HARMLESS_BYTES {
        return Err(FormatError::TooMuchPadding { format, nnz, stored, bytes });
    }
    crate::shape::check_extent("padded entries", stored)
}
