//! Times each kernel on random matrices, and prints the rates that predict those times best.

use std::collections::BTreeMap;

use anyhow::Result;
use fastrand::Rng;
use sparse_cpu::cost::{Planning, RateKey, Running};
use sparse_dispatch::{
    Backend, Candidate, Cpu, Element, Format, Gives, MatrixLayout, Stats, bf16, candidates,
};

use crate::patterns::{Family, draw_entries};
use crate::trial::{Trial, geometric_mean};

const CASES: usize = 960;
const WIDTHS: [usize; 14] = [1, 1, 1, 1, 1, 1, 2, 4, 8, 16, 32, 32, 64, 256];
/// A kernel predicted to be this much slower than the best is not worth predicting well.
const HOPELESS: f64 = 2.5;
/// Rough rates for [`Planning`] and [`Running`], which decide what the timings leave open.
const PRIORS: [&[f64]; 2] =
    [&[5000.0, 2.0, 0.2, 2.0], &[300.0, 0.3, 0.3, 0.3, 0.5, 4.0, 0.3, 1.0, 4.0, 0.02, 0.03, 1.0]];
const PRIOR_WEIGHT: f64 = 0.02;

/// How many kernels' worth of evidence holds a case's own factor at 1. Planning times get none,
/// since they are weighed against runs and not against each other.
const CASE_WEIGHTS: [f64; 2] = [f64::INFINITY, 0.5];

/// One timing. Its terms are each over the measured time, so that a perfect prediction sums to 1.
struct Observation {
    case: usize,
    terms: Vec<f64>,
}

/// Each model's timings.
type Observations = BTreeMap<RateKey, Vec<Observation>>;

pub fn run(rounds: u16) -> Result<()> {
    let (mut observations, mut regrets) = (Default::default(), Vec::new());
    for case in 0..CASES {
        let measure = match case % 30 {
            0..3 => measure::<i8, f32>,
            3..6 => measure::<bf16, bf16>,
            6..18 => measure::<f64, f64>,
            _ => measure::<f32, f32>,
        };
        regrets.push(measure(case, rounds, &mut observations)?);
    }
    let worst = regrets.iter().copied().fold(1.0, f64::max);
    let mean = geometric_mean(regrets.into_iter());
    eprintln!("The present rates' regret here: geometric mean {mean:.2}, worst {worst:.2}.");
    let [plans, runs] =
        [0, 1].map(|part| fit(&observations[part], PRIORS[part], CASE_WEIGHTS[part]));
    for ((model, plan), run) in observations[0].keys().zip(plans).zip(runs) {
        let plan: Planning = bytemuck::cast_slice(&shortened(&plan))[0];
        let run: Running = bytemuck::cast_slice(&shortened(&run))[0];
        println!("        RateKey::{model:?} => ({plan:?}, {run:?}),");
    }
    Ok(())
}

/// Adds one case's observations, and returns the regret of the present rates on it.
fn measure<T: Gives<Y>, Y: Element>(
    case: usize,
    rounds: u16,
    observations: &mut [Observations; 2],
) -> Result<f64> {
    let random = &mut Rng::with_seed(case as u64);
    let width = WIDTHS[random.usize(..WIDTHS.len())];
    let order =
        if random.usize(..4) == 0 { MatrixLayout::ColMajor } else { MatrixLayout::RowMajor };
    let family = if size_of::<T>() < 4 { Family::draw_layer(random) } else { Family::draw(random) };
    let nnz = draw_entries(random, width);
    let mut trial = Trial::<T, Y>::new(family.generate::<T>(random, nnz)?.into(), width, order);
    let mut ranked = candidates(&Stats::of(&trial.a), &Cpu::new().target(), &trial.options)?;
    let limit = HOPELESS * ranked[0].run_seconds();
    ranked.retain(|candidate| {
        candidate.run_seconds() <= limit || candidate.format() == Format::TwoFour
    });
    let plan = |candidate: &Candidate| {
        trial.plan(
            trial.options.clone().format(candidate.format()).kernel(candidate.kernel().name()),
            1,
        )
    };
    let (mut plans, mut plan_seconds) = (Vec::new(), Vec::new());
    // A format that would be mostly padding is refused.
    ranked.retain(|candidate| {
        let Ok((made, seconds)) = plan(candidate) else { return false };
        plans.push(vec![made]);
        plan_seconds.push(seconds);
        true
    });
    let run_seconds = trial.race(&plans, rounds)?;
    // Every plan pays for the statistics, so that is no part of a kernel's own cost.
    let shared = 0.9 * plan_seconds.iter().copied().fold(f64::INFINITY, f64::min);
    for (index, candidate) in ranked.iter().enumerate() {
        let amounts = candidate.amounts().expect("the candidate is the CPU's");
        let (model, plan, run) = (amounts.key, [amounts.planning], [amounts.running]);
        let (plan, run): (&[f64], &[f64]) =
            (bytemuck::cast_slice(&plan), bytemuck::cast_slice(&run));
        let timings = [(plan, plan_seconds[index] - shared), (run, run_seconds[index])];
        for (observations, (terms, seconds)) in observations.iter_mut().zip(timings) {
            let terms = terms.iter().map(|term| term * 1e-9 / seconds).collect();
            observations.entry(model).or_default().push(Observation { case, terms });
        }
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

/// Each model's rates. An error that all of a case's kernels share changes no choice, and is mostly
/// the machine's noise, so each case has a factor of its own that takes it up.
fn fit(observations: &Observations, priors: &[f64], case_weight: f64) -> Vec<Vec<f64>> {
    let mut all_rates = vec![priors.to_vec(); observations.len()];
    let mut shared_errors = vec![0.0; CASES];
    for _ in 0..300 {
        let mut sums = vec![(0.0, case_weight); CASES];
        for (observations, rates) in observations.values().zip(&mut all_rates) {
            descend(rates, observations, &shared_errors, priors);
            for Observation { case, terms } in observations {
                sums[*case] =
                    (sums[*case].0 + dot(terms, rates).max(1e-3).ln(), sums[*case].1 + 1.0);
            }
        }
        shared_errors = sums.into_iter().map(|(sum, count)| sum / count).collect();
    }
    all_rates
}

/// One step for each rate, which stays at 0 or above, on the squared logarithmic error. Outliers'
/// pull is capped.
fn descend(rates: &mut [f64], observations: &[Observation], shared_errors: &[f64], priors: &[f64]) {
    for (term, &prior) in priors.iter().enumerate() {
        let mut curvature = PRIOR_WEIGHT / (prior * prior);
        let mut slope = curvature * (rates[term] - prior);
        for Observation { case, terms } in observations {
            let predicted = dot(terms, rates).max(1e-3);
            let sensitivity = terms[term] / predicted;
            slope += sensitivity * (predicted.ln() - shared_errors[*case]).clamp(-0.3, 0.3);
            curvature += sensitivity * sensitivity;
        }
        rates[term] = (rates[term] - slope / curvature).max(0.0);
    }
}

fn dot(terms: &[f64], rates: &[f64]) -> f64 {
    terms.iter().zip(rates).map(|(term, rate)| term * rate).sum()
}

/// Two significant digits, which is all that the timings support.
fn shortened(rates: &[f64]) -> Vec<f64> {
    rates.iter().map(|rate| format!("{rate:.1e}").parse().expect("a number was printed")).collect()
}
