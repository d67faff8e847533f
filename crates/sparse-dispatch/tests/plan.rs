//! A plan's promises beyond its arithmetic, which the conformance suite checks.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::null_mut;

use insta::assert_snapshot;
use rayon::prelude::*;
use sparse_cpu::CpuMatrix;
use sparse_dispatch::{
    Activation, Backend, Bsr, Coo, Cpu, Csr, Decision, DenseLayout, DenseMut, DenseRef, Error,
    Format, OperandError, Plan, PlanOptions, Product, Sampler, Stats, TwoFour, bf16, select,
};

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

/// Large enough for threads, with a first row long enough to be split among them.
fn arrowhead(size: usize) -> Csr<f32> {
    let value = |index: usize| (index as f32).sin();
    let triplets = (0..size).flat_map(|i| [(0, i, value(i)), (i, i, value(i + 1))]);
    Coo::from_triplets((size, size), triplets).unwrap().to_csr().unwrap()
}

/// Small whole numbers, whose sums are exact in any order.
fn stencil(size: usize) -> Csr<f32> {
    let row = |row| (0..3).map(move |arm| (row, (row + arm) % size, (1 + (row + arm) % 5) as f32));
    Coo::from_triplets((size, size), (0..size).flat_map(row)).unwrap().to_csr().unwrap()
}

fn two_threads() -> Cpu {
    Cpu::new().with_threads(2).unwrap()
}

#[test]
fn calls_from_many_threads_and_from_rayon_give_the_same_bits() {
    fn shareable<T: Send + Sync + RefUnwindSafe + UnwindSafe + 'static>(plan: T) -> T {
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
        .filter(|kernel| kernel.supports(kernel.format(), sparse_dispatch::Dtype::F32))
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
fn the_operand_picks_the_kernel_unless_a_format_was_asked_for() {
    let kernels = |options| {
        let size = 4000;
        let plan = Plan::new(&two_threads(), stencil(size), options).unwrap();
        [DenseLayout::vector(size), DenseLayout::row_major(size, 32)].map(|layout| {
            let (x, mut y) = (vec![0.0; 32 * size], vec![0.0; 32 * size]);
            let (x, y) = (DenseRef::new(&x, layout), DenseMut::new(&mut y, layout));
            plan.decision_for(&Product::new(&x.unwrap(), &mut y.unwrap())).kernel().to_owned()
        })
    };
    assert_eq!(kernels(PlanOptions::new()), ["sell-8", "csr-wide"]);
    assert_eq!(kernels(PlanOptions::new().format(Format::Sell)), ["sell-8"; 2]);
}

fn product(plan: &Plan<f32>) -> Vec<f32> {
    let x: Vec<_> = (0..plan.shape().cols()).map(|col| (col % 7) as f32).collect();
    let mut y = vec![f32::NAN; plan.shape().rows()];
    plan.spmv(&x, &mut y).unwrap();
    y
}

#[test]
fn a_plan_decides_as_select_does() {
    for runs in [1, 2, 1000] {
        for a in [stencil(4000), arrowhead(3000)] {
            let options = PlanOptions::new().expected_runs(runs);
            let selected = select(&Stats::of(&a.clone().into()), &two_threads().target(), &options);
            assert_eq!(
                Plan::new(&two_threads(), a, options).unwrap().decision(),
                &selected.unwrap()
            );
        }
    }
}

#[test]
fn tuning_times_rivals_within_what_was_asked_for() {
    let plan = |options: PlanOptions| Plan::new(&two_threads(), stencil(4000), options).unwrap();
    let tuned = plan(PlanOptions::new().expected_runs(1).tune(true));
    let reason = tuned.decision().reason();
    let (timed, _) = reason
        .strip_prefix("tuning timed ")
        .and_then(|rest| rest.split_once(", and it was the fastest"))
        .unwrap();
    assert!(timed.contains(", ") && timed.contains(tuned.decision().kernel()), "{reason}");
    assert_eq!(product(&tuned), product(&plan(PlanOptions::new())));
    let forced = plan(PlanOptions::new().format(Format::Hyb).tune(true));
    assert_snapshot!(forced.decision(), @"hyb (hyb-8): tuning timed nothing, because the options allow no close rival; it was asked for; rows hold 3 entries, and those past the median overflow into a list; the planner would have chosen sell (sell-8)");
}

#[test]
fn a_saved_decision_is_repeated_without_a_search() {
    let plan = |options| Plan::new(&two_threads(), stencil(4000), options).unwrap();
    let unlikely = plan(PlanOptions::new().format(Format::Csr5));
    let saved: Decision =
        serde_json::from_str(&serde_json::to_string(unlikely.decision()).unwrap()).unwrap();
    let repeated = plan(PlanOptions::new().tune(true).decision(saved));
    assert_eq!(
        (repeated.decision(), product(&repeated)),
        (unlikely.decision(), product(&unlikely))
    );
}

/// What the first release wrote. Every later one must read it.
const VERSION_1: &str = r#"{"version":1,"format":"csr5","kernel":"csr5-8x16","reason":"it was asked for; rows hold 3 entries, and work is shared out by entries; the planner would have chosen sell (sell-8)","made_for":"4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on cpu"}"#;

#[test]
fn a_version_1_decision_is_repeated_and_says_what_it_lacks() {
    let plan = |options| Plan::new(&two_threads(), stencil(4000), options).unwrap();
    let repeated = plan(PlanOptions::new().decision(serde_json::from_str(VERSION_1).unwrap()));
    assert_snapshot!(repeated.decision(), @"csr5 (csr5-8x16): the saved decision did not record its threads or hardware, so the bits may differ from its plan's; it was asked for; rows hold 3 entries, and work is shared out by entries; the planner would have chosen sell (sell-8)");
    let again = plan(PlanOptions::new().decision(repeated.decision().clone()));
    assert_snapshot!(again.decision(), @"csr5 (csr5-8x16): it was asked for; rows hold 3 entries, and work is shared out by entries; the planner would have chosen sell (sell-8)");
}

#[test]
fn a_version_1_decision_for_e4m3_is_repeated_on_the_kernel_that_has_that_type_now() {
    let text = r#"{"version":1,"format":"2:4","kernel":"2:4-8bit","reason":"saved","made_for":"1 x 4 2:4 with 2 entries of e4m3 and up to 2 a row, a vector, on cpu"}"#;
    let a = TwoFour::new((1, 4), vec![0b0011], vec![sparse_dispatch::E4m3::default(); 2]).unwrap();
    let options = PlanOptions::new().decision(serde_json::from_str(text).unwrap());
    assert_snapshot!(Plan::new(&two_threads(), a, options).unwrap().decision(), @"2:4 (2:4-narrow): the saved decision did not record its threads or hardware, so the bits may differ from its plan's; saved");
}

#[test]
fn a_decision_for_other_threads_or_instructions_is_stale() {
    let plan = |cpu: &Cpu, options| Plan::new(cpu, stencil(400), options).unwrap();
    let saved = plan(&two_threads(), PlanOptions::new()).decision().clone();
    let mut others = two_threads().each_instruction_set().split_off(1);
    others.extend([1, 3].map(|threads| Cpu::new().with_threads(threads).unwrap()));
    for cpu in others {
        let plan = plan(&cpu, PlanOptions::new().decision(saved.clone()));
        let note = "the saved decision is stale (it was made for 2 threads with ";
        assert!(plan.decision().reason().starts_with(note), "{}", plan.decision());
    }
}

#[test]
fn a_saved_decision_repeats_the_kernel_and_the_bits_for_every_x() {
    let size = 600;
    let results = |plan: &Plan<f32>| {
        let layouts = [1, 2, 4, 8, 32].into_iter().flat_map(|width| {
            [DenseLayout::row_major(size, width), DenseLayout::col_major(size, width)]
        });
        let result = |layout: DenseLayout| {
            let x: Vec<_> = (0..size * layout.cols()).map(|index| (index as f32).sin()).collect();
            let mut y = vec![0.0; x.len()];
            let (x, mut view) =
                (DenseRef::new(&x, layout).unwrap(), DenseMut::new(&mut y, layout).unwrap());
            let product = Product::new(&x, &mut view);
            let kernel = plan.decision_for(&product).kernel().to_owned();
            plan.multiply(product).unwrap();
            (kernel, y)
        };
        layouts.map(result).collect::<Vec<_>>()
    };
    let (new, wide) = (PlanOptions::new, PlanOptions::new().expected_width(32));
    for a in [stencil(size), arrowhead(size)] {
        let plan = |options| Plan::new(&two_threads(), a.clone(), options).unwrap();
        for (first, later) in [
            (new(), new()),
            (new(), new().expected_runs(1)),
            (new().expected_runs(1), new()),
            (new().tune(true), new()),
            (new().format(Format::Sell), new()),
            (new().kernel("csr-simd"), new()),
            (wide.clone().format(Format::Bsr(4)), wide.clone()),
        ] {
            let original = plan(first);
            let text = serde_json::to_string(original.decision()).unwrap();
            let repeated = plan(later.decision(serde_json::from_str(&text).unwrap()));
            assert_eq!(repeated.decision(), original.decision());
            assert!(results(&repeated) == results(&original), "{text}");
        }
    }
}

/// The text is what version 2 writes. Every later version must read it.
#[test]
fn a_stale_decision_is_planned_afresh_and_says_so() {
    let text = r#"{"version":2,"format":"csr","kernel":"csr-simd","reason":"saved",
"made_for":"4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on cpu",
"hardware":"2 threads with SIMD","release":"RELEASE",
"routes":{"kernels":[["csr","csr-simd"]],"by_kind":[TURNS]}}"#;
    let text = &(text.replace("SIMD", two_threads().instruction_set()))
        .replace("RELEASE", env!("CARGO_PKG_VERSION"))
        .replace("TURNS", &["[0,0]"; 23].join(","));
    let says = |text: &str, options: PlanOptions| {
        let options = options.decision(serde_json::from_str(text).unwrap());
        let plan = Plan::new(&two_threads(), stencil(4000), options).unwrap();
        format!(
            "{}: {}",
            plan.decision().format(),
            plan.decision().reason().split(';').next().unwrap()
        )
    };
    let forced = Plan::new(&two_threads(), stencil(4000), PlanOptions::new().kernel("csr-simd"));
    let mut written = serde_json::to_value(forced.unwrap().decision()).unwrap();
    written["reason"] = "saved".into();
    assert_eq!(written, serde_json::from_str::<serde_json::Value>(text).unwrap());
    let edited = |from, to| says(&text.replace(from, to), PlanOptions::new());
    assert_snapshot!(says(text, PlanOptions::new()), @"csr: saved");
    assert_snapshot!(edited(":2,", ":9,\"later\":[],"), @"sell: the saved decision is stale (it has version 9, not 2), so this was planned afresh");
    assert_snapshot!(edited("\"version\":2,", ""), @"sell: the saved decision is stale (it has version 0, not 2), so this was planned afresh");
    assert_snapshot!(edited(env!("CARGO_PKG_VERSION"), "0.0.1"), @"csr: the saved decision was made by release 0.0.1, so the bits may differ from its plan's");
    for damage in ["[[0,7],", "["] {
        assert_eq!(
            edited("[[0,0],", damage),
            "sell: the saved decision is stale (its routes are damaged), so this was planned afresh"
        );
    }
    assert_snapshot!(edited("cpu", "NVIDIA H100"), @"sell: the saved decision is stale (it was made for 4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on NVIDIA H100), so this was planned afresh");
    assert_snapshot!(edited("csr-simd", "csr-gone"), @"sell: the saved decision is stale (csr-gone on csr is not on offer), so this was planned afresh");
    assert_snapshot!(says(&text.replace("\"csr\"", "\"2:4\"").replace("csr-simd", "2:4-wide"), PlanOptions::new()), @"sell: the saved decision is stale (the matrix is not 2:4: row 0 has 3 entries in group 0 (columns 0 to 3)), so this was planned afresh");
    assert_snapshot!(says(text, PlanOptions::new().format(Format::Ell)), @"ell: the saved decision is stale (csr-simd on csr is not on offer), so this was planned afresh");
    assert_snapshot!(says(text, PlanOptions::new().expected_width(32)), @"csr: the saved decision is stale (it was made for 4000 x 4000 csr with 12000 entries of f32 and up to 3 a row, a vector, on cpu), so this was planned afresh");
}

#[test]
fn a_fresh_decision_forgets_that_it_replaced_a_stale_one() {
    let plan = |size, options| Plan::new(&two_threads(), stencil(size), options).unwrap();
    let again = |size, earlier: Plan<f32>| {
        plan(size, PlanOptions::new().decision(earlier.decision().clone()))
    };
    let afresh = again(4000, plan(100, PlanOptions::new()));
    assert!(afresh.decision().reason().contains("stale"));
    assert_eq!(again(4000, afresh).decision(), plan(4000, PlanOptions::new()).decision());
}

#[test]
fn a_saved_format_that_is_refused_is_planned_afresh() {
    let size = 10_000;
    let plan = |options| Plan::new(&two_threads(), arrowhead(size), options).unwrap();
    let text =
        serde_json::to_string(plan(PlanOptions::new().kernel("csr-simd")).decision()).unwrap();
    let text = text.replace("\"csr\"", "\"ell\"").replace("csr-simd", "ell-8");
    let afresh = plan(PlanOptions::new().decision(serde_json::from_str(&text).unwrap()));
    assert!(afresh.decision().reason().contains("stale (ell would pad"), "{}", afresh.decision());
}

#[test]
fn a_full_column_is_not_padded_out_to_dense() {
    let a = Coo::from_triplets((50_000, 1), (0..50_000).map(|row| (row, 0, row as f64))).unwrap();
    assert_ne!(
        Plan::new(&two_threads(), a, PlanOptions::new()).unwrap().decision().format(),
        Format::Dense
    );
}

#[test]
fn blocks_of_no_size_or_of_a_huge_one_are_refused() {
    for size in [0, usize::MAX] {
        assert!(
            Plan::new(&two_threads(), stencil(9), PlanOptions::new().format(Format::Bsr(size)))
                .is_err()
        );
    }
}

#[test]
fn mistakes_are_named_and_change_nothing() {
    // Not every kernel needs scratch for one column.
    let options = PlanOptions::new().kernel("csr-simd");
    let mut plan = Plan::new(&Cpu::new(), arrowhead(100), options).unwrap();
    let (x, mut y) = ([1.0; 100], [7.0; 100]);
    assert_snapshot!(plan.spmv(&x[..3], &mut y).unwrap_err(), @"A is 100 x 100 and X is 3 x 1, but X must have 100 rows");
    assert_snapshot!(plan.spmv(&x, &mut y[..3]).unwrap_err(), @"A is 100 x 100 and X is 100 x 1, so Y must be 100 x 1, but it is 3 x 1");
    assert_snapshot!(plan.set_values(&[1.0]).unwrap_err(), @"the values must be a contiguous vector of 199 elements, not a 1 x 1 view with strides (1, 1)");
    let small = Plan::new(&Cpu::new(), arrowhead(2), PlanOptions::new()).unwrap();
    let result = plan.multiply_with(Product::new(&x, &mut y), &mut small.workspace(1).unwrap());
    assert!(matches!(result, Err(Error::Operand(OperandError::ScratchTooSmall { width: 1, .. }))));
    assert_snapshot!(Cpu::new().with_threads(0).unwrap_err(), @"the number of threads must be from 1 to 1024, not 0");
    let wide = DenseRef::new(&x, DenseLayout::strided(100, 2, 1, 0)).unwrap();
    assert_snapshot!(plan.spmv(&wide, &mut y).unwrap_err(), @"spmv takes one column, but X has 2; use spmm");
    let endless = DenseRef::new(&x, DenseLayout::strided(100, usize::MAX, 1, 0)).unwrap();
    assert!(matches!(plan.spmm(&endless, &mut y), Err(Error::Operand(_))));
    let bytes = Coo::from_triplets((1, 4), [(0, 0, 1_i8)]).unwrap();
    assert_snapshot!(Sampler::new(&Cpu::new(), bytes).unwrap_err(), @"no kernel samples a product in i8; use a float of 16 bits or more");
    assert_eq!(y, [7.0; 100]);
}

#[test]
fn a_back_end_takes_only_its_own_kernels_and_the_values_that_its_layouts_can() {
    let a = stencil(8).into();
    let blocks = sparse_dispatch::Matrix::convert(&a, Format::Bsr(4)).unwrap();
    let general =
        |all: Vec<_>| all.into_iter().find(|kernel| format!("{kernel:?}") == "bsr-general");
    let own = general(sparse_cpu::kernels().collect()).unwrap();
    let foreign = general(sparse_kernels::kernels().collect()).unwrap();
    assert!(own != foreign && !sparse_dispatch::DeviceInfo::h100().runs(own));

    let new = |a, kernel| CpuMatrix::<f32>::new(&Cpu::new(), a, &[kernel]);
    assert_snapshot!(new(&blocks, foreign).unwrap_err(), @"the kernel bsr-general belongs to another back end");
    assert_snapshot!(new(&a, own).unwrap_err(), @"the kernel bsr-general does not take a csr matrix of f32");
    let mut matrix = new(&blocks, own).unwrap();
    let mut scratch = matrix.scratch(1).unwrap();
    let refusal = matrix.multiply(foreign, Product::new(&[0.0; 8], &mut [0.0; 8]), &mut scratch);
    assert_snapshot!(refusal.unwrap_err(), @"the matrix was not laid out for the kernel bsr-general");
    matrix.set_values(blocks.values()).unwrap();
    let refusal = matrix.masked_by(&a).unwrap().set_values(blocks.values());
    assert_snapshot!(refusal.unwrap_err(), @"only a block, 2:4 or bitmap matrix without a mask takes new values; make this one anew");
}

#[test]
fn a_back_end_refuses_values_and_samples_whose_order_is_in_doubt() {
    let values = [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];
    let a = sparse_dispatch::Bsr::new((2, 4), 2, vec![0, 2], vec![1, 0], values.into()).unwrap();
    let general = sparse_cpu::kernels().find(|kernel| kernel.name() == "bsr-general").unwrap();
    let refusals = |a| {
        let mut matrix = CpuMatrix::new(&Cpu::new(), &a, &[general]).unwrap();
        [matrix.set_values(&values).err(), sparse_cpu::CpuSampler::new(&Cpu::new(), &a).err()]
    };
    let a = sparse_dispatch::Matrix::from(a);
    assert_eq!(refusals(a.with_values(a.values().to_vec()).unwrap()), [None, None]);
    let [of_values, of_sampler] = refusals(a).map(Option::unwrap);
    assert_eq!(of_values, of_sampler);
    assert_snapshot!(of_values, @"the matrix's 8 values were given in another order than the sorted one, so an array of them could be in either; use `matrix.with_values(matrix.values().to_vec())?` in its place, and keep to the order of `values()`");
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
fn offsets_into_x_may_pass_two_to_the_31() {
    use sparse_dispatch::f16;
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

#[test]
fn a_matrix_from_an_unsorted_file_takes_values_in_the_sorted_order() {
    let folder = std::path::Path::new(env!("CARGO_TARGET_TMPDIR"));
    let listed = "%%MatrixMarket matrix coordinate real general\n1 2 2\n1 2 5\n1 1 7\n";
    for (name, text) in [("unsorted.mtx", listed), ("unsorted.smtx", "1, 2, 2\n0 2\n1 0\n")] {
        std::fs::write(folder.join(name), text).unwrap();
        let source = sparse_io::Source::new(folder.join(name)).unwrap();
        let a = source.read_csr::<f32>().unwrap();
        let mut plan = Plan::new(&Cpu::new(), a, PlanOptions::new()).unwrap();
        plan.set_values(&[2.0, 3.0]).unwrap();
        assert_eq!(product(&plan), [3.0], "{name}");
    }
}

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

#[test]
fn a_gated_layer_takes_its_multiplier_as_the_caller_has_it() {
    let a = Coo::from_triplets((3, 1), [(0, 0, 1_i8), (1, 0, -2), (2, 0, 0)]).unwrap();
    let plan: Plan<i8, Cpu, f32> = Plan::mixed(&Cpu::new(), a, PlanOptions::new()).unwrap();
    let (ups, mut y) = ([1.0, 2.0, 3.0, 4.0, 5.0, 6.0_f32], [0.0_f32; 6]);
    let mut gated = |ups_layout| {
        let x = DenseRef::new(&[100.5, -100.25], DenseLayout::row_major(2, 1)).unwrap();
        let mut y = DenseMut::new(&mut y, DenseLayout::row_major(2, 3)).unwrap();
        let product = Product::linear(&x, &mut y).with_activation(Activation::Silu);
        plan.multiply(product.with_multiplier(&DenseRef::new(&ups, ups_layout).unwrap()))
    };
    gated(DenseLayout::row_major(2, 3)).unwrap();
    assert_snapshot!(gated(DenseLayout::row_major(3, 2)).unwrap_err(), @"Y is 2 x 3 of f32, so the multiplier must be too, but it is 3 x 2 of f32");
    assert_eq!(y, [100.5, 0.0, 0.0, 0.0, 1002.5, 0.0]);
}

#[test]
fn the_instruction_set_can_be_capped() {
    for own in two_threads().each_instruction_set() {
        let capped = two_threads().with_max_instruction_set(own.instruction_set()).unwrap();
        assert_eq!(capped.target(), own.target());
    }
    if cfg!(target_arch = "x86_64") {
        let uncapped = two_threads().with_max_instruction_set("AVX512BF16").unwrap();
        assert_eq!(uncapped.target(), two_threads().target());
        assert_snapshot!(Cpu::new().with_max_instruction_set("neon").unwrap_err(), @r#"unknown instruction set "neon"; the choices are avx512bf16, avx512, avx2, sse2"#);
    }
}
