//! Allocations that fail with an error instead of an abort.

use crate::{Format, FormatError};

/// Zeros, or an error where `vec!` would abort.
pub fn zeroed<T: bytemuck::Zeroable>(len: usize) -> Result<Vec<T>, FormatError> {
    bytemuck::allocation::try_zeroed_vec(len).map_err(|()| out_of_memory::<T>(len))
}

/// The memory that is free, if so much is needed that it is worth asking. A system that overcommits
/// would grant more, and kill us later.
pub fn available_memory(needed: u64) -> Option<u64> {
    const NOT_WORTH_ASKING: u64 = 64 << 20;
    let mut system = (needed > NOT_WORTH_ASKING).then(sysinfo::System::new)?.ok()?;
    system.refresh_memory();
    // A control group's "free" figure leaves out file cache, which can be reclaimed.
    let cap =
        system.cgroup_limits().map(|cap| cap.total_memory.saturating_sub(cap.rss) + cap.free_swap);
    Some(cap.unwrap_or(u64::MAX).min(system.available_memory() + system.free_swap()))
}

/// The bytes that a vector has allocated, whether or not it uses them.
pub fn held<T>(items: &Vec<T>) -> usize {
    items.capacity() * size_of::<T>()
}

pub(crate) fn copied<T: bytemuck::Pod>(items: &[T]) -> Result<Vec<T>, FormatError> {
    collected(items.len(), items.iter().copied())
}

/// Collects `len` items.
pub(crate) fn collected<T>(
    len: usize,
    items: impl Iterator<Item = T>,
) -> Result<Vec<T>, FormatError> {
    let mut all = Vec::new();
    reserve_exactly(&mut all, len)?;
    all.extend(items);
    Ok(all)
}

pub(crate) fn reserve<T>(items: &mut Vec<T>, more: usize) -> Result<(), FormatError> {
    items.try_reserve(more).map_err(|_| out_of_memory::<T>(items.len().saturating_add(more)))
}

pub(crate) fn reserve_exactly<T>(items: &mut Vec<T>, more: usize) -> Result<(), FormatError> {
    items.try_reserve_exact(more).map_err(|_| out_of_memory::<T>(more))
}

pub(crate) fn push<T>(items: &mut Vec<T>, item: T) -> Result<(), FormatError> {
    items.try_reserve(1).map_err(|_| out_of_memory::<T>(items.len() + 1))?;
    items.push(item);
    Ok(())
}

fn out_of_memory<T>(len: usize) -> FormatError {
    FormatError::OutOfMemory { bytes: len.saturating_mul(size_of::<T>()) }
}

/// The check that every conversion makes before it allocates, for a layout of `format` that would
/// hold `nnz` entries in `stored` slots of `slot_bytes` each.
///
/// # Errors
/// If the slots are both over ten times the entries and over 256 MiB, or are more than
/// [`MAX_EXTENT`](crate::MAX_EXTENT).
pub fn check_padding(
    format: Format,
    nnz: usize,
    stored: usize,
    slot_bytes: usize,
) -> Result<(), FormatError> {
    const MAX_GROWTH: usize = 10;
    const HARMLESS_BYTES: usize = 256 << 20;
    let bytes = stored.saturating_mul(slot_bytes);
    if stored > nnz.saturating_mul(MAX_GROWTH) && bytes > HARMLESS_BYTES {
        return Err(FormatError::TooMuchPadding { format, nnz, stored, bytes });
    }
    crate::shape::check_extent("padded entries", stored)
}
