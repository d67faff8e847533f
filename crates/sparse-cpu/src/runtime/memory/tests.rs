//! Planning under an allocator that refuses each large request in turn. A missed one aborts.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use sparse_format::{Bsr, Format, Matrix, Product, TwoFour};
use tile_layout::{DenseLayout, DenseRef};

use crate::kernels::csr::spmm::tests::uneven;
use crate::reference::Expected;
use crate::{Cpu, CpuError, CpuMatrix, CpuSampler};

/// More than any buffer of a fixed size.
const LARGE: usize = 32 << 10;

thread_local! {
    /// How many more large requests this thread is granted.
    static GRANTS: Cell<usize> = const { Cell::new(usize::MAX) };
}

fn is_refused(size: usize) -> bool {
    size >= LARGE && GRANTS.replace(GRANTS.get().saturating_sub(1)) == 0
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

// SAFETY: it is the system's allocator, but for returning null, which any allocator may.
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_refused(layout.size()) {
            return std::ptr::null_mut();
        }
        // SAFETY: our caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    /// As with the system's, giving room back never fails.
    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if size > layout.size() && is_refused(size) {
            return std::ptr::null_mut();
        }
        // SAFETY: our caller vouches for the memory, its layout and the size.
        unsafe { System.realloc(memory, layout, size) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: `alloc` took it from the system, with this layout.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// How many large allocations `plan` makes, having checked that it reports the failure of each.
fn refuse_each<R>(plan: impl Fn(&Cpu) -> Result<R, CpuError>) -> usize {
    let cpu = Cpu::new().with_threads(1).unwrap();
    let succeeds = |&grants: &usize| {
        GRANTS.set(grants);
        let error = plan(&cpu).err();
        GRANTS.set(usize::MAX);
        assert!(matches!(error, None | Some(CpuError::OutOfMemory { bytes: 1.. })), "{error:?}");
        error.is_none()
    };
    (0..1000).find(succeeds).expect("planning ends")
}

#[test]
fn planning_reports_running_out_of_memory() {
    let values: Vec<_> = (1..=128 * 512).map(|value| value as f32).collect();
    let full = DenseRef::new(&values, DenseLayout::row_major(128, 512)).unwrap();
    let pruned = TwoFour::prune(&full).unwrap();
    let half_full = pruned.to_csr().unwrap();
    let scattered = Matrix::from(uneven(34_000, 100_000, 19).cast::<f32>().unwrap());
    for kernel in crate::kernels() {
        let a = match kernel.format() {
            Format::TwoFour => pruned.clone().into(),
            Format::Bsr(size @ 8..) => Bsr::from_csr(&half_full, size).unwrap().into(),
            Format::Bsr(_) => continue,
            Format::Dense | Format::Bitmap => half_full.clone().into(),
            _ => scattered.clone(),
        };
        if kernel.supports(kernel.format(), sparse_format::Dtype::F32) {
            let large = refuse_each(|cpu| CpuMatrix::new(cpu, &a, &[kernel]));
            assert_eq!(large == 0, ["csr-simd", "csr-wide"].contains(&kernel.name()), "{kernel:?}");
        }
    }
    for a in [Bsr::from_csr(&half_full, 2).unwrap().into(), scattered] {
        assert!(refuse_each(|cpu| CpuSampler::new(cpu, &a)) > 0);
    }
}

#[test]
fn the_reference_reports_running_out_of_memory() {
    const WIDTH: usize = 4096;
    let a = sparse_format::Csr::new((1, 1), vec![0, 1], vec![0], vec![1.0_f32]).unwrap();
    let layout = DenseLayout::row_major(1, WIDTH);
    let x = DenseRef::new(&[1.0_f32; WIDTH], layout).unwrap();
    let mut y = [0.0_f32; WIDTH];
    let mut y = tile_layout::DenseMut::new(&mut y, layout).unwrap();
    let product = Product::new(&x, &mut y);
    assert_eq!(refuse_each(|_| Expected::new(&a, &product)), 4);
}

#[test]
fn collecting_and_casting_report_running_out_of_memory() {
    let cast = |_: &Cpu| {
        let entries = (0..10_000).map(|col| (0, col, 1.0_f32));
        Ok(sparse_format::Coo::from_triplets((1, 10_000), entries)?.to_csr()?.cast::<f64>()?)
    };
    assert!(refuse_each(cast) >= 4);
}
