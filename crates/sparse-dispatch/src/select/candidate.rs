//! One way to run a product, and what it is predicted to cost.

use sparse_format::Format;

use super::Offer;
use crate::cost::{self, Estimate, Workload};
use crate::{Kernel, PlanOptions, Target};

/// What "many runs" counts as: enough to repay any conversion that gains anything.
const MANY_RUNS: f64 = 1e9;

/// A conversion must promise this gain, which is about the error of the model between like kernels.
pub(super) const CLEAR_GAIN: f64 = 1.06;

/// A format that is emptier than this must promise that gain. It keeps the CSR as its mask too, and
/// all those bytes cost more among a model's other layers than they do alone (`cargo xtask bench regret/layers`).
const MUCH_FILL: (f64, f64) = (0.7, 2.0);

/// A fuller matrix than this is converted to `dense` or not at all. Other formats would only store
/// it whole under another name.
const NEARLY_DENSE: f64 = 0.9;

/// A format and a kernel, with the cost model's predictions for them. Nothing here is measured.
#[derive(Clone, Debug)]
pub struct Candidate {
    pub(crate) offer: Offer,
    pub(crate) estimate: Estimate,
    /// Whether the kernel can read an X of the expected kind.
    pub(crate) takes_operand: bool,
    yields_to_dense: bool,
    /// The gain that it must promise.
    pub(super) margin: f64,
}

impl Candidate {
    pub(crate) fn new(offer: Offer, workload: &Workload<'_>) -> Self {
        let Workload { stats, operand, .. } = workload;
        let x = operand.aligned_layout(stats.shape().cols());
        let takes_operand = offer.kernel.takes(stats.input, x, 0);
        let estimate = cost::estimate(offer, workload);
        let is_nearly_dense =
            stats.nnz() as f64 >= NEARLY_DENSE * cost::stored(Format::Dense, stats);
        let yields_to_dense = is_nearly_dense && estimate.converts && offer.format != Format::Dense;
        let is_much_fill = cost::is_masked(offer.format, stats)
            && (stats.nnz() as f64) < MUCH_FILL.0 * cost::stored(offer.format, stats);
        let margin = match (estimate.converts, workload.target) {
            (true, Target::Cpu { .. }) if is_much_fill => MUCH_FILL.1,
            (true, _) => CLEAR_GAIN,
            (false, _) => 1.0,
        };
        Self { offer, estimate, takes_operand, yields_to_dense, margin }
    }

    /// The format.
    pub fn format(&self) -> Format {
        self.offer.format
    }

    /// The kernel.
    pub fn kernel(&self) -> Kernel {
        self.offer.kernel
    }

    /// The size of the matrix in this format, in bytes.
    pub fn bytes(&self) -> usize {
        self.estimate.bytes as usize
    }

    /// The time to convert the matrix, and to upload it.
    pub fn plan_seconds(&self) -> f64 {
        self.estimate.plan_seconds
    }

    /// The time of one product.
    pub fn run_seconds(&self) -> f64 {
        self.estimate.run_seconds
    }

    /// On the CPU, what the predictions are made of, for fitting the rates. It is not API.
    #[doc(hidden)]
    pub fn amounts(&self) -> Option<&sparse_cpu::cost::Amounts> {
        self.estimate.amounts.as_ref()
    }

    /// The same on a GPU. It is not API.
    #[doc(hidden)]
    pub fn times(&self) -> Option<&cost::Times> {
        self.estimate.times.as_ref()
    }

    /// Whether the planner would take it unasked.
    pub(crate) fn is_eligible(&self, options: &PlanOptions) -> bool {
        self.takes_operand
            && self.estimate.fits
            && (options.tune || !self.yields_to_dense)
            && !(self.estimate.converts && options.is_single_run())
    }

    /// The least is the best.
    pub(crate) fn rank(&self, options: &PlanOptions) -> (bool, bool, f64) {
        let runs =
            options.runs.filter(|_| !options.tune).map_or(MANY_RUNS, |runs| runs.max(1) as f64);
        let seconds = self.plan_seconds() + runs * self.margin * self.run_seconds();
        (!self.takes_operand, !self.is_eligible(options), seconds)
    }
}
