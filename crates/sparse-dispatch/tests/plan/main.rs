//! A plan's promises beyond its arithmetic, which the conformance suite checks.

mod memory;
mod saved;
mod solve;
mod spgemm;
mod workloads;

use std::panic::{RefUnwindSafe, UnwindSafe};

use insta::assert_snapshot;
use rayon::prelude::*;
use sparse_cpu::CpuMatrix;
use sparse_dispatch::{
    Activation, Backend, Coo, Cpu, Csr, DenseLayout, DenseMut, DenseRef, Error, Format,
    OperandError, Plan, PlanOptions, Product, Sampler, Stats, select,
};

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
    assert_snapshot!(forced.decision(), @"hyb (hyb-8): tuning timed nothing, because no rival that is allowed is predicted to come close; it was asked for; rows hold 3 entries, and those past the median overflow into a list; the planner would have chosen sell (sell-8)");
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
    assert_snapshot!(plan.spmv(&x[..3], &mut y).unwrap_err(), @"A is 100 x 100 and X is 3 x 1, but A X needs an X with 100 rows");
    assert_snapshot!(plan.spmv(&x, &mut y[..3]).unwrap_err(), @"A is 100 x 100 and X is 100 x 1, so Y = A X must be 100 x 1, but it is 3 x 1");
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
