//! What the planner chose, and why.

use sparse_format::Format;
use sparse_format::backend::held;

use crate::cost::Workload;
use crate::select::Operand;
use crate::{Kernel, Stats, Target};

/// Rises whenever a kernel's name comes to mean something else, or old choices turn poor.
const VERSION: u32 = 2;

/// It recorded neither the hardware nor the routes, but its choice still holds.
const FIRST_VERSION: u32 = 1;

/// Another release's kernels may add in another order.
const RELEASE: &str = env!("CARGO_PKG_VERSION");

/// How the notes on a saved decision end. They are not carried into the next plan.
const AFRESH: &str = "so this was planned afresh";
const BITS_MAY_DIFFER: &str = "so the bits may differ from its plan's";

/// A format, a kernel and the reason for them. The planner's choices may change between versions.
///
/// It can be saved with serde, and [given back](crate::PlanOptions::decision) to skip the search.
/// Every later version of this crate will read it.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub struct Decision {
    #[serde(default)]
    version: u32,
    format: Format,
    kernel: String,
    reason: String,
    #[serde(default)]
    made_for: String,
    /// What of the device decides the order of summation.
    #[serde(default)]
    hardware: String,
    #[serde(default)]
    release: String,
    /// Only a plan's decision for the expected X has them.
    #[serde(default)]
    pub(crate) routes: SavedRoutes,
}

/// Which kernel serves each kind of X. They are saved because they follow from options and values
/// that a later plan may not have.
#[derive(Clone, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct SavedRoutes {
    pub kernels: Vec<(Format, String)>,
    /// Indices into `kernels`: the first choice, and the one for an X that it cannot address.
    pub by_kind: Vec<[usize; 2]>,
}

impl Decision {
    pub(crate) fn new(
        format: Format,
        kernel: Kernel,
        reason: String,
        workload: &Workload<'_>,
    ) -> Self {
        Self {
            version: VERSION,
            format,
            kernel: kernel.name().to_owned(),
            reason,
            made_for: made_for(workload.stats, workload.target, workload.operand),
            hardware: hardware(workload.target),
            release: RELEASE.to_owned(),
            routes: SavedRoutes::default(),
        }
    }

    /// The format that the matrix is converted to.
    pub fn format(&self) -> Format {
        self.format
    }

    /// The kernel's name.
    pub fn kernel(&self) -> &str {
        &self.kernel
    }

    /// Why, in a sentence for people to read.
    pub fn reason(&self) -> &str {
        &self.reason
    }

    /// What stands for a transposed product that reads this decision's layout.
    pub(crate) fn for_scattering(&self) -> Self {
        let reason = "the plan holds no transposed copy, so each entry of its layout adds to its own row of Y";
        let (kernel, reason, routes) =
            ("scatter".to_owned(), reason.to_owned(), SavedRoutes::default());
        let [made_for, hardware, release] =
            [&self.made_for, &self.hardware, &self.release].map(String::clone);
        Self { kernel, reason, routes, made_for, hardware, release, ..*self }
    }

    pub(crate) fn held_bytes(&self) -> usize {
        let Self { kernel, reason, made_for, hardware, release, routes, .. } = self;
        let names = routes.kernels.iter().map(|(_, name)| name);
        let texts = [kernel, reason, made_for, hardware, release].into_iter().chain(names);
        texts.map(String::capacity).sum::<usize>() + held(&routes.kernels) + held(&routes.by_kind)
    }

    /// Puts what happened first in front of the reason.
    pub(crate) fn explain(&mut self, note: Option<&str>) {
        if let Some(note) = note {
            self.reason = format!("{note}; {}", self.reason);
        }
    }

    pub(crate) fn set_reason(&mut self, reason: String) {
        self.reason = reason;
    }

    /// The reason, without any note on a decision that was saved before this one.
    pub(crate) fn own_reason(&self) -> &str {
        [AFRESH, BITS_MAY_DIFFER].iter().fold(&self.reason, |reason, end| {
            reason.rsplit_once(&format!("{end}; ")).map_or(reason, |(_, rest)| rest)
        })
    }

    /// Why it does not hold for this workload, if it does not.
    pub(crate) fn staleness(&self, workload: &Workload<'_>) -> Option<String> {
        if !(FIRST_VERSION..=VERSION).contains(&self.version) {
            return Some(format!("it has version {}, not {VERSION}", self.version));
        }
        if self.made_for != made_for(workload.stats, workload.target, workload.operand) {
            return Some(format!("it was made for {}", self.made_for));
        }
        (self.version != FIRST_VERSION && self.hardware != hardware(workload.target))
            .then(|| format!("it was made for {}", self.hardware))
    }

    /// A note on why repeating it may not repeat the bits, if it may not.
    pub(crate) fn caveat(&self) -> Option<String> {
        let why = match self.version {
            FIRST_VERSION => "did not record its threads or hardware".to_owned(),
            _ if self.release != RELEASE => format!("was made by release {}", self.release),
            _ => return None,
        };
        Some(format!("the saved decision {why}, {BITS_MAY_DIFFER}"))
    }
}

/// The note on a plan whose saved decision could not be repeated.
pub(crate) fn stale(why: &str) -> String {
    format!("the saved decision is stale ({why}), {AFRESH}")
}

fn hardware(target: &Target) -> String {
    match target {
        Target::Cpu { threads: 1, instruction_set } => format!("1 thread with {instruction_set}"),
        Target::Cpu { threads, instruction_set } => {
            format!("{threads} threads with {instruction_set}")
        }
        Target::Cuda(device) => {
            let (major, minor) = device.compute_capability();
            let (count, l2) = (device.multiprocessors(), device.l2_bytes());
            format!(
                "{count} multiprocessors of compute capability {major}.{minor} with {l2} bytes of L2"
            )
        }
    }
}

/// As much of a problem as has to be the same for a saved decision to hold.
fn made_for(stats: &Stats, target: &Target, operand: Operand) -> String {
    let device = match target {
        Target::Cuda(device) => device.name(),
        _ => target.name(),
    };
    let (shape, format, nnz, dtype) = (stats.shape(), stats.format(), stats.nnz(), stats.dtype());
    let (longest, mut x) = (stats.longest_row(), operand.rounded().to_string());
    if stats.input != dtype {
        x += &format!(" in {}", stats.input);
    }
    format!(
        "{shape} {format} with {nnz} entries of {dtype} and up to {longest} a row, {x}, on {device}"
    )
}

impl std::fmt::Display for Decision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({}): {}", self.format, self.kernel, self.reason)
    }
}
