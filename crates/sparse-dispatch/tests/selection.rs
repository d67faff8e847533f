//! What the planner chooses, and what it says.

use insta::assert_snapshot;
use sparse_dispatch::{Bsr, Coo, Csr, DeviceInfo, Format, PlanOptions, Stats, Target, f16, select};

fn stats(rows: usize, length: impl Fn(usize) -> u32) -> Stats {
    let (mut offsets, mut columns) = (vec![0], Vec::new());
    for row in 0..rows {
        columns.extend(0..length(row));
        offsets.push(columns.len() as u32);
    }
    let values = vec![1.0_f32; columns.len()];
    Stats::of(&Csr::new((rows, 100_000), offsets, columns, values).unwrap().into())
}

fn says(stats: &Stats, target: &Target, options: PlanOptions) -> String {
    select(stats, target, &options).map_or_else(|error| error.to_string(), |d| d.to_string())
}

#[test]
fn statistics_describe_the_rows() {
    let uneven = stats(4, |row| [3, 2, 1, 2][row]);
    assert_eq!((uneven.shortest_row(), uneven.longest_row(), uneven.mean_row()), (1, 3, 2.0));
    assert_eq!((uneven.skew(), format!("{:.3}", uneven.variation())), (1.5, "0.354".into()));
    for empty in [stats(0, |_| 0), stats(3, |_| 0)] {
        assert_eq!((empty.shortest_row(), empty.longest_row()), (0, 0));
        assert_eq!(
            [empty.mean_row(), empty.row_deviation(), empty.variation(), empty.skew()],
            [0.0; 4]
        );
    }
}

#[test]
fn the_cpu_converts_only_when_that_is_repaid() {
    let cpu = |options| says(&stats(1000, |row| 3 + row as u32 % 5), &Target::Cpu, options);
    assert_snapshot!(cpu(PlanOptions::new()), @"sell (sell-8): rows hold 3 to 7 entries (mean 5.0); grouping like lengths fills the SIMD lanes, and many runs will repay the conversion");
    assert_snapshot!(cpu(PlanOptions::new().expected_runs(1)), @"csr (csr-simd): 1 run would not repay a conversion");
    assert_snapshot!(cpu(PlanOptions::new().expected_width(32)), @"csr (csr-wide): X's rows are contiguous, so each entry scales a whole vector of it");
}

#[test]
fn a_gpu_is_routed_by_row_lengths() {
    let h100 = |stats, options| says(&stats, &Target::Cuda(DeviceInfo::h100()), options);
    let (many, once) = (PlanOptions::new, || PlanOptions::new().expected_runs(1));
    assert_snapshot!(h100(stats(100_000, |_| 7), many()), @"sell (sell-32): rows are even (mean 7.0, longest 7), and many runs will repay the conversion");
    assert_snapshot!(h100(stats(100_000, |_| 3), once()), @"csr (csr-lanes-2): 100000 rows of 3.0 entries on average suit 2 threads to a row");
    assert_snapshot!(h100(stats(5000, |_| 27), many()), @"csr (csr-lanes-16): 5000 rows of 27.0 entries on average suit 16 threads to a row");
    assert_snapshot!(h100(stats(5000, |_| 200), many()), @"csr (csr-warp): 5000 rows of 200.0 entries on average suit 32 threads to a row");
    assert_snapshot!(h100(stats(25, |_| 5000), many()), @"csr (csr-merge): 25 rows cannot fill the device, so work is shared out by entries");
    assert_snapshot!(h100(stats(4096, |row| if row == 0 { 4096 } else { 2 }), many()), @"csr (csr-merge): the longest row holds 4096 entries and the mean 3.0, so work is shared out by entries");
    assert_snapshot!(h100(stats(0, |_| 0), many()), @"csr (csr-thread): 0 rows of 0.0 entries on average suit one thread to a row");
}

#[test]
fn a_request_is_met_or_refused() {
    let cpu = |options| says(&stats(1000, |_| 5), &Target::Cpu, options);
    assert_snapshot!(cpu(PlanOptions::new().format(Format::Csr)), @"csr (csr-simd): it was asked for; the planner would have chosen sell-8");
    assert_snapshot!(cpu(PlanOptions::new().kernel("WIDE")), @"csr (csr-wide): it was asked for; the planner would have chosen sell-8");
    assert_snapshot!(cpu(PlanOptions::new().kernel("merge")), @r#"no cpu kernel is named like "merge"; the choices are csr-simd, csr-wide, sell-8, 2:4-narrow, 2:4-wide, bsr-4, bsr-8, bsr-16, bsr-32, bsr-64, bsr-general"#);
    assert_snapshot!(cpu(PlanOptions::new().kernel("sell").format(Format::Csr)), @"none of the kernels asked for takes a csr matrix of f32");
}

#[test]
fn every_kernel_can_be_had_by_name() {
    let a = Csr::<f32>::new((0, 0), vec![0], vec![], vec![]).unwrap();
    let all_stats = [Stats::of(&a.clone().into()), Stats::of(&a.cast::<f16>().into())];
    for target in [Target::Cpu, Target::Cuda(DeviceInfo::a100())] {
        for kernel in target.kernels() {
            let options = PlanOptions::new().kernel(kernel.name());
            let decision =
                all_stats.iter().find_map(|stats| select(stats, &target, &options).ok()).unwrap();
            assert_eq!((decision.kernel(), decision.format()), (kernel.name(), kernel.format()));
            let json = serde_json::to_string(&decision).unwrap();
            assert_eq!(decision, serde_json::from_str(&json).unwrap());
        }
    }
}

#[test]
fn a_two_four_matrix_is_recognised_and_routed_by_width() {
    let a = Coo::from_triplets((512, 512), (0..1 << 17).map(|i| (i / 256, i % 256 * 2, f16::ONE)));
    let stats = Stats::of(&a.unwrap().to_csr().unwrap().into());
    let (h100, width) =
        (Target::Cuda(DeviceInfo::h100()), |width| PlanOptions::new().expected_width(width));
    assert_snapshot!(says(&stats, &Target::Cpu, width(1)), @"2:4 (2:4-narrow): X has at most 8 columns, too few to vectorise along, so the weights stream past it once");
    assert_snapshot!(says(&stats, &Target::Cpu, width(256)), @"2:4 (2:4-wide): X has over 8 columns, so each weight scales whole vectors of a cached panel of it");
    assert_snapshot!(says(&stats, &Target::Cpu, width(1).expected_runs(1)), @"csr (csr-simd): the matrix is 2:4, but 1 run would not repay a conversion");
    assert_snapshot!(says(&stats, &h100, width(16)), @"2:4 (2:4-narrow): up to 16 columns, the time goes on reading the weights");
    assert_snapshot!(says(&stats, &h100, width(8192)), @"2:4 (2:4-mma-128x64): sparse tensor cores suit a wide X, and larger tiles cannot fill 132 multiprocessors");
}

#[test]
fn a_block_matrix_keeps_its_format_unless_another_is_asked_for() {
    let a = Bsr::new((7, 7), 4, vec![0, 2, 3], vec![0, 1, 1], vec![1.0_f32; 48]).unwrap();
    let stats = Stats::of(&a.into());
    assert_eq!((stats.nnz(), stats.shortest_row(), stats.longest_row()), (37, 3, 7));
    assert_snapshot!(says(&stats, &Target::Cpu, PlanOptions::new()), @"bsr:4 (bsr-4): it is unrolled for 4 x 4 blocks; X has at most 4 columns, so the blocks stream past it once");
    assert_snapshot!(says(&stats, &Target::Cpu, PlanOptions::new().kernel("general")), @"bsr:4 (bsr-general): it was asked for; the planner would have chosen bsr-4");
    assert_snapshot!(says(&stats, &Target::Cpu, PlanOptions::new().format(Format::Csr)), @"csr (csr-simd): it was asked for; the planner would have kept bsr:4");
}
