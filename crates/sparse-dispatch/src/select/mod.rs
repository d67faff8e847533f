//! Chooses a kernel, from statistics and a description of the device alone.

mod candidate;
mod operand;
mod reason;
mod request;

pub use self::candidate::Candidate;
pub(crate) use self::operand::Operand;
pub(crate) use self::request::{Offer, allowed_kernels, offers_in};
use crate::cost::Workload;
use crate::plan::Routes;
use crate::{Decision, Kernel, PlanOptions, Result, Stats, Target};

/// A decision, with the kernel that it names.
#[derive(Clone)]
pub(crate) struct Choice {
    pub kernel: Kernel,
    pub decision: Decision,
    /// For each kind of X, the first choice and its stand-in, if a saved decision fixes them.
    pub routes: Option<Vec<[Offer; 2]>>,
}

/// What [`Plan::new`](crate::Plan::new) would choose for an X of the expected width and layout,
/// without tuning or a saved decision.
///
/// `stats` are those of the matrix as it multiplies, so of the transpose if that is asked for.
///
/// # Errors
/// If `options` ask for a kernel that `target` lacks, or one that cannot take the matrix.
pub fn select(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Decision> {
    let mut routes = Routes::new(choose(stats, target, options)?, stats, target, options);
    Ok(routes.main_decision().clone())
}

/// Every way to run the product that `options` allow, with its predicted cost. The choice is first.
///
/// # Errors
/// As for [`select`].
pub fn candidates(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Vec<Candidate>> {
    // A single run is planned without a sample, so its choice must not depend on one.
    let unsampled = options.is_single_run().then(|| stats.without_sample());
    let rank = |stats| -> Result<Vec<Candidate>> {
        let workload = Workload { stats, target, operand: Operand::expected(options) };
        let each = request::offers(stats, target, options)?.into_iter();
        let mut all: Vec<_> = each.map(|offer| Candidate::new(offer, &workload)).collect();
        let key = |candidate: &Candidate| candidate.rank(options);
        all.sort_by(|left, right| key(left).partial_cmp(&key(right)).expect("no cost is NaN"));
        Ok(all)
    };
    let mut all = rank(stats)?;
    if let Some(unsampled) = unsampled.as_ref().filter(|&unsampled| unsampled != stats) {
        let choice = rank(unsampled)?[0].offer;
        all.sort_by_key(|candidate| candidate.offer != choice);
    }
    Ok(all)
}

pub(crate) fn choose(stats: &Stats, target: &Target, options: &PlanOptions) -> Result<Choice> {
    let ranked = candidates(stats, target, options)?;
    let workload = Workload { stats, target, operand: Operand::expected(options) };
    let reason = if options.format.is_none() && options.kernel.is_none() {
        reason::of_planner(&ranked, &workload, options)
    } else {
        let free = PlanOptions { format: None, kernel: None, ..options.clone() };
        reason::of_request(ranked[0].offer, &candidates(stats, target, &free)?, &workload, &free)
    };
    Ok(Choice::new(ranked[0].offer, reason + &reason::of_dense(&ranked[0], &workload), &workload))
}

impl Choice {
    pub fn new(Offer { kernel, format }: Offer, reason: String, workload: &Workload<'_>) -> Self {
        Self { kernel, decision: Decision::new(format, kernel, reason, workload), routes: None }
    }

    pub fn offer(&self) -> Offer {
        Offer { kernel: self.kernel, format: self.decision.format() }
    }
}
