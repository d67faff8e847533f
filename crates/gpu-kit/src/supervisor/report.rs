//! What `report.json` holds.

use std::collections::BTreeMap;

use gpu_kit::{Baseline, Case, Device, Entry, Family, Outcome, Side, Verdict};
use serde::Serialize;

/// What f64 SpMV aims for on an H100, as a geometric mean of its ratios to cuSPARSE's best path.
const SPMV_MEAN_TARGET: f64 = 1.2;

#[derive(Default, Serialize)]
pub struct Report {
    /// False until the run is over.
    pub passed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    pub version: &'static str,
    pub is_rehearsal: bool,
    pub filter: String,
    pub device: Option<Device>,
    pub libraries: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub copy_bytes_per_second: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spmv_geometric_mean: Option<Ratio>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regret: Option<Regret>,
    pub kernels: Vec<Kernel>,
    pub checks: Vec<Check>,
    pub cases: Vec<Comparison>,
}

#[derive(Serialize)]
pub struct Kernel {
    pub name: String,
    pub family: Family,
    /// `Passed` once it has passed the conformance suite and failed nothing.
    pub verdict: Verdict,
    pub cases_passed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Step {
    Probe,
    Python,
    ShortConformance,
    Conformance,
    Memcheck,
    Racecheck,
    Timing,
}

#[derive(Serialize)]
pub struct Check {
    pub step: Step,
    pub subject: String,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Serialize)]
pub struct Comparison {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub ratios: Vec<Ratio>,
    /// The planner's time over the best forced kernel's, with the layout in which that is worse.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub regret: Option<f64>,
    #[serde(flatten)]
    pub case: Case,
}

/// Over the unstructured cases.
#[derive(Serialize)]
pub struct Regret {
    pub geometric_mean: f64,
    pub worst: f64,
    pub worst_case: String,
}

/// The speed of the planner's choice over a baseline's.
#[derive(Serialize)]
pub struct Ratio {
    pub over: Baseline,
    /// The fastest peer, or what a mean is over.
    pub of: String,
    pub value: f64,
    pub target: Option<f64>,
}

impl Report {
    pub fn new(filter: &str, is_rehearsal: bool) -> Self {
        let version = env!("CARGO_PKG_VERSION");
        Self { version, is_rehearsal, filter: filter.into(), ..Self::default() }
    }

    pub fn add_kernel(&mut self, name: &str, family: Family) {
        let verdict = Verdict::Unfinished;
        self.kernels.push(Kernel { name: name.into(), family, verdict, cases_passed: 0 });
    }

    pub fn add_check(&mut self, step: Step, subject: &str, outcome: Outcome) {
        if let Some(kernel) = self.kernel(subject)
            && (outcome.verdict == Verdict::Failed || step == Step::Conformance)
        {
            kernel.verdict = outcome.verdict;
        }
        self.checks.push(Check { step, subject: subject.into(), outcome });
    }

    pub fn add_case(&mut self, case: Case) {
        for kernel in &mut self.kernels {
            let own = case.entries.iter().filter(|entry| entry.name == kernel.name);
            match own.map(|entry| entry.outcome.verdict).max() {
                Some(Verdict::Passed) => kernel.cases_passed += 1,
                Some(Verdict::Failed) => kernel.verdict = Verdict::Failed,
                _ => {}
            }
        }
        let baselines = [Baseline::Dense, Baseline::Sparse, Baseline::Copy];
        let ratios = baselines.into_iter().filter_map(|over| self.ratio(&case, over)).collect();
        self.cases.push(Comparison { ratios, regret: regret_of(&case), case });
        self.regret = self.regret();
        self.spmv_geometric_mean = self.mean();
    }

    pub fn finish(&mut self, error: Option<anyhow::Error>) {
        self.error = error.map(|error| format!("{error:#}"));
        // A card may be too slow for all the timing and sanitizing, but a rehearsal has no excuse.
        let is_bad = |Check { step, outcome, .. }: &Check| match step {
            Step::Python | Step::Memcheck | Step::Racecheck | Step::Timing
                if !self.is_rehearsal =>
            {
                outcome.verdict == Verdict::Failed
            }
            _ => outcome.verdict != Verdict::Passed,
        };
        let mut entries = self.cases.iter().flat_map(|timed| &timed.case.entries);
        self.passed = self.error.is_none()
            && !self.checks.iter().any(is_bad)
            && !entries.any(|entry| entry.outcome.verdict == Verdict::Failed);
    }

    fn kernel(&mut self, name: &str) -> Option<&mut Kernel> {
        self.kernels.iter_mut().find(|kernel| kernel.name == name)
    }

    fn ratio(&self, case: &Case, over: Baseline) -> Option<Ratio> {
        let (ours, seconds) = fastest(case, Side::Planned)?;
        let peer = |side| fastest(case, side).map(|(peer, seconds)| (peer.name.as_str(), seconds));
        let (of, baseline) = match over {
            Baseline::Dense => peer(Side::DensePeer)?,
            Baseline::Sparse => peer(Side::SparsePeer)?,
            Baseline::Copy => ("copy", ours.bytes? as f64 / self.copy_bytes_per_second?),
        };
        let target = case.targets.iter().find(|target| target.0 == over).map(|target| target.1);
        Some(Ratio { over, of: of.into(), value: baseline / seconds, target })
    }

    fn regret(&self) -> Option<Regret> {
        let each = self.cases.iter().filter_map(|timed| Some((timed.regret?, &timed.case.name)));
        let (worst, name) = each.clone().max_by(|left, right| left.0.total_cmp(&right.0))?;
        let mean = each.clone().map(|(regret, _)| regret.ln()).sum::<f64>() / each.count() as f64;
        Some(Regret { geometric_mean: mean.exp(), worst, worst_case: name.clone() })
    }

    fn mean(&self) -> Option<Ratio> {
        let counted = self.cases.iter().filter(|timed| timed.case.is_in_mean);
        let ratios =
            counted.flat_map(|timed| &timed.ratios).filter(|ratio| ratio.over == Baseline::Sparse);
        let logarithms: Vec<_> = ratios.map(|ratio| ratio.value.ln()).collect();
        (!logarithms.is_empty()).then(|| Ratio {
            over: Baseline::Sparse,
            of: format!("{} matrices", logarithms.len()),
            value: (logarithms.iter().sum::<f64>() / logarithms.len() as f64).exp(),
            target: Some(SPMV_MEAN_TARGET),
        })
    }
}

fn regret_of(case: &Case) -> Option<f64> {
    let of_side = |side| case.entries.iter().filter(move |entry| entry.side == side);
    let regrets = of_side(Side::Planned).filter(|_| case.is_unstructured).filter_map(|planned| {
        let rivals = of_side(Side::Kernel).filter(|entry| entry.layout == planned.layout);
        Some(planned.seconds? / rivals.filter_map(|entry| entry.seconds).reduce(f64::min)?)
    });
    regrets.reduce(f64::max)
}

pub fn fastest(case: &Case, side: Side) -> Option<(&Entry, f64)> {
    let entries = case.entries.iter().filter(|entry| entry.side == side);
    let timed = entries.filter_map(|entry| Some((entry, entry.seconds?)));
    timed.min_by(|left, right| left.1.total_cmp(&right.1))
}
