//! `Y = A X` in f32 for unstructured matrices. A case is named `spmm/WIDTH/GROUP/MATRIX`.

use std::sync::Arc;

use anyhow::{Result, ensure};
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{Coo, Cpu, Csr, DenseLayout, DenseMut, DenseRef, Plan, PlanOptions, Product};

use super::{check, files, generated, random, timed};
use crate::peers::Gemm;
use crate::race::{Contender, race};
use crate::report::{Case, Limit, Report};
use crate::{Bench, peers};

const WIDTHS: [usize; 3] = [4, 32, 256];
const FAMILIES: [&str; 7] = [
    "poisson2d:300",
    "stencil27:24",
    "fem:12",
    "powerlaw:50000",
    "longrows:50000",
    "random:50000",
    "random:2048:200",
];
/// Timed beside the planner's choice.
const KERNELS: [&str; 2] = ["csr-wide", "csr-pairs"];
const MAX_OPERAND_BYTES: usize = 2 << 30;
/// The reference is slow, so it checks about this many rows, evenly spaced.
const CHECKED_ROWS: usize = 512;

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let (layers, matrices): (Vec<_>, _) =
        files(bench)?.into_iter().partition(|(name, _)| name.ends_with(".smtx"));
    let families = generated(&FAMILIES)?;
    let groups =
        [("files", &matrices), ("pruned", &layers), ("linear", &layers), ("generated", &families)];
    let mut peak = None;
    for width in WIDTHS {
        for (kind, sources) in groups {
            let group = &*format!("spmm/{width}/{kind}").leak();
            for (name, source) in sources.iter().filter(|(name, _)| bench.wants(group, name)) {
                let a = source.read_csr::<f32>()?;
                let (rows, cols) = (a.shape().rows(), a.shape().cols());
                if (rows + cols) * width * size_of::<f32>() > MAX_OPERAND_BYTES || a.nnz() == 0 {
                    continue;
                }
                let gemm = Gemm { rows, cols, width, is_linear: kind == "linear" };
                let peak = match peak {
                    Some(peak) => peak,
                    None => *peak.insert(dense_rate(bench)?),
                };
                report.add(measure(bench, (group, name), Arc::new(a), gemm, peak)?);
            }
        }
    }
    Ok(())
}

/// Operations a second in a large dense product, which stands for the processor's peak.
fn dense_rate(bench: &Bench) -> Result<f64> {
    const SIDE: usize = 1024;
    let gemm = Gemm { rows: SIDE, cols: SIDE, width: SIDE, is_linear: false };
    let square = random::<f32>(SIDE * SIDE);
    let timings = race(peers::gemm(bench, gemm, || &square, &square), 3, &square, |_| Ok(()))?;
    Ok(timings.iter().map(|timing| (2 * SIDE.pow(3)) as f64 / timing.seconds).fold(0.0, f64::max))
}

fn measure(
    bench: &Bench,
    (group, name): (&'static str, &str),
    a: Arc<Csr<f32>>,
    gemm: Gemm,
    peak: f64,
) -> Result<Case> {
    let (x_layout, y_layout) = gemm.layouts();
    let elements = random::<f32>(gemm.cols * gemm.width);
    let x = DenseRef::new(&elements, x_layout)?;
    let mut y = vec![f32::NAN; gemm.rows * gemm.width];
    let is_right = checker(&a, x, y_layout)?;

    let layout = x_layout.matrix_layout().expect("X is row-major or column-major");
    let options = PlanOptions::new().expected_width(gemm.width).expected_layout(layout);
    let plan_for = |options| Plan::new(&Cpu::new(), Arc::clone(&a), options);
    let (plan, plan_seconds) = timed(|| plan_for(options.clone()))?;
    let mut view = DenseMut::new(&mut y, y_layout)?;
    let product = Product::new(&x, &mut view);
    let (chosen, bytes) = (plan.decision_for(&product).kernel(), plan.bytes_for(&product));
    let mut others = Vec::new();
    for kernel in KERNELS.into_iter().filter(|&kernel| kernel != chosen) {
        others.push((kernel, plan_for(options.clone().kernel(kernel))?));
    }

    let multiply = |plan: &Plan<f32>, y: &mut [f32]| {
        plan.spmm(&x, &mut DenseMut::new(y, y_layout).unwrap()).unwrap();
    };
    let plans =
        [(chosen, &plan)].into_iter().chain(others.iter().map(|(name, plan)| (*name, plan)));
    let ours = plans.map(|(name, plan)| Contender::new(name, move |y| multiply(plan, y)));
    let contenders = ours.chain(peers::spmm(bench, gemm, &a, &elements)?).collect();
    let mut ours = race(contenders, bench.arguments.rounds, &y, is_right)?;
    let (peers, alternatives) = (ours.split_off(1 + others.len()), ours.split_off(1));
    let ours = ours.remove(0);

    // The limit is whichever of these is nearer: touching every byte once, or the arithmetic.
    let (_, bandwidth) = bench.machine.bandwidths(bytes, 3, || ());
    let limit = |unit, amount: usize, rate: f64| Limit {
        unit,
        achieved: amount as f64 / ours.seconds / 1e9,
        measured: rate / 1e9,
    };
    let limits =
        [limit("GB/s", bytes, bandwidth), limit("GFLOP/s", 2 * a.nnz() * gemm.width, peak)];
    let share = |limit: &Limit| limit.achieved / limit.measured;
    let limit = limits.into_iter().max_by(|left, right| share(left).total_cmp(&share(right)));
    Ok(Case {
        group,
        name: name.to_owned(),
        nnz: a.nnz(),
        ours,
        alternatives,
        peers,
        sparse_peers: Vec::new(),
        plan_seconds,
        limit,
    })
}

/// Checks that all of a Y was written, and that some of its rows are right.
fn checker(
    a: &Csr<f32>,
    x: DenseRef<'_, f32>,
    layout: DenseLayout,
) -> Result<impl Fn(&[f32]) -> Result<()> + use<>> {
    let step = layout.rows().div_ceil(CHECKED_ROWS);
    let rows = layout.rows().div_ceil(step);
    let kept = a.triplets().filter(|(row, ..)| row % step == 0);
    let kept = kept.map(|(row, col, value)| (row / step, col, value));
    let some = Coo::from_triplets((rows, a.shape().cols()), kept)?.to_csr()?;
    let mut unread = vec![0.0_f32; rows * layout.cols()];
    let mut unread = DenseMut::new(&mut unread, DenseLayout::row_major(rows, layout.cols()))?;
    let expected = Expected::new(&some, &Product::new(&x, &mut unread))?;
    let layout =
        DenseLayout::strided(rows, layout.cols(), step * layout.row_stride(), layout.col_stride());
    Ok(move |y: &[f32]| {
        ensure!(!y.iter().any(|y| y.is_nan()), "part of Y was not written");
        check(&expected, y, layout)
    })
}
