//! Pruning's peak heap, in a binary of its own because it replaces the allocator.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use safetensors::tensor::TensorView;
use sparse_format::bf16;
use sparse_io::{Checkpoint, Pattern, Pruning};

static LIVE: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

// SAFETY: every call goes to the system's allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(LIVE.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: our caller vouches for the layout.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE.fetch_sub(layout.size(), Relaxed);
        // SAFETY: our caller vouches that `alloc` above gave this pointer for this layout.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn the_heap_stays_under_three_times_the_largest_tensor() {
    let mut random = fastrand::Rng::with_seed(3);
    let weight: Vec<_> = (0..512 * 1024).map(|_| bf16::from_f32(random.f32() - 0.5)).collect();
    let bytes: &[u8] = bytemuck::cast_slice(&weight);
    let view = TensorView::new(safetensors::Dtype::BF16, vec![512, 1024], bytes).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.safetensors");
    safetensors::serialize_to_file(["a", "b", "c", "d"].map(|name| (name, &view)), None, &path)
        .unwrap();

    let blocks = [(1, 0.9), (2, 0.9), (16, 1.0)]
        .map(|(block_size, density)| Pattern::Blocks { block_size, density });
    let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
    for pattern in [Pattern::TwoFour, Pattern::TwoFourBitmask].into_iter().chain(blocks) {
        let before = LIVE.load(Relaxed);
        PEAK.store(before, Relaxed);
        let job = Pruning::new(
            Checkpoint::open(&path).unwrap(),
            folder.path().join("out"),
            pattern,
            |_| true,
        )
        .unwrap();
        pool.install(|| job.write(|_, _| {})).unwrap();
        let ratio = (PEAK.load(Relaxed) - before) as f64 / bytes.len() as f64;
        assert!(ratio < 3.0, "{pattern:?} took {ratio:.2} times the tensor");
    }
}
