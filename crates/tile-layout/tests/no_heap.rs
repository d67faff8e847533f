//! Ordinary layouts need no heap, so a kernel's launch may consult them.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::error::Error;

use tile_layout::{Axis, DenseLayout, DenseRef, MatrixLayout, StorageLevels, StoragePartitioning};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller meets the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller got `pointer` from `alloc` above, and so from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn a_tensor_core_fragment_order_allocates_nothing() -> Result<(), Box<dyn Error>> {
    let (k, n) = (Axis::K, Axis::N);
    let (extents, labels) = ([(k, 256), (n, 64)], [k, n, k, n, k, n, k]);
    let before = ALLOCATIONS.get();

    let levels = StorageLevels::new(&[(k, 8), (k, 2), (n, 2)]).tile(&[(k, 8), (n, 8)]);
    let fragments = levels.grid(&[k, n])?;
    assert!(fragments.labels(&[k, n]).eq(labels));
    let geometry = fragments.physical(&extents)?;
    assert_eq!(StoragePartitioning::new(&geometry, &labels)?, fragments);
    fragments.holds(&[(k, 16), (n, 2)], &extents)?;
    assert_eq!(fragments.contiguous_tiles(&extents)?.count(), 3);
    geometry.check_vector_access(&labels, k, 8, std::ptr::null::<u16>())?;
    let placement = fragments.over(&extents)?;
    assert_eq!(placement.coordinate(77).and_then(|at| placement.offset(&at)), Some(77));
    assert_eq!(*MatrixLayout::ColMajor.to_strides(&[2, 3, 4])?, [12, 1, 3]);
    let view = DenseRef::new(&[0_u8; 8], DenseLayout::strided(2, 2, 4, 2))?;
    assert!(view.layout().matrix_layout().is_none() && view.check_vector_access(2).is_err());

    assert_eq!(ALLOCATIONS.get(), before);
    Ok(())
}
