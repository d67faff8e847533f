//! The arrays that grow with a matrix. Each gives an error where `Vec` would abort.

#[cfg(test)]
mod tests;

pub(crate) use sparse_format::backend::{held, zeroed};

use crate::CpuError;

pub(crate) const CACHE_LINE: usize = 64;

fn no_room_for<E>(len: usize) -> CpuError {
    CpuError::OutOfMemory { bytes: len.saturating_mul(size_of::<E>()) }
}

pub(crate) fn with_capacity<E>(capacity: usize) -> Result<Vec<E>, CpuError> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(capacity).map_err(|_| no_room_for::<E>(capacity))?;
    Ok(vector)
}

/// Zeros, in huge pages where they fit.
pub(crate) fn zeroed_huge_pages<E: bytemuck::Zeroable>(len: usize) -> Result<Vec<E>, CpuError> {
    let mut vector = zeroed(len)?;
    prefer_huge_pages(&mut vector);
    Ok(vector)
}

/// An empty vector with this capacity, in huge pages where they fit.
pub(crate) fn with_huge_pages<E>(capacity: usize) -> Result<Vec<E>, CpuError> {
    let mut vector = with_capacity(capacity)?;
    prefer_huge_pages(vector.spare_capacity_mut());
    Ok(vector)
}

#[inline(always)]
pub(crate) fn reserve<E>(vector: &mut Vec<E>, more: usize) -> Result<(), CpuError> {
    vector.try_reserve(more).map_err(|_| no_room_for::<E>(vector.len().saturating_add(more)))
}

#[inline(always)]
pub(crate) fn push<E>(vector: &mut Vec<E>, item: E) -> Result<(), CpuError> {
    reserve(vector, 1)?;
    vector.push(item);
    Ok(())
}

#[inline]
pub(crate) fn extend<E>(
    vector: &mut Vec<E>,
    items: impl ExactSizeIterator<Item = E>,
) -> Result<(), CpuError> {
    reserve(vector, items.len())?;
    vector.extend(items);
    Ok(())
}

pub(crate) fn collect<E>(items: impl ExactSizeIterator<Item = E>) -> Result<Vec<E>, CpuError> {
    let mut vector = with_capacity(items.len())?;
    vector.extend(items);
    Ok(vector)
}

/// Gives back a vector's spare room, if that is worth a copy.
pub(crate) fn trim<E: Copy>(vector: &mut Vec<E>) -> Result<(), CpuError> {
    if vector.capacity() - vector.len() > vector.len() / 8 {
        let mut exact = with_huge_pages(vector.len())?;
        exact.extend_from_slice(vector);
        *vector = exact;
    }
    Ok(())
}

/// Asks for huge pages wherever whole ones fit in `memory`, which should not have been touched yet.
/// They save 5% or so in page walks.
#[cfg(target_os = "linux")]
fn prefer_huge_pages<E>(memory: &mut [E]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: `skipped` and `len` keep the range within `memory`, and this advice leaves its
        // contents alone.
        unsafe {
            libc::madvise(memory.as_mut_ptr().byte_add(skipped).cast(), len, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages<E>(_: &mut [E]) {}

/// A buffer of which each task takes a part of its own.
pub(crate) struct Shared<E>(pub *mut E);

impl<E> Clone for Shared<E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<E> Copy for Shared<E> {}

// SAFETY: it only hands out raw pointers, so each use has an unsafe block that answers for it.
unsafe impl<E: Send> Sync for Shared<E> {}

impl<E> Shared<E> {
    pub fn at(self, offset: usize) -> *mut E {
        self.0.wrapping_add(offset)
    }
}
