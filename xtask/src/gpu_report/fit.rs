//! Fits a factor to each part of the planner's predicted times, by least squares on their logarithms.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// A part is fitted only if it makes up this share of this many predictions.
const TELLING_SHARE: f64 = 0.25;
const FEWEST_SAMPLES: usize = 2;
const SMALLEST_STEP: f64 = 1e-5;

/// A part that is not in it has the factor 1.
pub type Factors = BTreeMap<String, f64>;

/// A measured time, and the kit's `Model` of it.
pub struct Sample {
    seconds: f64,
    in_turn: Vec<(String, f64)>,
    at_once: Vec<(String, f64)>,
    exposed: f64,
}

impl Sample {
    /// From an entry of the report, if it has both.
    pub fn of(entry: &Value) -> Option<Self> {
        let parts = |key: &str| {
            let all = entry["model"][key].as_object()?.iter();
            all.map(|(part, seconds)| Some((part.clone(), seconds.as_f64()?)))
                .collect::<Option<_>>()
        };
        Some(Self {
            seconds: entry["seconds"].as_f64().filter(|&seconds| seconds > 0.0)?,
            in_turn: parts("in_turn")?,
            at_once: parts("at_once")?,
            exposed: entry["model"]["exposed"].as_f64()?,
        })
    }

    fn predicted(&self, factors: &Factors) -> f64 {
        let scaled = |(part, seconds): &(String, f64)| seconds * factors.get(part).unwrap_or(&1.0);
        let limits = self.at_once.iter().map(scaled);
        let (slowest, sum) = (limits.clone().fold(0.0, f64::max), limits.sum::<f64>());
        self.in_turn.iter().map(scaled).sum::<f64>() + slowest + self.exposed * (sum - slowest)
    }

    fn telling_parts(&self) -> impl Iterator<Item = &String> {
        let least = TELLING_SHARE * self.predicted(&Factors::new());
        let parts = self.in_turn.iter().chain(&self.at_once);
        parts.filter(move |part| part.1 >= least).map(|part| &part.0)
    }
}

/// The root mean square of the logarithms of predicted over measured time.
pub fn error(samples: &[Sample], factors: &Factors) -> f64 {
    let square = |sample: &Sample| (sample.predicted(factors) / sample.seconds).ln().powi(2);
    (samples.iter().map(square).sum::<f64>() / samples.len().max(1) as f64).sqrt()
}

/// Moves one factor at a time, in ever smaller steps. The maximum in the model rules out a solver.
pub fn factors(samples: &[Sample]) -> Factors {
    let telling: Vec<_> = samples.iter().flat_map(Sample::telling_parts).collect();
    let is_known =
        |part: &&String| telling.iter().filter(|&own| own == part).count() >= FEWEST_SAMPLES;
    let parts: BTreeSet<_> = telling.iter().copied().filter(is_known).collect();
    let mut best: Factors = parts.iter().map(|&part| (part.clone(), 1.0)).collect();
    let (mut least, mut step) = (error(samples, &best), 0.5_f64);
    while step > SMALLEST_STEP {
        let before = least;
        for (&part, change) in parts.iter().flat_map(|part| [(part, step), (part, -step)]) {
            let mut tried = best.clone();
            // No rate is out by more than this, and a part that drops from sight must not run to 0.
            tried.insert(part.clone(), (best[part] * change.exp()).clamp(0.1, 10.0));
            let error = error(samples, &tried);
            if error < least {
                (best, least) = (tried, error);
            }
        }
        if least == before {
            step /= 2.0;
        }
    }
    best
}
