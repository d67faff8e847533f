//! A plan's promises beyond its arithmetic, which the conformance suite checks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use insta::assert_snapshot;
use rayon::prelude::*;
use sparse_dispatch::{
    Coo, Cpu, Csr, DenseLayout, DenseMut, DenseRef, Format, Plan, PlanOptions, Product, Target,
};

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes straight to the system allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// Large enough for threads, with a first row long enough to be split among them.
fn arrowhead(size: usize) -> Csr<f32> {
    let value = |index: usize| (index as f32).sin();
    let triplets = (0..size).flat_map(|i| [(0, i, value(i)), (i, i, value(i + 1))]);
    Coo::from_triplets((size, size), triplets).unwrap().to_csr().unwrap()
}

fn two_threads() -> Cpu {
    Cpu::new().with_threads(2).unwrap()
}

#[test]
fn calls_from_many_threads_and_from_rayon_give_the_same_bits() {
    fn shareable<T: Send + Sync + 'static>(plan: T) -> T {
        plan
    }
    let size = 30_000;
    let plan = shareable(Plan::new(&two_threads(), arrowhead(size), PlanOptions::new()).unwrap());
    let product = |scale: usize| {
        let mut y = vec![0.0; size];
        plan.spmv(&vec![scale as f32; size], &mut y).unwrap();
        y
    };
    let expected: Vec<_> = (0..8).map(product).collect();
    let check = |call: usize| assert!(product(call % 8) == expected[call % 8]);
    std::thread::scope(|scope| {
        (0..4).for_each(|_| _ = scope.spawn(|| (0..50).for_each(check)));
        (0..200).into_par_iter().for_each(check);
    });
}

#[test]
fn running_allocates_nothing() {
    let (size, width) = (2000, 21);
    let (x, mut y) = (vec![1.0; size * width], vec![0.0; size * width]);
    let x = DenseRef::new(&x, DenseLayout::row_major(size, width)).unwrap();
    let mut y = DenseMut::new(&mut y, DenseLayout::row_major(size, width)).unwrap();
    for kernel in Target::Cpu.kernels().into_iter().map(|kernel| kernel.name()) {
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
fn the_operand_picks_the_kernel_unless_a_format_was_asked_for() {
    let kernels = |options| {
        let plan = Plan::new(&Cpu::new(), arrowhead(8), options).unwrap();
        [DenseLayout::vector(8), DenseLayout::row_major(8, 8), DenseLayout::col_major(8, 8)].map(
            |layout| {
                let (x, mut y) = ([0.0; 64], [0.0; 64]);
                let (x, y) = (DenseRef::new(&x, layout), DenseMut::new(&mut y, layout));
                plan.decision_for(&Product::new(&x.unwrap(), &mut y.unwrap())).kernel().to_owned()
            },
        )
    };
    assert_eq!(kernels(PlanOptions::new()), ["sell-8", "csr-wide", "sell-8"]);
    assert_eq!(kernels(PlanOptions::new().format(Format::Sell)), ["sell-8"; 3]);
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    let mut plan = Plan::new(&Cpu::new(), arrowhead(100), PlanOptions::new()).unwrap();
    let (x, mut y) = ([1.0; 100], [7.0; 100]);
    assert_snapshot!(plan.spmv(&x[..3], &mut y).unwrap_err(), @"A is 100 x 100 and X is 3 x 1, but X must have 100 rows");
    assert_snapshot!(plan.spmv(&x, &mut y[..3]).unwrap_err(), @"A is 100 x 100 and X is 100 x 1, so Y must be 100 x 1, but it is 3 x 1");
    assert_snapshot!(plan.set_values(&[1.0]).unwrap_err(), @"the values must be a contiguous vector of 199 elements, not a 1 x 1 view with strides (1, 1)");
    let small = Plan::new(&Cpu::new(), arrowhead(2), PlanOptions::new()).unwrap();
    let result = plan.multiply_with(Product::new(&x, &mut y), &mut small.workspace(1).unwrap());
    assert_snapshot!(result.unwrap_err(), @"this workspace is too small for a product of width 1; get one from the same plan");
    assert_snapshot!(Cpu::new().with_threads(0).unwrap_err(), @"the number of threads must be from 1 to 1024, not 0");
    assert_eq!(y, [7.0; 100]);
}

/// X's pages are never touched but for its last row, so its 4 GiB are only address space.
#[test]
fn offsets_into_x_may_pass_two_to_the_31() {
    use sparse_dispatch::{Backend, f16};
    let (rows, width) = (65_537, 32_768);
    let a = Coo::from_triplets((1, rows), [(0, rows - 1, f16::ONE)]).unwrap();
    let plan = Plan::new(&Cpu::new(), a, PlanOptions::new()).unwrap();
    let last_row: Vec<_> = (0..width).map(|col| f16::from_f32((col % 1000) as f32)).collect();
    let mut x = Cpu::new().zeros(rows * width).unwrap();
    x[(rows - 1) * width..].copy_from_slice(&last_row);
    let x = DenseRef::new(&x, DenseLayout::row_major(rows, width)).unwrap();
    let mut y = vec![f16::NAN; width];
    plan.spmm(&x, &mut DenseMut::new(&mut y, DenseLayout::row_major(1, width)).unwrap()).unwrap();
    assert!(y == last_row);
}
