//! The planner's choice against the best that can be forced, and what planning costs.

use std::path::Path;

use anyhow::Result;
use sparse_benches::inputs::{files, generated, select};
use sparse_benches::timing::geometric_mean;
use sparse_dispatch::{Backend, Cpu, Element, Format, MatrixLayout, Stats, baseline, candidates};
use sparse_io::Source;

use crate::trial::Trial;

const FAMILIES: [&str; 11] = [
    "poisson2d:300",
    "poisson3d:64",
    "stencil27:24",
    "fem:16:2",
    "fem:12",
    "fem:12:4",
    "fem:10:6",
    "powerlaw:50000",
    "longrows:50000",
    "random:20000",
    "random:1000:900",
];
const FORMATS: [Format; 11] = [
    Format::Csr,
    Format::Ell,
    Format::Sell,
    Format::Hyb,
    Format::Csr5,
    Format::Bsr(2),
    Format::Bsr(3),
    Format::Bsr(4),
    Format::Bsr(6),
    Format::Bsr(8),
    Format::Dense,
];
/// A kernel predicted to be this much slower than the choice would only take most of the time.
const HOPELESS: f64 = 8.0;

struct Verdict {
    regret: f64,
    baseline_regret: f64,
    /// Planning time in products, for many runs and for one.
    planning: [f64; 2],
}

type Judge = fn(&str, &Source, usize, u16) -> Result<Verdict>;

pub fn run(filters: &[String], folder: Option<&Path>, rounds: u16) -> Result<()> {
    let groups = [("files", files(folder)?), ("generated", generated(&FAMILIES)?)];
    let mut cases = Vec::new();
    for (job, width, judge) in [("spmv", 1, judge::<f64> as Judge), ("spmm", 32, judge::<f32>)] {
        for (group, sources) in &groups {
            cases.extend(sources.iter().map(|(name, source)| {
                let group = format!("regret/{job}/{group}");
                let name = format!("{group}/{name}");
                (group, name.clone(), move || judge(&name, source, width, rounds))
            }));
        }
    }
    select(&mut cases, filters, |(_, name, _)| name.clone())?;
    println!(
        "{:<50} {:<12} {:<12} {:>6} {:>8} {:>6} {:>6}",
        "case", "chosen", "best", "regret", "baseline", "plan", "once"
    );
    let mut summaries = Vec::new();
    for group in cases.chunk_by(|left, right| left.0 == right.0) {
        let verdicts = group.iter().map(|(.., judge)| judge()).collect::<Result<Vec<_>>>()?;
        summaries.push(summary(&group[0].0, &verdicts));
    }
    println!(
        "\nRegret is a choice's time over the best's. Plan and once are planning times, in products."
    );
    println!("{}", summaries.join("\n"));
    Ok(())
}

fn judge<T: Element>(name: &str, source: &Source, width: usize, rounds: u16) -> Result<Verdict> {
    let csr = source.read_csr::<T>()?;
    let recommended = baseline::recommend(csr.pattern());
    let mut trial = Trial::new(csr.into(), width, MatrixLayout::RowMajor);
    let (stats, target, options) =
        (Stats::of(&trial.a), Cpu::new().target(), trial.options.clone());
    let (chosen, many_seconds) = trial.plan(options.clone(), 5)?;
    let (once, once_seconds) = trial.plan(options.clone().expected_runs(1), 5)?;
    let (ruled, _) = trial.plan(options.clone().format(recommended), 1)?;

    // One plan for each kernel and format, or noise between two of the same would count as regret.
    let key = |plan: &sparse_dispatch::Plan<T>| {
        (plan.decision().format(), plan.decision().kernel().to_owned())
    };
    let (keys, mut plans) = ([&chosen, &once, &ruled].map(key), vec![chosen]);
    for plan in [once, ruled] {
        if plans.iter().all(|known| key(known) != key(&plan)) {
            plans.push(plan);
        }
    }
    let least_predicted = candidates(&stats, &target, &options)?[0].run_seconds();
    for format in FORMATS {
        for candidate in candidates(&stats, &target, &options.clone().format(format))? {
            let kernel = candidate.kernel().name();
            let is_hopeless = candidate.run_seconds() > HOPELESS * least_predicted;
            let is_new = plans.iter().all(|known| key(known) != (format, kernel.to_owned()));
            if is_new && !is_hopeless {
                // A conversion that is refused is no rival.
                plans.extend(
                    trial
                        .plan(options.clone().format(format).kernel(kernel), 1)
                        .ok()
                        .map(|(plan, _)| plan),
                );
            }
        }
    }
    // Only those with a chance are timed closely.
    let rough = trial.race(&plans, 1)?;
    let least = rough.iter().copied().fold(f64::INFINITY, f64::min);
    let mut rough = rough.into_iter();
    plans.retain(|plan| {
        rough.next().is_some_and(|seconds| seconds < 3.0 * least) || keys.contains(&key(plan))
    });
    trial.check(&plans)?;
    let seconds = trial.race(&plans, rounds)?;

    let best = (0..plans.len())
        .min_by(|&left, &right| seconds[left].total_cmp(&seconds[right]))
        .unwrap_or(0);
    let time_of =
        |wanted| seconds[plans.iter().position(|plan| key(plan) == wanted).expect("it was kept")];
    let [chosen, once, ruled] = keys.map(time_of);
    let verdict = Verdict {
        regret: chosen / seconds[best],
        baseline_regret: ruled / seconds[best],
        planning: [many_seconds / chosen, once_seconds / once],
    };
    println!(
        "{name:<50} {:<12} {:<12} {:>6.2} {:>8.2} {:>6.1} {:>6.2}",
        plans[0].decision().kernel(),
        plans[best].decision().kernel(),
        verdict.regret,
        verdict.baseline_regret,
        verdict.planning[0],
        verdict.planning[1],
    );
    Ok(verdict)
}

fn summary(group: &str, verdicts: &[Verdict]) -> String {
    let spread = |of: fn(&Verdict) -> f64| {
        let worst = verdicts.iter().map(of).fold(0.0, f64::max);
        format!("{:.2} (worst {worst:.2})", geometric_mean(verdicts.iter().map(of)))
    };
    format!(
        "{group}, geometric means of {}: regret {}, baseline {}, plan {}, once {}",
        verdicts.len(),
        spread(|verdict| verdict.regret),
        spread(|verdict| verdict.baseline_regret),
        spread(|verdict| verdict.planning[0]),
        spread(|verdict| verdict.planning[1]),
    )
}
