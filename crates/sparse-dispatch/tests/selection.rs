//! What the planner chooses, and what it says.

use insta::assert_snapshot;
use sparse_dispatch::{
    Backend, Bsr, Coo, Cpu, Csr, DeviceInfo, Dtype, Element, Format, MatrixLayout, PlanOptions,
    Stats, Target, TwoFour, bf16, candidates, f16, select,
};
use sparse_io::Generator;

fn stats(rows: usize, length: impl Fn(usize) -> u32) -> Stats {
    let (mut offsets, mut columns) = (vec![0], Vec::new());
    for row in 0..rows {
        columns.extend((0..length(row)).map(|slot| (row as u32 * 7919) % 50_000 + 9 * slot));
        offsets.push(columns.len() as u32);
    }
    let values = (0..columns.len()).map(|index| index as f32).collect();
    Stats::of(&Csr::new((rows, 100_000), offsets, columns, values).unwrap().into())
}

fn generated<T: Element>(spec: &str) -> Stats {
    Stats::of(&spec.parse::<Generator>().unwrap().generate::<T>().unwrap().into())
}

/// A square CSR matrix that holds the positions that `holds` picks.
fn picked<T: Element>(size: usize, holds: impl Fn(usize, usize) -> bool) -> Stats {
    let positions = (0..size * size).map(|index| (index / size, index % size));
    let held = positions.filter(|&(row, col)| holds(row, col));
    let triplets = held.map(|(row, col)| (row, col, T::from_f64((1 + row % 5 + col % 3) as f64)));
    Stats::of(&Coo::from_triplets((size, size), triplets).unwrap().to_csr().unwrap().into())
}

/// The statistics of a 2:4 matrix, whose values stay untouched pages.
fn two_four<T: Element>(rows: usize, cols: usize) -> Stats {
    let (values, masks) =
        (Cpu::new().zeros::<T>(rows * cols / 2).unwrap(), vec![0x3333_3333; rows * cols / 32]);
    Stats::of(&TwoFour::new((rows, cols), masks, values).unwrap().into())
}

fn blocks<T: Element>(size: usize) -> Stats {
    let side = 4096 / size;
    let columns: Vec<_> =
        (0..side).flat_map(|row| (0..side / 8).map(move |k| (8 * k + row % 8) as u32)).collect();
    let offsets = (0..=side).map(|row| (row * (side / 8)) as u32).collect();
    let values = Cpu::new().zeros::<T>(columns.len() * size * size).unwrap();
    Stats::of(&Bsr::new((side * size, side * size), size, offsets, columns, values).unwrap().into())
}

fn cpu() -> Target {
    cpu_with("avx2")
}

/// A processor that this one need not be.
fn cpu_with(name: &'static str) -> Target {
    let mut target = Cpu::new().with_threads(2).unwrap().target();
    if let Target::Cpu { instruction_set, .. } = &mut target {
        *instruction_set = name;
    }
    target
}

fn h100() -> Target {
    Target::Cuda(DeviceInfo::h100())
}

fn many() -> PlanOptions {
    PlanOptions::new()
}

fn wide(width: usize) -> PlanOptions {
    many().expected_width(width)
}

/// The decision or the refusal. A predicted gain follows the fitted rates, so it is shown as `Nx`.
fn says(stats: &Stats, target: &Target, options: PlanOptions) -> String {
    let text =
        select(stats, target, &options).map_or_else(|error| error.to_string(), |d| d.to_string());
    let is_gain = |word: &str| word.strip_suffix('x').is_some_and(|it| it.parse::<f64>().is_ok());
    text.split(' ')
        .map(|word| if is_gain(word) { "Nx" } else { word })
        .collect::<Vec<_>>()
        .join(" ")
}

/// The kernels that an H100 and an A100 get.
fn on_cards(stats: &Stats, options: PlanOptions) -> String {
    let kernel =
        |device| select(stats, &Target::Cuda(device), &options).unwrap().kernel().to_owned();
    [DeviceInfo::h100(), DeviceInfo::a100()].map(kernel).join(", ")
}

#[test]
fn statistics_describe_the_rows() {
    let uneven = stats(4, |row| [3, 2, 1, 2][row]);
    assert_eq!((uneven.shortest_row(), uneven.longest_row(), uneven.mean_row()), (1, 3, 2.0));
    assert_eq!((uneven.skew(), format!("{:.3}", uneven.variation())), (1.5, "0.354".into()));
    let long = stats(5000, |row| if row == 4999 { 9 } else { 2 + u32::from(row != 2048) });
    assert_eq!((long.shortest_row(), long.longest_row(), long.nnz()), (2, 9, 15_005));
    for empty in [stats(0, |_| 0), stats(3, |_| 0)] {
        assert_eq!((empty.shortest_row(), empty.longest_row()), (0, 0));
        assert_eq!(
            [empty.mean_row(), empty.row_deviation(), empty.variation(), empty.skew()],
            [0.0; 4]
        );
    }
}

#[test]
fn the_cpu_finds_each_kind_of_structure() {
    let says = |stats: Stats, options| says(&stats, &cpu(), options);
    assert_snapshot!(says(generated::<f64>("poisson2d:200"), many()), @"sell (sell-8): 92% of the entries lie on diagonals, which need no index each; it is predicted Nx as fast as csr-simd, and many runs will repay the conversion");
    assert_snapshot!(says(generated::<f64>("powerlaw:20000"), many()), @"sell (sell-8): rows hold 8 to 5871 entries (mean 16.2), and grouping like lengths fills the SIMD lanes; it is predicted Nx as fast as csr-simd, and many runs will repay the conversion");
    assert_snapshot!(says(generated::<f32>("powerlaw:20000"), wide(32)), @"csr (csr-pairs): rows go in pairs, which share their loads of X where their columns agree; it is predicted Nx as fast as csr-wide, and many runs will repay the conversion");
    assert!(says(generated::<f32>("powerlaw:20000"), wide(4)).contains("csr-quads"));
    assert_snapshot!(says(generated::<f64>("fem:8:6"), many()), @"bsr:6 (bsr-spmv-6): its 6 x 6 blocks are about 100% full, and one index serves a whole block; it is predicted Nx as fast as csr-simd, and many runs will repay the conversion");
    assert_snapshot!(says(picked::<f32>(1024, |row, col| (row + col) % 2 == 0), many()), @"2:4 (2:4-narrow): the matrix is 2:4, and its values stream past a few columns of X at a time; it is predicted Nx as fast as csr-simd, and many runs will repay the conversion");
    assert_snapshot!(says(picked::<f32>(1000, |row, col| (row * 7 + col) % 23 > 0), wide(256)), @"dense (dense-gemm): 96% of the positions hold an entry, and a dense product needs no indices (CSR takes over if X is not finite); it is predicted Nx as fast as csr-wide, and many runs will repay the conversion");
    assert_snapshot!(says(picked::<f64>(1000, |row, col| (row * 7 + col) % 23 > 0), many()), @"dense (dense-gemm): 96% of the positions hold an entry, and a dense product needs no indices (CSR takes over if X is not finite); it is predicted Nx as fast as csr-simd, and many runs will repay the conversion");
}

#[test]
fn full_blocks_given_as_csr_become_blocks_for_a_wide_x() {
    for size in [8, 16, 32] {
        let stats = picked::<f32>(4096, |row, col| (row / size * 3 + col / size) % 11 == 0);
        let decision = select(&stats, &cpu(), &wide(256)).unwrap();
        assert_eq!(decision.kernel(), format!("bsr-{size}"), "{decision}");
    }
}

#[test]
fn pruned_layers_get_the_kernels_of_their_types_and_instruction_set() {
    fn half_full<T: Element>() -> Stats {
        picked::<T>(4096, |row, col| fastrand::Rng::with_seed((row << 12 | col) as u64).bool())
    }
    let kernels = |stats: &Stats, name| {
        let options = |width| wide(width).expected_layout(MatrixLayout::ColMajor);
        [1, 256]
            .map(|width| {
                select(stats, &cpu_with(name), &options(width)).unwrap().kernel().to_owned()
            })
            .join(" ")
    };
    let says = |stats: Stats| ["avx2", "avx512bf16"].map(|name| kernels(&stats, name)).join(", ");
    assert_snapshot!(says(two_four::<bf16>(4096, 4096)), @"2:4-narrow 2:4-wide, 2:4-bf16 2:4-bf16");
    assert_snapshot!(says(two_four::<i8>(4096, 4096)), @"2:4-8bit 2:4-8bit, 2:4-8bit 2:4-8bit");
    assert_snapshot!(says(two_four::<i8>(4096, 4096).against(Dtype::Bf16)), @"2:4-narrow 2:4-wide, 2:4-narrow 2:4-wide");
    assert_snapshot!(says(blocks::<bf16>(16)), @"bsr-dot bsr-dot, bsr-dot bsr-dot");
    assert_snapshot!(says(half_full::<bf16>()), @"bitmap csr-pairs, bitmap bitmap");
}

#[test]
fn a_conversion_is_made_only_when_the_runs_repay_it() {
    let stencil = generated::<f64>("poisson2d:200");
    assert_snapshot!(says(&stencil, &cpu(), many().expected_runs(1)), @"csr (csr-simd): 1 run would not repay a conversion; the rows are read as they were given");
    assert_snapshot!(says(&stencil, &cpu(), many().expected_runs(2)), @"csr (csr-simd): 2 runs would not repay converting for sell-8, predicted Nx as fast; the rows are read as they were given");
    assert_snapshot!(says(&stencil, &cpu(), many().expected_runs(100)), @"sell (sell-8): 92% of the entries lie on diagonals, which need no index each; it is predicted Nx as fast as csr-simd, and 100 runs will repay the conversion");
    assert_snapshot!(says(&stencil, &h100(), many().expected_runs(100)), @"csr (csr-lanes-4): rows hold 3 to 5 entries (mean 5.0), and each gets 4 threads");
}

#[test]
fn one_run_never_pays_for_a_conversion() {
    let all = [
        picked::<f32>(256, |_, _| true),
        picked::<f32>(256, |_, col| col % 2 == 0),
        generated::<f32>("fem:6"),
    ];
    for (stats, target) in all.iter().flat_map(|stats| [(stats, cpu()), (stats, h100())]) {
        for width in [1, 4096] {
            let decision = select(stats, &target, &wide(width).expected_runs(1)).unwrap();
            assert_eq!(decision.format(), Format::Csr, "{decision}");
        }
    }
}

#[test]
fn unstructured_matrices_are_routed_on_an_h100_and_an_a100() {
    let once = || many().expected_runs(1);
    assert_snapshot!(on_cards(&generated::<f64>("poisson2d:700"), many()), @"sell-32, sell-32");
    assert_snapshot!(on_cards(&generated::<f64>("poisson2d:700"), once()), @"csr-lanes-4, csr-lanes-4");
    assert_snapshot!(on_cards(&generated::<f64>("fem:20"), many()), @"bsr-spmv-3, bsr-spmv-3");
    assert_snapshot!(on_cards(&stats(20_000, |_| 27), once()), @"csr-lanes-8, csr-lanes-8");
    assert_snapshot!(on_cards(&stats(5000, |_| 200), once()), @"csr-lanes-16, csr-lanes-16");
    assert_snapshot!(on_cards(&stats(25, |_| 5000), once()), @"csr-merge, csr-merge");
    assert_snapshot!(on_cards(&stats(0, |_| 0), many()), @"csr-thread, csr-thread");
    let graph = generated::<f32>("powerlaw:100000");
    assert_snapshot!(on_cards(&graph, once()), @"csr-merge, csr-merge");
    assert_snapshot!(on_cards(&graph, many()), @"csr-merge, csr-merge");
    assert_snapshot!(on_cards(&graph, wide(32)), @"csr-wide, csr-wide");
    assert_snapshot!(on_cards(&generated::<f32>("random:4096:400"), wide(512)), @"csr-wide-staged, csr-wide-staged");
    assert_snapshot!(says(&stats(4096, |row| if row == 0 { 4096 } else { 2 }), &h100(), many()), @"hyb (hyb-segmented): rows hold 2 to 4096 entries (mean 3.0), and those past the median overflow into a list; it is predicted Nx as fast as csr-merge, and many runs will repay the conversion");
    assert_snapshot!(says(&picked::<f16>(1024, |row, col| (row * 7 + col) % 23 > 0), &h100(), wide(1024)), @"dense (dense-grouped): 96% of the positions hold an entry, and the block kernel multiplies them all (CSR takes over if X is not finite); it is predicted Nx as fast as csr-wide, and many runs will repay the conversion; a dense product, such as cuBLAS's, is predicted Nx as fast");
}

#[test]
fn two_four_is_routed_on_an_h100_and_an_a100() {
    let layer = two_four::<f16>(4096, 4096);
    assert_snapshot!(on_cards(&layer, wide(16)), @"2:4-narrow, 2:4-narrow");
    assert_snapshot!(on_cards(&layer, wide(64)), @"2:4-mma-128x64, 2:4-mma-128x64");
    assert_snapshot!(on_cards(&layer, wide(4096)), @"2:4-mma-256x128, 2:4-mma-256x128");
    assert_snapshot!(on_cards(&two_four::<f32>(4096, 4096), wide(4)), @"2:4-narrow, 2:4-narrow");
    assert_snapshot!(on_cards(&two_four::<f64>(4096, 4096), wide(256)), @"2:4-fma, 2:4-fma");
    assert_snapshot!(on_cards(&two_four::<i8>(4096, 4096), wide(4096)), @"2:4-mma-128x128, 2:4-mma-128x128");

    let mut device = serde_json::to_value(DeviceInfo::a100()).unwrap();
    device["shared_memory_per_block"] = (99 << 10).into();
    assert_snapshot!(says(&layer, &Target::Cuda(serde_json::from_value(device).unwrap()), wide(4096)), @"2:4 (2:4-mma-128x128-8warps): the matrix is 2:4, and tiles of it run on sparse tensor cores");
}

#[test]
fn a_half_empty_layer_is_a_bitmap_for_a_narrow_x() {
    let layer =
        picked::<f16>(4096, |row, col| fastrand::Rng::with_seed((row << 12 | col) as u64).bool());
    assert_snapshot!(says(&layer, &h100(), many()), @"bitmap (bitmap-narrow): 50% of the positions are zeros, and a bit for each takes less room than an index for each entry; it is predicted Nx as fast as csr-warp, and many runs will repay the conversion");
    assert_snapshot!(on_cards(&layer, wide(16)), @"bitmap-narrow, bitmap-narrow");
    assert_snapshot!(on_cards(&layer, wide(1024)), @"bsr-grouped-16, bsr-grouped-16");
}

#[test]
fn blocks_are_routed_on_an_h100_and_an_a100() {
    assert_snapshot!(on_cards(&blocks::<f16>(64), many()), @"bsr-narrow-64, bsr-narrow-64");
    assert_snapshot!(on_cards(&blocks::<f16>(16), wide(8)), @"bsr-narrow-16, bsr-narrow-16");
    assert_snapshot!(on_cards(&blocks::<f16>(16), wide(1024)), @"bsr-grouped-16, bsr-grouped-16");
    assert_snapshot!(on_cards(&blocks::<f32>(8), wide(256)), @"bsr-grouped-8, bsr-grouped-8");
    assert_snapshot!(on_cards(&blocks::<f64>(3), many()), @"bsr-general, bsr-general");
    assert_snapshot!(on_cards(&blocks::<f64>(5), wide(64)), @"bsr-general, bsr-general");
}

/// From NVIDIA's published figures.
fn card(capability: [u32; 2], multiprocessors: usize, shared_kib: usize, l2_mib: usize) -> Target {
    let device = serde_json::json!({
        "name": "card", "compute_capability": capability, "multiprocessors": multiprocessors,
        "shared_memory_per_block": shared_kib << 10, "l2_bytes": l2_mib << 20,
    });
    Target::Cuda(serde_json::from_value(device).unwrap())
}

#[test]
fn matrices_are_routed_on_an_rtx_4090_and_a_b200() {
    let cards = [card([8, 9], 128, 99, 72), card([10, 0], 148, 227, 126)];
    let on_cards = |stats: &Stats, width| {
        let options = wide(width).unproven_kernels(true);
        let kernel = |card| select(stats, card, &options).unwrap().kernel().to_owned();
        cards.each_ref().map(kernel).join(", ")
    };
    let (graph, layer) = (generated::<f32>("powerlaw:100000"), two_four::<f16>(4096, 4096));
    assert_snapshot!(on_cards(&generated::<f64>("poisson2d:700"), 1), @"sell-32, sell-32");
    assert_snapshot!(on_cards(&generated::<f64>("fem:20"), 1), @"bsr-general, bsr-spmv-3");
    assert_snapshot!(on_cards(&graph, 1), @"csr-merge, csr-merge");
    assert_snapshot!(on_cards(&graph, 32), @"csr-wide, csr-wide");
    assert_snapshot!(on_cards(&generated::<f32>("random:4096:400"), 512), @"csr-wide-staged, csr-wide-staged");
    assert_snapshot!(on_cards(&layer, 16), @"2:4-narrow, 2:4-narrow");
    assert_snapshot!(on_cards(&layer, 64), @"2:4-mma-128x64, 2:4-mma-128x64");
    assert_snapshot!(on_cards(&layer, 4096), @"2:4-mma-128x128-8warps, 2:4-mma-256x128");
    assert_snapshot!(on_cards(&two_four::<i8>(4096, 4096), 4096), @"2:4-mma-128x128-8warps, 2:4-mma-128x128");
    assert_snapshot!(on_cards(&two_four::<sparse_dispatch::E4m3>(4096, 4096), 16), @"2:4-native-narrow, 2:4-narrow");
    assert_snapshot!(on_cards(&two_four::<sparse_dispatch::E4m3>(4096, 4096), 4096), @"2:4-native-128x128, 2:4-mma-128x128");
    assert_snapshot!(on_cards(&blocks::<f16>(16), 8), @"bsr-narrow-16, bsr-narrow-16");
    assert_snapshot!(on_cards(&blocks::<f16>(64), 1024), @"bsr-grouped-64, bsr-grouped-64");
}

#[test]
fn a_choice_that_is_slower_than_dense_says_so() {
    let layer = two_four::<f16>(4096, 4096);
    assert_snapshot!(says(&layer, &h100(), wide(4096)), @"2:4 (2:4-mma-256x128): the matrix is 2:4, and tiles of it run on sparse tensor cores; a dense product, such as cuBLAS's, is predicted Nx as fast");
    for options in [wide(1), wide(4096).unproven_kernels(true)] {
        assert!(!says(&layer, &h100(), options).contains("dense"));
    }
}

#[test]
fn beta_costs_most_in_the_kernels_that_wait_for_y() {
    let shallow = two_four::<f16>(8192, 256);
    let added = |kernel| {
        let seconds = |is_nonzero| {
            let options = wide(8192).kernel(kernel).expected_beta(is_nonzero);
            candidates(&shallow, &h100(), &options).unwrap()[0].run_seconds()
        };
        seconds(true) - seconds(false)
    };
    let (waiting, other) = (added("2:4-wgmma-256x192-cluster"), added("2:4-mma-128x128"));
    assert!(0.0 < other && 1.2 * other < waiting, "{other} and {waiting} seconds");
}

#[test]
fn no_cuda_kernel_claims_a_run_on_a_card_and_only_the_wgmma_kernels_may_hang() {
    for kernel in sparse_kernels::kernels() {
        let facts = (kernel.is_proven(), kernel.may_hang());
        assert_eq!(facts, (false, kernel.name().contains("wgmma")), "{kernel:?}");
    }
    for kernel in sparse_cpu::kernels() {
        let facts = (kernel.is_proven(), kernel.may_hang());
        assert_eq!(facts, (cfg!(target_arch = "x86_64"), false), "{kernel:?}");
    }
}

#[test]
fn kernels_that_may_hang_run_only_on_request() {
    let (layer, bytes) = (two_four::<f16>(4096, 4096), two_four::<i8>(4096, 4096));
    let allowed = |width| wide(width).unproven_kernels(true);
    assert_snapshot!(on_cards(&layer, allowed(4096)), @"2:4-wgmma-256x192-cluster, 2:4-mma-256x128");
    assert_snapshot!(on_cards(&layer, allowed(8)), @"2:4-narrow, 2:4-narrow");
    // So few tiles have many parts each, which a second launch adds up sooner than one block does.
    assert_snapshot!(on_cards(&two_four::<f16>(1024, 14336), allowed(128)), @"2:4-mma-128x128, 2:4-mma-256x128");
    assert_snapshot!(on_cards(&layer, allowed(64)), @"2:4-mma-128x64, 2:4-mma-128x64");
    assert_snapshot!(on_cards(&blocks::<f16>(128), allowed(4096)), @"bsr-wgmma-128x256, bsr-general");
    assert_snapshot!(on_cards(&bytes, allowed(4096)), @"2:4-mma-128x128, 2:4-mma-128x128");
    assert_snapshot!(on_cards(&bytes, allowed(4096).expected_layout(MatrixLayout::ColMajor)), @"2:4-wgmma-128x256-cluster, 2:4-mma-128x128");
    assert_snapshot!(says(&layer, &h100(), wide(4096).kernel("wgmma")), @"2:4 (2:4-wgmma-256x192-cluster): it was asked for; the matrix is 2:4, and warpgroups multiply its tiles on Hopper's tensor cores; the planner would have chosen 2:4 (2:4-mma-256x128)");
    for part in ["mma", "2:4", "128"] {
        assert!(
            !select(&layer, &h100(), &wide(4096).kernel(part)).unwrap().kernel().contains("wgmma")
        );
    }
    assert!(
        select(&layer, &Target::Cuda(DeviceInfo::a100()), &wide(4096).kernel("wgmma")).is_err()
    );
}

#[test]
fn a_request_is_met_or_refused() {
    let even = generated::<f32>("poisson2d:100");
    let says = |options| says(&even, &cpu(), options);
    assert_snapshot!(says(many().format(Format::Csr)), @"csr (csr-wide): it was asked for; the rows are read as they were given, and each entry scales a row of X; the planner would have chosen sell (sell-8)");
    assert_snapshot!(says(wide(32).format(Format::Ell)), @"ell (ell-8): it was asked for; rows hold 3 to 5 entries (mean 5.0), and each is padded to the longest; the planner would have chosen csr (csr-wide)");
    assert_snapshot!(says(many().kernel("CSR5")), @"csr5 (csr5-8x16): it was asked for; rows hold 3 to 5 entries (mean 5.0), and work is shared out by entries; the planner would have chosen sell (sell-8)");
    assert!(
        says(many().kernel("merge"))
            .starts_with(r#"no cpu kernel is named like "merge"; the choices are csr-simd, "#)
    );
    assert_snapshot!(says(many().kernel("sell").format(Format::Csr)), @"none of the kernels asked for takes f32 in the format csr");
    let bytes = generated::<i8>("random:100");
    assert_snapshot!(self::says(&bytes, &cpu(), many().format(Format::Ell)), @"none of the kernels asked for takes i8 in the format ell");
}

#[test]
fn every_kernel_can_be_had_by_name_and_has_a_cost() {
    let of_type = |dtype, spec| match dtype {
        Dtype::F64 => generated::<f64>(spec),
        Dtype::F32 => generated::<f32>(spec),
        Dtype::F16 => generated::<f16>(spec),
        Dtype::Bf16 => generated::<bf16>(spec),
        Dtype::I8 => generated::<i8>(spec),
        #[cfg(feature = "complex")]
        Dtype::Cf64 => generated::<sparse_dispatch::Complex<f64>>(spec),
        _ => generated::<sparse_dispatch::E4m3>(spec),
    };
    for target in [cpu(), h100()] {
        for kernel in target.kernels() {
            let mut all = Dtype::ALL.iter().chain(Dtype::COMPLEX);
            let dtype = *all.find(|&&dtype| kernel.supports(kernel.format(), dtype)).unwrap();
            for (spec, width) in [("random:1", 1), ("random:64", 100)] {
                let options = wide(width).kernel(kernel.name()).format(kernel.format());
                let [only] = &candidates(&of_type(dtype, spec), &target, &options).unwrap()[..]
                else {
                    panic!("{kernel:?}")
                };
                assert_eq!((only.kernel(), only.format()), (kernel, kernel.format()));
                let said = says(&of_type(dtype, spec), &target, options);
                assert!(!said.contains(['{', '}']), "{said}");
                assert!(
                    (1e-9..1.0).contains(&only.run_seconds()) && only.plan_seconds() < 1.0,
                    "{only:?}"
                );
            }
        }
    }
}

#[test]
fn a_block_matrix_keeps_its_format_unless_another_is_asked_for() {
    let a = Bsr::new((7, 7), 4, vec![0, 2, 3], vec![0, 1, 1], vec![1.0_f32; 48]).unwrap();
    let ragged = Stats::of(&a.into());
    assert_eq!((ragged.nnz(), ragged.shortest_row(), ragged.longest_row()), (37, 3, 7));
    let says = |options| says(&blocks::<f32>(4), &cpu(), options);
    assert_snapshot!(says(wide(256)), @"bsr:4 (bsr-4): the matrix is in 4 x 4 blocks, and tiles of Y stay in registers over packed panels of X");
    assert_snapshot!(says(wide(256).kernel("general")), @"bsr:4 (bsr-general): it was asked for; the matrix is in 4 x 4 blocks, and this kernel takes any block size and type; the planner would have chosen bsr:4 (bsr-4)");
    assert_snapshot!(says(wide(256).format(Format::Csr)), @"csr (csr-pairs): it was asked for; rows go in pairs, which share their loads of X where their columns agree; the planner would have chosen bsr:4 (bsr-4)");
}

/// Later versions may add to these forms, but must keep what they hold.
#[test]
fn statistics_and_devices_keep_their_serialised_forms() {
    assert_snapshot!(serde_json::to_string(&two_four::<f16>(1, 32)).unwrap(), @r#"{"dtype":"f16","format":"2:4","shape":{"rows":1,"cols":32},"nnz":16,"shortest_row":16,"longest_row":16,"row_deviation":0.0,"is_two_four":true}"#);
    let saved = r#"{"name":"NVIDIA A100","compute_capability":[8,0],"multiprocessors":108,
        "shared_memory_per_block":166912,"l2_bytes":41943040}"#;
    assert_eq!(serde_json::from_str::<DeviceInfo>(saved).unwrap(), DeviceInfo::a100());
}

#[test]
fn each_hopper_kernel_is_predicted_to_win_or_nearly_so_on_some_product() {
    let mut gaps = std::collections::BTreeMap::new();
    let mut all = vec![blocks::<f16>(64), blocks::<f16>(128)];
    for (rows, cols) in [(1024, 1024), (4096, 4096), (14336, 4096), (4096, 14336), (16384, 512)] {
        all.extend([
            two_four::<f16>(rows, cols),
            two_four::<i8>(rows, cols),
            two_four::<sparse_dispatch::E4m3>(rows, cols),
        ]);
    }
    for (stats, width) in all
        .iter()
        .flat_map(|stats| [64, 128, 256, 384, 1024, 1536, 8192].map(|width| (stats, width)))
    {
        for adds in [false, true] {
            let options = wide(width)
                .unproven_kernels(true)
                .expected_beta(adds)
                .expected_layout(MatrixLayout::ColMajor);
            let found = candidates(stats, &h100(), &options).unwrap();
            let least = found.iter().map(|own| own.run_seconds()).fold(f64::INFINITY, f64::min);
            for own in found.iter().filter(|own| own.kernel().may_hang()) {
                let gap = gaps.entry(own.kernel().name()).or_insert(f64::INFINITY);
                *gap = gap.min(own.run_seconds() / least);
            }
        }
    }
    // The copying kernels are for an X that the others cannot address.
    gaps.retain(|name, _| !name.ends_with("copy"));
    assert!(gaps.len() > 10 && gaps.values().all(|&gap| gap < 1.05), "{gaps:#?}");
}
