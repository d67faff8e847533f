//! Prints a table as the cases finish, and writes them all as JSON.

use std::path::Path;

use anyhow::{Context, Result};

use crate::machine::Machine;
use crate::race::Timing;

/// One input's results.
#[derive(serde::Serialize)]
pub struct Case {
    pub group: &'static str,
    pub name: String,
    pub nnz: usize,
    /// The planner's choice, named by its kernel.
    pub ours: Timing,
    /// Our kernels that the planner passed over.
    pub alternatives: Vec<Timing>,
    pub peers: Vec<Timing>,
    /// Sparse libraries, where `peers` are dense ones.
    pub sparse_peers: Vec<Timing>,
    pub plan_seconds: f64,
    pub limit: Option<Limit>,
}

/// How close we came to what the hardware allows, in `unit`s.
#[derive(serde::Serialize)]
pub struct Limit {
    pub unit: &'static str,
    pub achieved: f64,
    pub measured: f64,
}

fn fastest(timings: &[Timing]) -> Option<&Timing> {
    timings.iter().min_by(|left, right| left.seconds.total_cmp(&right.seconds))
}

impl Case {
    fn fastest_peer(&self) -> &Timing {
        fastest(&self.peers).expect("every case has a peer")
    }

    fn speedup(&self) -> f64 {
        self.fastest_peer().seconds / self.ours.seconds
    }
}

#[derive(serde::Serialize)]
pub struct Report {
    machine: Machine,
    libraries: Vec<String>,
    cases: Vec<Case>,
}

impl Report {
    pub fn start(machine: &Machine, libraries: Vec<String>) -> Self {
        let Machine { processor, instruction_set, threads, .. } = machine;
        println!("{processor}, {instruction_set}, {threads} threads\n{}\n", libraries.join("\n"));
        println!(
            "{:<42} {:>10} {:<11} {:>9} {:>9} {:>6} {:>6}  fastest peer",
            "case", "entries", "kernel", "ours µs", "peer µs", "ratio", "plan"
        );
        Self { machine: machine.clone(), libraries, cases: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn add(&mut self, case: Case) {
        let peer = case.fastest_peer();
        let sparse = fastest(&case.sparse_peers).map_or(String::new(), |peer| {
            format!("; {:.2}x {}", peer.seconds / case.ours.seconds, peer.name)
        });
        let limit =
            case.limit.as_ref().map_or(String::new(), |Limit { unit, achieved, measured }| {
                format!(
                    "; {achieved:.1} of {measured:.1} {unit}, {:.0}%",
                    100.0 * achieved / measured
                )
            });
        println!(
            "{:<42} {:>10} {:<11} {:>9.1} {:>9.1} {:>5.2}x {:>6.1}  {}{sparse}{limit}",
            format!("{}/{}", case.group, case.name),
            case.nnz,
            case.ours.name,
            case.ours.seconds * 1e6,
            peer.seconds * 1e6,
            case.speedup(),
            case.plan_seconds / case.ours.seconds,
            peer.name,
        );
        self.cases.push(case);
    }

    pub fn finish(self, json: &Path) -> Result<()> {
        println!(
            "\nRatio is the fastest peer's time over ours. Plan is planning time, in products."
        );
        for cases in self.cases.chunk_by(|left, right| left.group == right.group) {
            let mean = |of: fn(&Case) -> f64| {
                (cases.iter().map(|case| of(case).ln()).sum::<f64>() / cases.len() as f64).exp()
            };
            println!(
                "{}: geometric mean {:.2}x over {} cases, least {:.2}x, plan {:.1}",
                cases[0].group,
                mean(Case::speedup),
                cases.len(),
                cases.iter().map(Case::speedup).fold(f64::INFINITY, f64::min),
                mean(|case| case.plan_seconds / case.ours.seconds),
            );
        }
        std::fs::write(json, serde_json::to_string_pretty(&self)?)
            .with_context(|| format!("cannot write {}", json.display()))?;
        println!("Wrote {}", json.display());
        Ok(())
    }
}
