//! `y = A x` in f64.

use std::sync::Arc;

use anyhow::Result;
use sparse_dispatch::reference::Expected;
use sparse_dispatch::{Cpu, Csr, DenseLayout, Plan, PlanOptions, Product};

use super::{check, files, generated, random, timed};
use crate::race::{Contender, race};
use crate::report::{Case, Limit, Report};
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

/// Cases that stream from memory, and so are held to its bandwidth.
const LARGE: &str = "spmv/large";

pub fn run(bench: &Bench, report: &mut Report) -> Result<()> {
    let large = bench.machine.last_level_cache_bytes.map_or(Vec::new(), larger_than_cache);
    let (layers, matrices) =
        files(bench)?.into_iter().partition(|(name, _)| name.ends_with(".smtx"));
    let groups = [
        ("spmv/files", matrices),
        ("spmv/pruned", layers),
        ("spmv/generated", generated(&FAMILIES)?),
        (LARGE, generated(&large)?),
    ];
    for (group, sources) in groups {
        for (name, source) in sources.into_iter().filter(|(name, _)| bench.wants(group, name)) {
            report.add(measure(bench, group, name, source.read_csr()?)?);
        }
    }
    Ok(())
}

/// Matrices whose values alone take ten times the cache.
fn larger_than_cache(cache_bytes: usize) -> Vec<String> {
    let entries = (10 * cache_bytes / size_of::<f64>()) as f64;
    // One more layer makes up for the entries that a mesh's boundary lacks.
    let side = |entries_per_node: f64| (entries / entries_per_node).cbrt().ceil() as usize + 1;
    vec![format!("stencil27:{}", side(27.0)), format!("fem:{}", side(27.0 * 9.0))]
}

fn measure(bench: &Bench, group: &'static str, name: String, a: Csr<f64>) -> Result<Case> {
    let a = Arc::new(a);
    let x = random::<f64>(a.shape().cols());
    let mut y = vec![f64::NAN; a.shape().rows()];
    let expected = Expected::new(&a, &Product::new(&x, &mut y))?;
    let plan_for = |options| Plan::new(&Cpu::new(), Arc::clone(&a), options);
    let (plan, plan_seconds) = timed(|| plan_for(PlanOptions::new()))?;
    let unconverted = plan_for(PlanOptions::new().expected_runs(1))?;
    let bytes = plan.bytes_for(&Product::new(&x, &mut y));

    let x = x.as_slice();
    let ours = [&plan, &unconverted].map(|plan| {
        Contender::new(plan.decision().kernel().to_owned(), move |y| plan.spmv(x, y).unwrap())
    });
    let our_count = ours.len();
    let contenders = ours.into_iter().chain(peers::spmv(bench, &a, x)?).collect();
    let layout = DenseLayout::vector(y.len());
    let mut ours = race(contenders, bench.arguments.rounds, &y, |y| check(&expected, y, layout))?;
    let (peers, alternatives) = (ours.split_off(our_count), ours.split_off(1));
    let ours = ours.remove(0);
    let limit = (group == LARGE).then(|| {
        let product = || plan.spmv(x, &mut y).unwrap();
        let (achieved, measured) = bench.machine.bandwidths(bytes, bench.arguments.rounds, product);
        Limit { unit: "GB/s", achieved: achieved / 1e9, measured: measured / 1e9 }
    });
    Ok(Case {
        group,
        name,
        nnz: a.nnz(),
        ours,
        alternatives,
        peers,
        sparse_peers: Vec::new(),
        plan_seconds,
        limit,
    })
}
