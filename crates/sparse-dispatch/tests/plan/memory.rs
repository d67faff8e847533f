//! What a plan allocates, and what it says that it holds.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use sparse_dispatch::{
    AsDense, Backend, Bsr, Coo, Cpu, Csc, Csr, CsrRef, DenseLayout, DenseMut, DenseRef, Dtype,
    Error, Format, Plan, PlanOptions, Product, SparsePlan, TwoFour, bf16, multiply,
    multiply_sparse,
};

use crate::{arrowhead, two_threads};

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// The bytes that this thread has allocated, less those that it has freed.
    static HELD: Cell<usize> = const { Cell::new(0) };
    /// The next request of this thread for at least so many bytes fails.
    static REFUSED_SIZE: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Counts a request, and says whether it is to fail.
fn refuses(layout: Layout) -> bool {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    HELD.set(HELD.get().wrapping_add(layout.size()));
    layout.size() >= REFUSED_SIZE.get() && REFUSED_SIZE.replace(usize::MAX) > 0
}

struct Counting;

// SAFETY: it is the system's allocator, but for returning null, which any allocator may.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        if refuses(layout) { null_mut() } else { unsafe { System.alloc(layout) } }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        if refuses(layout) { null_mut() } else { unsafe { System.alloc_zeroed(layout) } }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HELD.set(HELD.get().wrapping_sub(layout.size()));
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[test]
fn running_allocates_nothing() {
    for width in [21, 37] {
        check_allocates_nothing(400, width);
    }
}

fn check_allocates_nothing(size: usize, width: usize) {
    let (x, mut y) = (vec![1.0; size * width], vec![0.0; size * width]);
    let x = DenseRef::new(&x, DenseLayout::row_major(size, width)).unwrap();
    let mut y = DenseMut::new(&mut y, DenseLayout::row_major(size, width)).unwrap();
    for kernel in Cpu::new()
        .target()
        .kernels()
        .into_iter()
        .filter(|kernel| kernel.supports(kernel.format(), Dtype::F32))
        .map(|kernel| kernel.name())
    {
        let diagonal =
            Coo::from_triplets((size, size), (0..size).map(|i| (i, i, 1.0_f32))).unwrap();
        let plan = Plan::new(
            &Cpu::new().with_threads(1).unwrap(),
            diagonal,
            PlanOptions::new().kernel(kernel).expected_width(width),
        );
        let plan = plan.unwrap();
        let mut workspace = plan.workspace(width).unwrap();
        let before = ALLOCATIONS.get();
        plan.multiply_with(Product::new(&x, &mut y), &mut workspace).unwrap();
        plan.spmm(&x, &mut y).unwrap();
        assert_eq!(ALLOCATIONS.get(), before, "{kernel}");
    }
}

#[test]
fn a_format_that_finds_no_memory_is_named_and_passed_over_unless_it_was_asked_for() {
    let plan = |options| {
        let (cpu, a) = (Cpu::new().with_threads(1).unwrap(), arrowhead(30_000));
        REFUSED_SIZE.set(64 << 10);
        Plan::new(&cpu, a, options)
    };
    let reason = plan(PlanOptions::new()).unwrap().decision().reason().to_owned();
    assert!(reason.contains(" was tried first (could not allocate "), "{reason}");
    let asked = plan(PlanOptions::new().format(Format::Sell));
    assert!(matches!(asked, Err(Error::OutOfMemory { ordinal: None, .. })), "{asked:?}");
}

/// X's pages are never touched but for its last row, so its 4 GiB are only address space.
#[test]
fn a_pruned_layer_is_held_once() {
    const SIDE: usize = 1024;
    let mut random = fastrand::Rng::with_seed(1);
    let mut weights = |zeros: f32| -> Vec<_> {
        let weight =
            |_| bf16::from_f32(if random.f32() < zeros { 0.0 } else { 1.0 + random.f32() });
        (0..SIDE * SIDE).map(weight).collect()
    };
    let (full, half) = (weights(0.0), weights(0.5));
    let [full, half] =
        [&full, &half].map(|all| DenseRef::new(all, DenseLayout::row_major(SIDE, SIDE)).unwrap());
    let two_four = || TwoFour::prune(&full).unwrap();
    let blocks = |size| Bsr::prune(&full, size, 0.5).unwrap().into();
    let any = PlanOptions::new;
    let cases: [(&dyn Fn() -> sparse_dispatch::Matrix<bf16>, _); 6] = [
        (&|| two_four().into(), any()),
        (&|| two_four().to_csr().unwrap().into(), any().format(Format::TwoFour)),
        (&|| blocks(16), any()),
        (&|| blocks(16), any().transpose(true)),
        (&|| blocks(6), any()),
        (&|| Csr::from_dense(&half).unwrap().into(), any().format(Format::Bitmap)),
    ];
    for cpu in Cpu::new().with_threads(1).unwrap().each_instruction_set() {
        for (matrix, options) in &cases {
            let before = HELD.get();
            let plan = Plan::new(&cpu, matrix(), options.clone()).unwrap();
            // The weights take `SIDE * SIDE` bytes, and the positions and the workspace some more.
            let copies = HELD.get().wrapping_sub(before) as f64 / (SIDE * SIDE) as f64;
            assert!((1.0..1.4).contains(&copies), "{copies} copies in {plan:?} on {cpu:?}");
        }
    }
}

/// Uneven rows near the diagonal, with values that do not repeat.
fn banded(size: usize) -> Csr<f32> {
    let mut random = fastrand::Rng::with_seed(1);
    let entry = |_| {
        let row = random.usize(..size);
        (row, (row + random.usize(..200)) % size, random.f32())
    };
    Coo::from_triplets((size, size), (0..12 * size).map(entry)).unwrap().to_csr().unwrap()
}

/// All that it allocates, the calling thread does.
fn one_thread() -> Cpu {
    Cpu::new().with_threads(1).unwrap()
}

/// Each kernel for `f32`, and a matrix that it takes.
fn every_kernel() -> impl Iterator<Item = (PlanOptions, Csr<f32>)> {
    let kernels = Cpu::new().target().kernels().into_iter();
    kernels.filter(|kernel| kernel.supports(kernel.format(), Dtype::F32)).map(|kernel| {
        let mut a = banded(1000);
        if kernel.format() == Format::TwoFour {
            let dense = a.to_dense().unwrap();
            let dense = DenseRef::new(&dense, DenseLayout::row_major(1000, 1000)).unwrap();
            a = TwoFour::prune(&dense).unwrap().to_csr().unwrap();
        }
        (PlanOptions::new().kernel(kernel.name()), a)
    })
}

#[test]
fn a_plan_reports_what_the_allocator_sees() {
    let variants: [fn(PlanOptions) -> PlanOptions; 2] =
        [|plain| plain, |plain| plain.changing_values(true).expected_width(5)];
    let free = [
        (PlanOptions::new(), banded(3000)),
        (PlanOptions::new().expected_transposed_runs(1 << 30), banded(3000)),
    ];
    for (options, a) in every_kernel().chain(free) {
        let (a, size) = (Csc::from_csr(&a).unwrap(), a.shape().rows());
        let (x, mut y) = (vec![1.0_f32; size * 40], vec![0.0_f32; size * 40]);
        let x = DenseRef::new(&x, DenseLayout::row_major(size, 40)).unwrap();
        let mut y = DenseMut::new(&mut y, DenseLayout::row_major(size, 40)).unwrap();
        for variant in variants {
            let before = HELD.get();
            let plan = Plan::new(&one_thread(), &a, variant(options.clone())).unwrap();
            for _ in ["as planned", "after use"] {
                let (seen, reported) = (HELD.get().wrapping_sub(before), plan.bytes());
                assert!(
                    seen.abs_diff(reported) < 1500,
                    "{reported} bytes, not {seen}, in {plan:?}"
                );
                plan.spmm(&x, &mut y).unwrap();
                plan.multiply_transposed(&x, &mut y).unwrap();
            }
        }
    }
}

#[test]
fn a_plan_for_vectors_holds_no_csr_until_a_wide_x_comes() {
    let (a, size) = (banded(20_000), 20_000);
    let csr = (4 * size + 8 * a.nnz()) as f64;
    let mut plan = Plan::new(&two_threads(), &a, PlanOptions::new()).unwrap();
    assert!((plan.bytes() as f64) < 1.2 * csr, "{} bytes in {plan:?}", plan.bytes());
    assert_eq!(plan.to_csr().unwrap(), a);

    let (x, mut y) = (vec![1.0_f32; size * 32], vec![0.0_f32; size * 32]);
    let x = DenseRef::new(&x, DenseLayout::row_major(size, 32)).unwrap();
    let mut y = DenseMut::new(&mut y, DenseLayout::row_major(size, 32)).unwrap();
    assert_eq!(plan.decision_for(&Product::new(&x, &mut y)).kernel(), "csr-wide");
    let mut workspace = plan.workspace(32).unwrap();
    assert!(plan.bytes() as f64 > 1.5 * csr);
    plan.set_values(&vec![2.0; a.nnz()]).unwrap();
    let before = ALLOCATIONS.get();
    plan.multiply_with(Product::new(&x, &mut y), &mut workspace).unwrap();
    assert_eq!(ALLOCATIONS.get(), before);
    assert_eq!(y.as_dense().get(7, 31), Some(&(2.0 * a.row(7).0.len() as f32)));
}

#[test]
fn changing_values_allocate_nothing() {
    for (options, a) in every_kernel() {
        let twice = Coo::from_triplets(a.shape(), a.triplets().chain(a.triplets())).unwrap();
        let options = options.changing_values(true);
        let mut plans = [
            Plan::new(&one_thread(), &a, options.clone()),
            Plan::new(&one_thread(), &twice, options),
        ];
        for (plan, values) in plans.iter_mut().zip([a.values(), twice.values()]) {
            let (plan, before) = (plan.as_mut().unwrap(), ALLOCATIONS.get());
            plan.set_values(values).unwrap();
            assert_eq!(ALLOCATIONS.get(), before, "{plan:?}");
        }
    }
}

#[test]
fn a_single_product_copies_nothing() {
    let a = banded(20_000);
    let [offsets, columns] = [a.pattern().offsets(), a.pattern().columns()]
        .map(|all| Vec::from_iter(all.iter().map(|&word| i64::from(word))));
    let view = CsrRef::new(a.shape(), &offsets, &columns, a.values()).unwrap();
    let (x, mut y) = (vec![1.0_f32; 20_000], vec![0.0_f32; 20_000]);
    REFUSED_SIZE.set(4096);
    multiply(&one_thread(), &view, Product::new(&x, &mut y)).unwrap();
    multiply(&one_thread(), &view.transposed(), Product::new(&x, &mut y)).unwrap();
    assert_eq!(REFUSED_SIZE.replace(usize::MAX), 4096);
    assert_eq!(y, a.column_sums().unwrap());
}

#[test]
fn a_sparse_product_holds_only_its_result_and_new_values_allocate_nothing() {
    let (a, cpu) = (banded(2000), one_thread());
    let before = HELD.get();
    let product = multiply_sparse(&cpu, &a, &a).unwrap();
    assert_eq!(HELD.get().wrapping_sub(before), 8 * product.nnz() + 4 * 2001);

    let plan = SparsePlan::new(&cpu, &a, a.view().transposed()).unwrap();
    let mut values = vec![0.0; plan.pattern().nnz()];
    plan.multiply(a.values(), a.values(), &mut values).unwrap();
    let allocations = ALLOCATIONS.get();
    plan.multiply(a.values(), a.values(), &mut values).unwrap();
    assert_eq!(ALLOCATIONS.get(), allocations);
}

#[test]
fn summing_duplicates_leaves_no_spare_room() {
    let list = Coo::from_triplets((2, 2), (0..1000).map(|_| (1, 1, 1.0))).unwrap();
    let (_, columns, values) = list.to_csr().unwrap().into_parts();
    assert_eq!((columns.capacity(), values.capacity()), (1, 1));
}
