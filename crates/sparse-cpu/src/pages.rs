//! Huge pages for the large arrays that kernels stream through.

/// Asks for huge pages wherever whole ones fit in `memory`, which should not have been touched yet.
/// They save 5% or so in page walks.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages<E>(memory: &mut [E]) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = memory.as_ptr().addr().wrapping_neg() % HUGE_PAGE;
    let len = size_of_val(memory).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range is within `memory`, and this advice leaves its contents alone.
        unsafe {
            libc::madvise(memory.as_mut_ptr().byte_add(skipped).cast(), len, libc::MADV_HUGEPAGE)
        };
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages<E>(_: &mut [E]) {}

/// An empty vector with this capacity, in huge pages where they fit.
pub(crate) fn with_huge_pages<E>(capacity: usize) -> Vec<E> {
    let mut vector = Vec::with_capacity(capacity);
    prefer_huge_pages(vector.spare_capacity_mut());
    vector
}
