//! The sentence that says why a kernel was chosen.

use super::candidate::CLEAR_GAIN;
use super::{Candidate, Offer};
use crate::PlanOptions;
use crate::cost::{self, Workload};

/// `ranked` has the choice first.
pub(super) fn of_planner(
    ranked: &[Candidate],
    workload: &Workload<'_>,
    options: &PlanOptions,
) -> String {
    let best = &ranked[0];
    let merit = cost::merit(best.offer, workload);
    let runs = match options.runs.filter(|_| !options.tune) {
        Some(1) => "1 run".to_owned(),
        Some(runs) => format!("{runs} runs"),
        None => "many runs".to_owned(),
    };
    let is_unstructured = !workload.stats.format().is_structured();
    if options.is_single_run() && is_unstructured && !best.estimate.converts {
        return format!("{runs} would not repay a conversion; {merit}");
    }
    let gain = |fast: &Candidate, slow: &Candidate| slow.run_seconds() / fast.run_seconds();
    let fastest = |among: &dyn Fn(&Candidate) -> bool| {
        let allowed = ranked.iter().filter(|other| other.is_eligible(options) && among(other));
        allowed.min_by(|left, right| left.run_seconds().total_cmp(&right.run_seconds()))
    };
    if let Some(faster) =
        fastest(&|_| true).filter(|other| gain(other, best) > other.margin.max(CLEAR_GAIN))
    {
        let (name, gain) = (faster.kernel().name(), gain(faster, best));
        return format!(
            "{runs} would not repay converting for {name}, predicted {gain:.1}x as fast; {merit}"
        );
    }
    match fastest(&|other| !other.estimate.converts).filter(|_| best.estimate.converts) {
        Some(given) => format!(
            "{merit}; it is predicted {:.1}x as fast as {}, and {runs} will repay the conversion",
            gain(best, given),
            given.kernel().name(),
        ),
        None => merit,
    }
}

/// `free` is the ranking, and `options` are those, without the request.
pub(super) fn of_request(
    chosen: Offer,
    free: &[Candidate],
    workload: &Workload<'_>,
    options: &PlanOptions,
) -> String {
    let favourite = free[0].offer;
    if favourite == chosen {
        return of_planner(free, workload, options);
    }
    format!(
        "it was asked for; {}; the planner would have chosen {} ({})",
        cost::merit(chosen, workload),
        favourite.format,
        favourite.kernel.name(),
    )
}

/// A last clause, if the matrix would be multiplied faster with all its zeros. A dense library's
/// speed is a guess, so it must promise more than a conversion does.
pub(super) fn of_dense(chosen: &Candidate, workload: &Workload<'_>) -> String {
    const GAIN_TO_TELL: f64 = 1.2;
    match cost::dense_seconds(workload).map(|dense| chosen.run_seconds() / dense) {
        Some(gain) if gain > GAIN_TO_TELL && chosen.run_seconds() < f64::MAX => {
            format!("; a dense product, such as cuBLAS's, is predicted {gain:.1}x as fast")
        }
        _ => String::new(),
    }
}
