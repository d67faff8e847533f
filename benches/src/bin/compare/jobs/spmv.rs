//! `y = A x` in f64. A case is named `spmv/GROUP/MATRIX`. The group `random` has the files' patterns with
//! random values.

use std::sync::Arc;

use anyhow::Result;
use sparse_benches::inputs::{Operands, generated, with_random_values};
use sparse_benches::machine::Machine;
use sparse_benches::timing::timed;
use sparse_dispatch::{Cpu, Csr, MatrixLayout, Plan, PlanOptions};
use sparse_io::Source;

use super::{Case, PLANS};
use crate::race::{Contender, Outcome, Race, Role};
use crate::{Bench, peers};

const FAMILIES: [&str; 8] = [
    "poisson2d:100",
    "poisson3d:64",
    "stencil27:24",
    "fem:12",
    "powerlaw:50000",
    "longrows:50000",
    "random:20000",
    "random:300000",
];

pub fn cases(
    machine: &Machine,
    matrices: &[(String, Source)],
    layers: &[(String, Source)],
) -> Result<Vec<Case>> {
    let large = generated(&machine.last_level_cache_bytes.map_or(Vec::new(), larger_than_cache))?;
    let families = generated(&FAMILIES)?;
    let mut cases = Vec::new();
    for (kind, sources) in [
        ("files", matrices),
        ("random", matrices),
        ("pruned", layers),
        ("generated", &families),
        ("large", &large),
    ] {
        let (group, title) = (format!("spmv/{kind}"), format!("f64 SpMV, {kind}"));
        cases.extend(sources.iter().cloned().map(|(name, source)| {
            Case::new((&group, &title), &name, move |bench| {
                let a = source.read_csr()?;
                let a = if kind == "random" { with_random_values(&a)? } else { a };
                measure(bench, Arc::new(a)).map(Some)
            })
        }));
    }
    Ok(cases)
}

/// Matrices whose values alone take ten times the cache.
fn larger_than_cache(cache_bytes: usize) -> Vec<String> {
    let entries = (10 * cache_bytes / size_of::<f64>()) as f64;
    // One more layer makes up for the entries that a mesh's boundary lacks.
    let side = |entries_per_node: f64| (entries / entries_per_node).cbrt().ceil() as usize + 1;
    vec![format!("stencil27:{}", side(27.0)), format!("fem:{}", side(27.0 * 9.0))]
}

fn measure(bench: &Bench, a: Arc<Csr<f64>>) -> Result<Outcome> {
    let operands = Operands::new(a.shape(), 1, MatrixLayout::ColMajor);
    let plan_for = |options| Plan::new(&Cpu::new(), Arc::clone(&a), options);
    let (plan, plan_seconds) = timed(PLANS, || plan_for(PlanOptions::new()))?;
    let unconverted = plan_for(PlanOptions::new().expected_runs(1))?;
    let work = operands.describe::<f64>(&plan, a.nnz()).1.without_unused_x(a.pattern());

    let x = operands.x.as_slice();
    let ours = [(Role::Ours, &plan), (Role::Alternative, &unconverted)].map(|(role, plan)| {
        Contender::new(role, plan.decision().kernel(), move |y| plan.spmv(x, y).unwrap())
    });
    let contenders = ours.into_iter().chain(peers::spmv(bench, &a, x)?).collect();
    let is_right = operands.checker(&a, usize::MAX)?;
    Race { nnz: a.nnz(), plan_seconds, work, contenders }.run(bench, &operands.blank_y(), is_right)
}
