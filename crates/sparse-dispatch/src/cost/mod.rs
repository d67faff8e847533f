//! Predicts what a kernel costs on a matrix, from statistics alone.

mod cpu;
mod cpu_rates;
mod cpu_work;
mod cuda;
mod cuda_card;
mod cuda_tiles;
mod merit;

use sparse_format::Format;
use sparse_format::internal::check_padding;

pub use self::cpu::{DEFAULT_RATES, terms};
pub(crate) use self::merit::merit;
use crate::select::{Offer, Operand};
use crate::{Stats, Target};

/// A product to predict.
#[derive(Clone, Copy)]
pub(crate) struct Workload<'a> {
    pub stats: &'a Stats,
    pub target: &'a Target,
    pub operand: Operand,
}

#[derive(Clone, Debug)]
pub(crate) struct Estimate {
    pub bytes: f64,
    pub plan_seconds: f64,
    pub run_seconds: f64,
    /// Whether the kernel needs the matrix in another form than it was given in.
    pub converts: bool,
    /// Whether the conversion would be allowed.
    pub fits: bool,
    /// See [`terms`].
    pub terms: (&'static str, [f64; cpu::PLAN_TERMS], [f64; cpu::RUN_TERMS]),
}

/// The matrix and the operand, as the numbers that both models count with.
#[derive(Clone, Copy)]
struct Sizes {
    rows: f64,
    cols: f64,
    nnz: f64,
    longest_row: f64,
    /// The positions that the format holds, padding and fill included.
    stored: f64,
    width: f64,
    /// The bytes of an element.
    element: f64,
    /// Whether X is scanned before each product, because the format has added zeros.
    has_fill: bool,
}

pub(crate) fn estimate(offer: Offer, workload: &Workload<'_>) -> Estimate {
    let (stats, format) = (workload.stats, offer.format);
    let stored = match (format, workload.target) {
        // The CPU keeps it as blocks of 8 x 8.
        (Format::Dense, Target::Cpu { .. }) => {
            let padded = |extent: usize| extent.next_multiple_of(8) as f64;
            padded(stats.shape().rows()) * padded(stats.shape().cols())
        }
        _ => stored(format, stats),
    };
    let sizes = Sizes {
        rows: stats.shape().rows() as f64,
        cols: stats.shape().cols() as f64,
        nnz: stats.nnz() as f64,
        longest_row: stats.longest_row() as f64,
        stored,
        width: workload.operand.width as f64,
        element: stats.dtype().size() as f64,
        has_fill: has_fill(format, stats),
    };
    let estimate = match workload.target {
        Target::Cuda(device) => cuda::estimate(offer, workload, sizes, device),
        Target::Cpu { threads, .. } => cpu::estimate(offer, workload, sizes, *threads),
    };
    let slot_bytes = (estimate.bytes / stored.max(1.0)).ceil() as usize;
    Estimate {
        // Blocks of size 0 give NaN, and are refused when they are converted.
        plan_seconds: estimate.plan_seconds.min(f64::MAX),
        run_seconds: estimate.run_seconds.min(f64::MAX),
        converts: estimate.converts || format != stats.format(),
        fits: format == stats.format()
            || check_padding(format, stats.nnz(), stored as usize, slot_bytes).is_ok(),
        ..estimate
    }
}

/// Whether converting to `format` would add zeros that meet X.
fn has_fill(format: Format, stats: &Stats) -> bool {
    let fills = format == Format::Dense || format.is_structured() && format != stats.format();
    fills && stored(format, stats) > stats.nnz() as f64 + 0.5
}

/// The positions that `format` would hold. Sliced ELL's padding is each back end's own.
pub(crate) fn stored(format: Format, stats: &Stats) -> f64 {
    let (rows, cols) = (stats.shape().rows() as f64, stats.shape().cols() as f64);
    let (nnz, structure) = (stats.nnz() as f64, &stats.structure);
    match format {
        Format::Ell => rows * stats.longest_row() as f64,
        Format::Hyb => {
            (rows * structure.median_row as f64 + nnz * structure.overflow_share).max(nnz)
        }
        Format::TwoFour => rows * cols / 2.0,
        Format::Dense => rows * cols,
        Format::Bsr(size) => {
            let side = size as f64;
            let all = (rows / side).ceil() * (cols / side).ceil() * side * side;
            // A size that was not worth measuring has about one entry in each of a block's rows.
            structure
                .block_fill(size)
                .map_or((nnz * side).min(all), |fill| nnz / fill.max(f64::MIN_POSITIVE))
        }
        _ => nnz,
    }
}

impl Sizes {
    /// The size of a format in its plain form, with 32-bit indices.
    fn plain_bytes(&self, format: Format, stats: &Stats) -> f64 {
        const INDEX: f64 = 4.0;
        let indices = match format {
            Format::Ell => INDEX * self.stored,
            Format::Hyb => INDEX * (self.stored + self.nnz * stats.structure.overflow_share),
            Format::TwoFour => self.stored / 4.0,
            Format::Dense => 0.0,
            Format::Bsr(size) => INDEX * (self.stored / size as f64 + self.rows) / size as f64,
            _ => INDEX * (self.stored + self.rows),
        };
        self.stored * self.element + indices
    }
}

/// The share of random reads across `spread` bytes that a cache of this size does not hold.
fn miss_share(spread: f64, cache_bytes: f64) -> f64 {
    (1.0 - cache_bytes / spread.max(1.0)).max(0.0)
}

/// The share of the entries whose row of X has to be fetched anew, and how many rows those spread
/// over. A matrix that was not sampled is taken to be half scattered.
fn scatter(stats: &Stats) -> (f64, f64) {
    match stats.structure.blocks.is_empty() || stats.format().is_structured() {
        true => (0.5, stats.shape().cols() as f64),
        false => (stats.structure.scattered_share, stats.structure.reach),
    }
}
