//! Times each kernel on random matrices, and prints the rates that predict those times best.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use sparse_dispatch::{Backend, Candidate, Cpu, Dtype, Element, MatrixLayout, Stats, candidates};

use crate::patterns::{Family, draw_entries};
use crate::trial::{Trial, geometric_mean};

const CASES: u64 = 400;
const WIDTHS: [usize; 14] = [1, 1, 1, 1, 1, 1, 2, 4, 8, 16, 32, 32, 64, 256];
/// A kernel predicted to be this much slower than the best is not worth predicting well.
const HOPELESS: f64 = 2.5;
/// Rough rates in nanoseconds, for planning and for a run. They decide what the timings leave open.
const PRIORS: [&[f64]; 2] =
    [&[5000.0, 2.0, 0.2, 2.0], &[100.0, 0.3, 0.3, 0.5, 4.0, 0.3, 1.0, 4.0, 0.02, 0.03, 1.0]];
const PRIOR_WEIGHT: f64 = 0.01;

/// The terms of a prediction, each over the measured time, so that a perfect one sums to 1.
type Observations = Vec<Vec<f64>>;

pub fn run(rounds: u16) -> Result<()> {
    let mut models = BTreeMap::new();
    let mut regrets = Vec::new();
    for seed in 0..CASES {
        let measure = match seed % 25 {
            0 => measure::<i8>,
            1..13 => measure::<f64>,
            _ => measure::<f32>,
        };
        regrets.push(measure(&mut Rng::with_seed(seed), rounds, &mut models)?);
    }
    let worst = regrets.iter().copied().fold(1.0, f64::max);
    let mean = geometric_mean(regrets.into_iter());
    println!("// The present rates' regret here: geometric mean {mean:.2}, worst {worst:.2}.");
    for (model, observations) in &models {
        let [plan, run] = [0, 1].map(|part| fit(&observations[part], PRIORS[part]));
        let errors = observations[1].iter().map(|terms| dot(terms, &run).ln().abs().exp());
        let error = 100.0 * (geometric_mean(errors) - 1.0);
        let cases = observations[1].len();
        println!(
            "    ({model:?}, {:?}, {:?}), // {cases} cases, off by {error:.0}%",
            shortened(&plan),
            shortened(&run)
        );
    }
    Ok(())
}

/// Adds one case's observations, and returns the regret of the present rates on it.
fn measure<T: Element>(
    random: &mut Rng,
    rounds: u16,
    models: &mut BTreeMap<&'static str, [Observations; 2]>,
) -> Result<f64> {
    let width = WIDTHS[random.usize(..WIDTHS.len())];
    let order =
        if random.usize(..4) == 0 { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor };
    let family = if T::DTYPE == Dtype::I8 { Family::TwoFour } else { Family::draw(random) };
    let nnz = draw_entries(random, width);
    let mut trial = Trial::new(family.generate::<T>(random, nnz)?.into(), width, order);
    let mut ranked = candidates(&Stats::of(&trial.a), &Cpu::new().target(), &trial.options)?;
    let limit = HOPELESS * ranked[0].run_seconds();
    ranked.retain(|candidate| candidate.run_seconds() <= limit);
    let plan = |candidate: &Candidate| {
        trial.plan(
            trial.options.clone().format(candidate.format()).kernel(candidate.kernel().name()),
            1,
        )
    };
    let (plans, plan_seconds): (Vec<_>, Vec<_>) = ranked.iter().map(plan).collect::<Result<_>>()?;
    let run_seconds = trial.race(&plans, rounds)?;
    // Every plan pays for the statistics, so that is no part of a kernel's own cost.
    let shared = 0.9 * plan_seconds.iter().copied().fold(f64::INFINITY, f64::min);
    for (index, candidate) in ranked.iter().enumerate() {
        let (model, plan, run) = candidate.terms();
        let over =
            |terms: &[f64], seconds: f64| terms.iter().map(|term| term * 1e-9 / seconds).collect();
        let [for_plan, for_run] = models.entry(model).or_default();
        for_plan.push(over(plan, plan_seconds[index] - shared));
        for_run.push(over(run, run_seconds[index]));
    }
    let regret = run_seconds[0] / run_seconds.iter().copied().fold(f64::INFINITY, f64::min);
    if regret > 1.3 {
        let times = ranked.iter().zip(&run_seconds).map(|(candidate, seconds)| {
            format!(
                "{} {:.0} ({:.0})",
                candidate.kernel().name(),
                1e6 * seconds,
                1e6 * candidate.run_seconds()
            )
        });
        let (shape, nnz, times) =
            (trial.a.shape(), trial.a.nnz(), times.collect::<Vec<_>>().join(", "));
        eprintln!(
            "regret {regret:.2}: {family:.2?}, {shape}, {nnz} of {}, {order:?} {width}; µs (predicted): {times}",
            T::DTYPE
        );
    }
    Ok(regret)
}

/// Non-negative least squares by coordinate descent. Weights make the error about logarithmic, since
/// plain relative error would forgive a low prediction more than a high one.
fn fit(observations: &Observations, priors: &[f64]) -> Vec<f64> {
    let mut rates = priors.to_vec();
    for _ in 0..500 {
        for (term, &prior) in priors.iter().enumerate() {
            let mut curvature = PRIOR_WEIGHT / (prior * prior);
            let mut slope = curvature * (rates[term] - prior);
            for terms in observations {
                let predicted = dot(terms, &rates).max(1e-3);
                let sensitivity = terms[term] / predicted;
                slope += sensitivity * predicted.ln().clamp(-0.4, 0.4);
                curvature += sensitivity * sensitivity;
            }
            rates[term] = (rates[term] - slope / curvature).max(0.0);
        }
    }
    rates
}

fn dot(terms: &[f64], rates: &[f64]) -> f64 {
    terms.iter().zip(rates).map(|(term, rate)| term * rate).sum()
}

/// Two significant digits, which is all that the timings support.
fn shortened(rates: &[f64]) -> Vec<f64> {
    rates.iter().map(|rate| format!("{rate:.1e}").parse().expect("a number was printed")).collect()
}
