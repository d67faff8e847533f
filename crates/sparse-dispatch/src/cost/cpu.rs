//! The CPU's model: a kernel's time is a sum of amounts of work, each times a fitted rate.

use sparse_format::Format;

use super::cpu_rates::RATES;
use super::cpu_work::{LANES, Work};
use super::{Estimate, Sizes, Workload, miss_share, scatter};
use crate::select::{Candidate, Offer};

pub(super) const PLAN_TERMS: usize = 4;
pub(super) const RUN_TERMS: usize = 12;

/// Rough rates in nanoseconds, for planning and for a run. They stand in for a row that `RATES` lacks,
/// and decide what the timings of a fit leave open.
pub const DEFAULT_RATES: ([f64; PLAN_TERMS], [f64; RUN_TERMS]) =
    ([5000.0, 2.0, 0.2, 2.0], [300.0, 0.3, 0.3, 0.3, 0.5, 4.0, 0.3, 1.0, 4.0, 0.02, 0.03, 1.0]);

/// Sizes that most cores of the last ten years have, or pass.
const CACHES: [f64; 3] = [32e3, 512e3, 16e6];
const CACHE_LINE: f64 = 64.0;
/// How many steps of a loop a core learns by heart, exits and all, over repeated products.
const LEARNT_STEPS: f64 = 15e3;
/// The least work that a kernel gives a thread, in entries.
const ENTRIES_PER_THREAD: f64 = 6e3;
/// What starting a pass costs on one thread, as a share of handing it to several.
const LONE_CALL: f64 = 0.15;
/// Memory gains little from more threads than this.
const THREADS_TO_SATURATE: f64 = 8.0;

pub(super) fn estimate(
    offer: Offer,
    workload: &Workload<'_>,
    sizes: Sizes,
    threads: usize,
) -> Estimate {
    let work = Work::of(offer, workload, sizes);
    let crew = |entries: f64| (entries / ENTRIES_PER_THREAD).floor().clamp(1.0, threads as f64);
    let per_pass = (sizes.stored + 2.0 * sizes.rows) * (sizes.width / work.passes / 4.0).max(1.0);
    let threads = crew(per_pass).min(work.parallelism.max(1.0));

    let (scattered, reach) = scatter(workload.stats);
    let reach = work.panel.map_or(reach, |panel| reach.min(panel));
    let (gathers, gather_bytes) = work.gathers;
    let lines = work.passes * gathers * scattered * (gather_bytes / CACHE_LINE).ceil();
    // The other entries find X where the row above left it, unless one row's X outgrows the cache.
    let near_lines = work.passes * gathers * (1.0 - scattered) * gather_bytes / CACHE_LINE;
    let row_bytes = gathers / sizes.rows.max(1.0) * gather_bytes;
    let misses = CACHES.map(|cache| {
        lines * miss_share(reach * gather_bytes, cache)
            + near_lines * sweep_miss_share(row_bytes, cache)
    });
    let operands = (sizes.rows + sizes.cols) * sizes.width * sizes.element;
    let (moved, held) =
        (work.passes * work.bytes + operands + work.refetched, work.bytes + operands);
    let scanned = if sizes.has_fill { sizes.cols * sizes.width / LANES } else { 0.0 };
    let run = [
        work.passes * if threads > 1.0 { 1.0 } else { LONE_CALL },
        work.steps[0] / threads,
        work.steps[1] / threads,
        work.steps[2] / threads,
        work.stores / threads,
        work.passes * work.surprises * miss_share((gathers + sizes.rows) / threads, LEARNT_STEPS)
            / threads,
        misses[0] / threads,
        misses[1] / threads,
        misses[2] / threads,
        moved * sweep_miss_share(held / threads, CACHES[1]) / threads,
        moved * miss_share(held, CACHES[2]) / threads.min(THREADS_TO_SATURATE),
        work.staged + scanned,
    ];
    let is_as_given = offer.format == workload.stats.format() && !work.repacks;
    let plan = match is_as_given && offer.format == Format::Csr {
        true => [1.0, 0.0, 0.0, 0.0],
        false => [1.0, sizes.nnz, work.bytes, sizes.rows],
    };
    let fitted = RATES.iter().find(|(model, ..)| *model == work.model);
    let (plan_rates, run_rates) = fitted.map_or(DEFAULT_RATES, |&(_, plan, run)| (plan, run));
    let seconds = |terms: &[f64], rates: &[f64]| {
        1e-9 * terms.iter().zip(rates).map(|(term, rate)| term * rate).sum::<f64>()
    };
    Estimate {
        bytes: work.bytes,
        plan_seconds: seconds(&plan, &plan_rates),
        run_seconds: seconds(&run, &run_rates),
        converts: work.repacks,
        fits: true,
        terms: (work.model, plan, run),
    }
}

/// A CPU candidate's row of the rates, and the amounts that they multiply for planning and for a run.
pub fn terms(candidate: &Candidate) -> (&'static str, &[f64], &[f64]) {
    let (model, plan, run) = &candidate.estimate.terms;
    (model, plan, run)
}

/// Unlike random reads, a sweep evicts what it is about to need, and soon misses altogether.
fn sweep_miss_share(bytes: f64, cache_bytes: f64) -> f64 {
    (bytes / cache_bytes - 0.5).clamp(0.0, 1.0)
}
