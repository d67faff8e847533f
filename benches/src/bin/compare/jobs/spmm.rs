//! `Y = A X` for unstructured matrices. A case is named `spmm/WIDTH/GROUP/MATRIX`, and is in f32 unless
//! its group is another type, which has the files' patterns with random values.

use std::sync::Arc;

use anyhow::Result;
use faer::traits::ComplexField;
use sparse_benches::inputs::{Operands, generated, with_random_values};
use sparse_benches::timing::timed;
use sparse_dispatch::{Cpu, Csr, Element, Plan, Real, bf16};
use sparse_io::Source;

use super::{Case, PLANS};
use crate::peers::Gemm;
use crate::race::{Contender, Outcome, Race, Role};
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
const KERNELS: [&str; 3] = ["csr-wide", "csr-pairs", "csr-quads"];
const MAX_OPERAND_BYTES: usize = 2 << 30;
const CHECKED_ROWS: usize = 512;

pub fn cases(matrices: &[(String, Source)], layers: &[(String, Source)]) -> Result<Vec<Case>> {
    let families = generated(&FAMILIES)?;
    let groups =
        [("files", matrices), ("pruned", layers), ("linear", layers), ("generated", &families)];
    let mut cases = Vec::new();
    for width in WIDTHS {
        for (kind, sources) in groups {
            let group = format!("spmm/{width}/{kind}");
            let title = format!("f32 SpMM, width {width}, {kind}");
            cases.extend(sources.iter().cloned().map(|(name, source)| {
                Case::new((&group, &title), &name, move |bench| {
                    measure(bench, Arc::new(source.read_csr::<f32>()?), width, kind == "linear")
                })
            }));
        }
        let types: [(_, Job); 2] = [("f64", with_random::<f64>), ("bf16", with_random::<bf16>)];
        for (dtype, job) in types {
            let (group, title) =
                (format!("spmm/{width}/{dtype}"), format!("{dtype} SpMM, width {width}"));
            cases.extend(matrices.iter().cloned().map(|(name, source)| {
                Case::new((&group, &title), &name, move |bench| job(bench, &source, width))
            }));
        }
    }
    Ok(cases)
}

type Job = fn(&Bench, &Source, usize) -> Result<Option<Outcome>>;

fn with_random<T: Element<Accumulator: Real + ComplexField>>(
    bench: &Bench,
    source: &Source,
    width: usize,
) -> Result<Option<Outcome>> {
    measure(bench, Arc::new(with_random_values::<T>(&source.read_csr()?)?), width, false)
}

/// The peers have no 16-bit types, so they work in the type of the sums.
fn measure<T: Element<Accumulator: Real + ComplexField>>(
    bench: &Bench,
    a: Arc<Csr<T>>,
    width: usize,
    is_linear: bool,
) -> Result<Option<Outcome>> {
    let (rows, cols, nnz) = (a.shape().rows(), a.shape().cols(), a.nnz());
    if (rows + cols) * width * size_of::<T::Accumulator>() > MAX_OPERAND_BYTES || nnz == 0 {
        eprintln!("Skipped: {rows} x {cols} with {nnz} entries, at width {width}.");
        return Ok(None);
    }
    let gemm = Gemm { rows, cols, width, is_linear };
    let operands = &Operands::new(a.shape(), width, gemm.order());
    let plan_for = |options| Plan::new(&Cpu::new(), Arc::clone(&a), options);
    let (plan, plan_seconds) = timed(PLANS, || plan_for(operands.options()))?;
    let (chosen, work) = operands.describe::<T>(&plan, nnz);

    let ours = |role, kernel: &str, plan: Plan<T>| {
        Contender::new(role, kernel, move |y| operands.multiply(&plan, y))
    };
    let (wide, x) = (Csr::clone(&a).cast()?, Vec::from_iter(operands.x.iter().map(|x| x.widen())));
    let mut contenders = vec![ours(Role::Ours, &chosen, plan)];
    for kernel in KERNELS.into_iter().filter(|&kernel| kernel != chosen) {
        let plan = plan_for(operands.options().kernel(kernel))?;
        contenders.push(ours(Role::Alternative, kernel, plan));
    }
    let peers = peers::spmm(bench, gemm, &wide, &x)?;
    contenders.extend(peers.into_iter().map(|peer| peer.giving(operands.y_len())));
    let race = Race { nnz, plan_seconds, work: work.without_unused_x(a.pattern()), contenders };
    race.run(bench, &operands.blank_y(), operands.checker(&a, CHECKED_ROWS)?).map(Some)
}
