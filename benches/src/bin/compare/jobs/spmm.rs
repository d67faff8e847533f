//! `Y = A X` in f32 for unstructured matrices. A case is named `spmm/WIDTH/GROUP/MATRIX`.

use std::sync::Arc;

use anyhow::Result;
use sparse_benches::inputs::{Operands, generated};
use sparse_benches::timing::timed;
use sparse_dispatch::{Cpu, Csr, Plan};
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
const KERNELS: [&str; 2] = ["csr-wide", "csr-pairs"];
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
                    measure(bench, Arc::new(source.read_csr()?), width, kind == "linear")
                })
            }));
        }
    }
    Ok(cases)
}

fn measure(
    bench: &Bench,
    a: Arc<Csr<f32>>,
    width: usize,
    is_linear: bool,
) -> Result<Option<Outcome>> {
    let (rows, cols, nnz) = (a.shape().rows(), a.shape().cols(), a.nnz());
    if (rows + cols) * width * size_of::<f32>() > MAX_OPERAND_BYTES || nnz == 0 {
        eprintln!("Skipped: {rows} x {cols} with {nnz} entries, at width {width}.");
        return Ok(None);
    }
    let gemm = Gemm { rows, cols, width, is_linear };
    let operands = &Operands::new(a.shape(), width, gemm.order());
    let plan_for = |options| Plan::new(&Cpu::new(), Arc::clone(&a), options);
    let (plan, plan_seconds) = timed(PLANS, || plan_for(operands.options()))?;
    let (chosen, work) = operands.describe::<f32>(&plan, nnz);

    let ours = |role, kernel: &str, plan: Plan<f32>| {
        Contender::new(role, kernel, move |y| operands.multiply(&plan, y))
    };
    let mut contenders = vec![ours(Role::Ours, &chosen, plan)];
    for kernel in KERNELS.into_iter().filter(|&kernel| kernel != chosen) {
        let plan = plan_for(operands.options().kernel(kernel))?;
        contenders.push(ours(Role::Alternative, kernel, plan));
    }
    contenders.extend(peers::spmm(bench, gemm, &a, &operands.x)?);
    let race = Race { nnz, plan_seconds, work: work.without_unused_x(a.pattern()), contenders };
    race.run(bench, &operands.blank_y(), operands.checker(&a, CHECKED_ROWS)?).map(Some)
}
