//! The planner's choice against the best that can be forced, and what planning costs.

use std::path::Path;

use anyhow::Result;
use sparse_benches::inputs::{files, generated, select};
use sparse_benches::layers::{Latest, Layer, WIDTHS};
use sparse_benches::timing::{geometric_mean, least};
use sparse_dispatch::{
    Backend, Cpu, Dtype, Element, Error, Format, Gives, MatrixLayout, Plan, PlanOptions, Stats,
    baseline, bf16, candidates,
};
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
const CHECKED_LAYER_ROWS: usize = 128;

struct Verdict {
    chosen: String,
    best: String,
    regret: f64,
    /// Planning time in products.
    planning: f64,
    /// The baseline's regret, and planning time in products for a single run. A layer has neither.
    others: Option<[f64; 2]>,
}

/// A group, a full name, and what judges the case.
type Case<'a> = (String, String, Box<dyn Fn() -> Result<Verdict> + 'a>);
type Judge = fn(&Source, usize, u16) -> Result<Verdict>;

pub fn run(filters: &[String], folder: Option<&Path>, rounds: u16) -> Result<()> {
    let groups = [("files", files(folder)?), ("generated", generated(&FAMILIES)?)];
    let latest = &Latest::default();
    let mut cases = Vec::<Case<'_>>::new();
    for (job, width, judge) in [
        ("spmv", 1, judge::<f64> as Judge),
        ("spmm/4", 4, judge::<f32>),
        ("spmm/32", 32, judge::<f32>),
    ] {
        for (group, sources) in &groups {
            for (name, source) in sources {
                let group = format!("regret/{job}/{group}");
                let name = format!("{group}/{name}");
                cases.push((group, name, Box::new(move || judge(source, width, rounds))));
            }
        }
    }
    for layer in Layer::all() {
        let judge = match layer.dtype {
            Dtype::I8 => judge_layer::<i8, f32>,
            Dtype::Bf16 => judge_layer::<bf16, bf16>,
            _ => judge_layer::<f32, f32>,
        };
        for width in WIDTHS {
            let group = format!("regret/{}", layer.group());
            let name = format!("{group}/{}", layer.name(width));
            cases.push((group, name, Box::new(move || judge(latest, layer, width, rounds))));
        }
    }
    select(&mut cases, filters, |(_, name, _)| name.clone())?;
    println!(
        "{:<50} {:<12} {:<12} {:>6} {:>6} {:>8} {:>6}",
        "case", "chosen", "best", "regret", "plan", "baseline", "once"
    );
    let mut summaries = Vec::new();
    for group in cases.chunk_by(|left, right| left.0 == right.0) {
        let mut verdicts = Vec::new();
        for (_, name, judge) in group {
            let verdict = judge()?;
            print_line(name, &verdict);
            verdicts.push(verdict);
        }
        summaries.push(summary(&group[0].0, &verdicts));
    }
    println!(
        "\nRegret is a choice's time over the best's. Plan and once are planning times, in products."
    );
    println!("{}", summaries.join("\n"));
    Ok(())
}

fn judge<T: Element>(source: &Source, width: usize, rounds: u16) -> Result<Verdict> {
    let csr = source.read_csr::<T>()?;
    let recommended = baseline::recommend(csr.pattern());
    let mut trial = Trial::<T>::new(csr.into(), width, MatrixLayout::RowMajor);
    let options = trial.options.clone();
    let (chosen, many_seconds) = trial.plan(options.clone(), 5)?;
    let (once, once_seconds) = trial.plan(options.clone().expected_runs(1), 5)?;
    let (ruled, _) = trial.plan(options.format(recommended), 1)?;

    let (keys, mut plans) = ([&chosen, &once, &ruled].map(key), vec![vec![chosen]]);
    for plan in [once, ruled] {
        if plans.iter().all(|known| key(&known[0]) != key(&plan)) {
            plans.push(vec![plan]);
        }
    }
    for options in rivals(&trial, &plans, &FORMATS)? {
        // A conversion that is refused is no rival.
        plans.extend(trial.plan(options, 1).ok().map(|(plan, _)| vec![plan]));
    }
    let times = Times::of(&mut trial, plans, &keys, usize::MAX, rounds)?;
    let [_, once, ruled] = keys.each_ref().map(|key| times.seconds(key));
    let others = Some([ruled / times.best().1, once_seconds / once]);
    Ok(Verdict { others, ..times.verdict(many_seconds) })
}

fn judge_layer<T: Gives<Y>, Y: Element>(
    latest: &Latest,
    layer: Layer,
    width: usize,
    rounds: u16,
) -> Result<Verdict> {
    let a = latest.get(layer, || Ok(layer.weights::<T>()?.0))?;
    let mut trial = Trial::<T, Y>::new((*a).clone(), width, MatrixLayout::ColMajor);
    let (chosen, plan_seconds) = trial.plan(trial.options.clone(), 1)?;
    let (keys, mut plans) = ([key(&chosen)], vec![trial.copies(chosen, &trial.options)?]);
    // The planner leaves a structured matrix in its format.
    let formats: &[_] = if a.format().is_structured() { &[] } else { &FORMATS };
    for options in rivals(&trial, &plans, formats)? {
        if let Ok((plan, _)) = trial.plan(options.clone(), 1) {
            plans.push(trial.copies(plan, &options)?);
        }
    }
    let times = Times::of(&mut trial, plans, &keys, CHECKED_LAYER_ROWS, rounds)?;
    Ok(times.verdict(plan_seconds))
}

/// A format and a kernel.
type Key = (Format, String);

fn key<T: Element>(plan: &Plan<T>) -> Key {
    (plan.decision().format(), plan.decision().kernel().to_owned())
}

/// The options that force each of the planner's candidates, and each kernel of `formats`. There is
/// one plan for each key, or noise between two of the same would count as regret.
fn rivals<T: Element, Y>(
    trial: &Trial<T, Y>,
    known: &[Vec<Plan<T>>],
    formats: &[Format],
) -> Result<Vec<PlanOptions>> {
    let (stats, target) = (Stats::of(&trial.a), Cpu::new().target());
    let mut all = candidates(&stats, &target, &trial.options)?;
    let limit = HOPELESS * all[0].run_seconds();
    for &format in formats {
        match candidates(&stats, &target, &trial.options.clone().format(format)) {
            Err(Error::NoKernelFits { .. }) => {}
            forced => all.extend(forced?),
        }
    }
    let mut keys: Vec<_> = known.iter().map(|copies| key(&copies[0])).collect();
    let mut rivals = Vec::new();
    for candidate in all.iter().filter(|candidate| candidate.run_seconds() <= limit) {
        let key = (candidate.format(), candidate.kernel().name().to_owned());
        if !keys.contains(&key) {
            rivals.push(trial.options.clone().format(key.0).kernel(&key.1));
            keys.push(key);
        }
    }
    Ok(rivals)
}

/// The time of each plan's product. The planner's choice is first.
struct Times(Vec<(Key, f64)>);

impl Times {
    /// Only the plans with a chance, and those that are `wanted`, are checked and timed closely.
    fn of<T: Gives<Y>, Y: Element>(
        trial: &mut Trial<T, Y>,
        mut plans: Vec<Vec<Plan<T>>>,
        wanted: &[Key],
        checked_rows: usize,
        rounds: u16,
    ) -> Result<Self> {
        let rough = trial.race(&plans, 1)?;
        let (least, mut rough) = (least(rough.iter().copied()), rough.into_iter());
        plans.retain(|copies| {
            rough.next().is_some_and(|seconds| seconds < 3.0 * least)
                || wanted.contains(&key(&copies[0]))
        });
        trial.check(&plans, checked_rows)?;
        let keys = plans.iter().map(|copies| key(&copies[0]));
        Ok(Self(keys.zip(trial.race(&plans, rounds)?).collect()))
    }

    fn seconds(&self, wanted: &Key) -> f64 {
        self.0.iter().find(|(key, _)| key == wanted).expect("it was kept").1
    }

    fn best(&self) -> &(Key, f64) {
        self.0.iter().min_by(|left, right| left.1.total_cmp(&right.1)).expect("the choice was kept")
    }

    fn verdict(&self, plan_seconds: f64) -> Verdict {
        let (((_, chosen), seconds), ((_, best), least)) = (self.0[0].clone(), self.best().clone());
        let (regret, planning) = (seconds / least, plan_seconds / seconds);
        Verdict { chosen, best, regret, planning, others: None }
    }
}

fn print_line(name: &str, Verdict { chosen, best, regret, planning, others }: &Verdict) {
    let others =
        others.map_or(String::new(), |[baseline, once]| format!(" {baseline:>8.2} {once:>6.2}"));
    println!("{name:<50} {chosen:<12} {best:<12} {regret:>6.2} {planning:>6.1}{others}");
}

fn summary(group: &str, verdicts: &[Verdict]) -> String {
    let spread = |title, of: fn(&Verdict) -> Option<f64>| {
        let values = verdicts.iter().map(of).collect::<Option<Vec<_>>>()?;
        let worst = values.iter().copied().fold(0.0, f64::max);
        Some(format!("{title} {:.2} (worst {worst:.2})", geometric_mean(values.into_iter())))
    };
    let spreads = [
        spread("regret", |verdict| Some(verdict.regret)),
        spread("plan", |verdict| Some(verdict.planning)),
        spread("baseline", |verdict| Some(verdict.others?[0])),
        spread("once", |verdict| Some(verdict.others?[1])),
    ];
    let spreads: Vec<_> = spreads.into_iter().flatten().collect();
    format!("{group}, geometric means of {}: {}", verdicts.len(), spreads.join(", "))
}
