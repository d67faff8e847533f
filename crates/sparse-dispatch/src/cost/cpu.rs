//! The CPU's model: a kernel's time is a sum of amounts of work, each times a fitted rate.

use sparse_format::{Dtype, Format};

use super::cpu_rates::RATES;
use super::{Estimate, Sizes, Workload, miss_share, scatter};
use crate::Stats;
use crate::select::Offer;

pub(super) const PLAN_TERMS: usize = 4;
pub(super) const RUN_TERMS: usize = 11;

/// Sizes that most cores of the last ten years have, or pass.
const CACHES: [f64; 3] = [32e3, 512e3, 16e6];
const CACHE_LINE: f64 = 64.0;
const LANES: f64 = 8.0;
/// How many branches a core learns by heart over repeated products.
const LEARNT_BRANCHES: f64 = 8e3;
/// The least work that a kernel gives a thread, in entries.
const ENTRIES_PER_THREAD: f64 = 6e3;
/// The columns that `csr-pairs` takes at a time from a matrix that is dense enough.
const PAIRS_TILE: f64 = 192.0;
/// Memory gains little from more threads than this.
const THREADS_TO_SATURATE: f64 = 8.0;

/// What one product does.
#[derive(Default)]
struct Work {
    /// The row of `RATES`.
    model: &'static str,
    bytes: f64,
    /// How many times the matrix is read.
    passes: f64,
    /// Inner steps of the kernel's usual kind, and of a second kind that costs more or less.
    steps: [f64; 2],
    /// Vectors or elements of Y that are finished.
    stores: f64,
    /// Loop exits that follow no pattern, in one pass.
    surprises: f64,
    /// The reads of X that an index steers, in one pass, and the bytes of each.
    gathers: (f64, f64),
    /// Elements of X and Y that are copied.
    staged: f64,
    /// The most threads that it can keep busy.
    parallelism: f64,
    repacks: bool,
}

pub(super) fn estimate(
    offer: Offer,
    workload: &Workload<'_>,
    sizes: Sizes,
    threads: usize,
) -> Estimate {
    let work = work(offer, workload, sizes);
    let crew = |entries: f64| (entries / ENTRIES_PER_THREAD).floor().clamp(1.0, threads as f64);
    let per_pass = (sizes.stored + 2.0 * sizes.rows) * (sizes.width / work.passes / 4.0).max(1.0);
    let threads = crew(per_pass).min(work.parallelism.max(1.0));

    let (scattered, reach) = scatter(workload.stats);
    let (gathers, gather_bytes) = work.gathers;
    let lines = work.passes * gathers * scattered * (gather_bytes / CACHE_LINE).ceil();
    let misses = CACHES.map(|cache| lines * miss_share(reach * gather_bytes, cache));
    let operands = (sizes.rows + sizes.cols) * sizes.width * sizes.element;
    let (moved, held) = (work.passes * work.bytes + operands, work.bytes + operands);
    let scanned = if sizes.has_fill { sizes.cols * sizes.width / LANES } else { 0.0 };
    let run = [
        work.passes,
        work.steps[0] / threads,
        work.steps[1] / threads,
        work.stores / threads,
        work.passes * work.surprises * miss_share(work.surprises / threads, LEARNT_BRANCHES)
            / threads,
        misses[0] / threads,
        misses[1] / threads,
        misses[2] / threads,
        moved * miss_share(held / threads, CACHES[1]) / threads,
        moved * miss_share(held, CACHES[2]) / threads.min(THREADS_TO_SATURATE),
        work.staged + scanned,
    ];
    let is_as_given = offer.format == workload.stats.format() && !work.repacks;
    let plan = match is_as_given && offer.format == Format::Csr {
        true => [1.0, 0.0, 0.0, 0.0],
        false => [1.0, sizes.nnz, work.bytes, sizes.rows],
    };
    let rates = RATES.iter().find(|rates| rates.0 == work.model).expect("each model has its rates");
    let seconds = |terms: &[f64], rates: &[f64]| {
        1e-9 * terms.iter().zip(rates).map(|(term, rate)| term * rate).sum::<f64>()
    };
    Estimate {
        bytes: work.bytes,
        plan_seconds: seconds(&plan, &rates.1),
        run_seconds: seconds(&run, &rates.2),
        converts: work.repacks,
        fits: true,
        terms: (work.model, plan, run),
    }
}

fn work(Offer { kernel, format }: Offer, workload: &Workload<'_>, sizes: Sizes) -> Work {
    let (stats, name) = (workload.stats, kernel.name());
    let Sizes { rows, cols, nnz, stored, width, element, .. } = sizes;
    let bytes = sizes.plain_bytes(format, stats);
    let short_bytes = if has_short_indices(stats) { bytes - 2.0 * stored } else { bytes };
    let sum_bytes = element.max(4.0);
    let surprises = stats.length_changes as f64;
    let is_strided = width > 1.0 && workload.operand.has_contiguous_rows;
    // One column at a time, each through a contiguous copy unless it is one already.
    let by_column = |model, steps: [f64; 2], bytes| Work {
        model,
        bytes,
        passes: width,
        steps: steps.map(|steps| steps * width),
        stores: rows * width,
        gathers: (nnz, sum_bytes),
        staged: if is_strided || element < 4.0 { (rows + cols) * width } else { 0.0 },
        parallelism: f64::INFINITY,
        ..Work::default()
    };
    // `panel` columns at a time, in vectors along X's rows.
    let vectors = (width / LANES).ceil() * sum_bytes / 4.0;
    let by_panel = |model, panel: f64, is_packed: bool| Work {
        model,
        bytes,
        passes: (width / panel).ceil(),
        steps: [stored * vectors, stored * (width / panel).ceil()],
        stores: rows * vectors,
        staged: if is_packed { cols * width } else { 0.0 },
        parallelism: rows / LANES,
        ..Work::default()
    };
    // `panel` columns at a time, in vectors along A's rows or columns.
    let streamed = |model, panel: f64| Work {
        steps: [stored * width * sum_bytes / 4.0 / LANES, stored * (width / panel).ceil() / LANES],
        stores: rows * width,
        ..by_panel(model, panel, true)
    };
    let along_rows = |model| {
        // A panel is of whole vectors, and then of half a vector and of single columns.
        let pieces = (width / 32.0).ceil() + f64::from((width as usize % 8).count_ones())
            - f64::from(width < LANES);
        let work = by_panel(model, 32.0, !workload.operand.has_contiguous_rows || element < 4.0);
        Work {
            steps: [work.steps[0], nnz * pieces],
            gathers: (nnz, width.min(32.0) * element),
            ..work
        }
    };
    match format {
        Format::Sell => {
            let (steps, bytes) = sliced(stats, sizes);
            by_column("sell", steps, bytes)
        }
        Format::Ell => {
            // Slots that are padding in all of eight rows are skipped.
            let visited = (nnz + 1.5 * rows * stats.row_deviation()).min(stored);
            let work = by_column("ell", [visited, stored - visited], short_bytes);
            Work { surprises: surprises.min(rows / LANES), ..work }
        }
        Format::Hyb => {
            let overflow = nnz * stats.structure.overflow_share;
            Work {
                surprises: surprises.min(overflow) / 2.0,
                ..by_column("hyb", [stored - overflow, overflow], short_bytes)
            }
        }
        Format::Csr5 => by_column("csr5", [nnz, 0.0], short_bytes),
        Format::Bsr(size) if name.contains("spmv") => Work {
            gathers: (stored / (size as f64).powi(2), sum_bytes),
            surprises: surprises.min(rows / size as f64),
            ..by_column(
                "bsr-spmv",
                [stored * sum_bytes / 4.0, stored / (size as f64).powi(2)],
                bytes,
            )
        },
        Format::Bsr(size) => {
            let side = size as f64;
            let is_general = name.contains("general");
            let work = match width <= 4.0 {
                true if is_general => streamed("bsr-general-narrow", 4.0),
                true => streamed("bsr-narrow", 4.0),
                false if is_general => by_panel("bsr-general", 24.0, true),
                false => by_panel("bsr", 24.0, true),
            };
            // Rows are multiplied four at a time, and each block costs a little of its own.
            let steps = [
                work.steps[0] * (side / 4.0).ceil() * 4.0 / side,
                work.passes * stored / (side * side),
            ];
            Work {
                steps,
                gathers: (stored / (side * side), side * width.min(24.0) * sum_bytes),
                ..work
            }
        }
        Format::TwoFour if name.contains("8bit") => {
            let work = streamed("2:4-8bit", 24.0);
            // Only `i8` has vector code.
            let steps = if stats.dtype() == Dtype::I8 {
                work.steps
            } else {
                work.steps.map(|steps| 30.0 * steps)
            };
            Work { steps, ..work }
        }
        Format::TwoFour if name.contains("narrow") => streamed("2:4-narrow", 32.0 / sum_bytes),
        Format::TwoFour => by_panel("2:4-wide", 64.0, true),
        Format::Dense if width <= 16.0 => streamed("dense-narrow", 4.0),
        Format::Dense => by_panel("dense", 256.0, true),
        _ if name.contains("wide") => Work { surprises, ..along_rows("csr-wide") },
        _ if name.contains("pairs")
            && cols > PAIRS_TILE
            && nnz >= 6.0 * rows * (cols / PAIRS_TILE).ceil() =>
        {
            let work = along_rows("csr-pairs-tiled");
            Work {
                stores: work.stores * (cols / PAIRS_TILE).ceil(),
                gathers: (0.0, 0.0),
                repacks: true,
                ..work
            }
        }
        _ if name.contains("pairs") => {
            // Rows with the same columns share each load of X.
            let work = along_rows("csr-pairs");
            let steps = work.steps.map(|steps| steps * (1.0 - 0.35 * stats.structure.twin_share));
            Work { steps, repacks: true, ..work }
        }
        _ => {
            // Whole vectors of a row, then its last entries one by one.
            let last = (rows * (LANES - 1.0) / 2.0).min(nnz);
            let last = if sizes.longest_row < LANES { nnz } else { last };
            Work { surprises, ..by_column("csr", [nnz - last, last], bytes) }
        }
    }
}

/// The gathered and the adjacent entries of `sell-8`, and its size.
fn sliced(stats: &Stats, sizes: Sizes) -> ([f64; 2], f64) {
    let structure = &stats.structure;
    let adjacent = sizes.nnz * (structure.diagonal_share + structure.run_share).min(1.0);
    let gathered = sizes.nnz - adjacent;
    let value = if structure.has_one_value { 0.0 } else { sizes.element };
    let indices =
        gathered * if has_short_indices(stats) { 2.0 } else { 4.0 } + adjacent * 4.0 / LANES;
    ([gathered, adjacent], sizes.nnz * value + indices + 4.0 * sizes.rows)
}

/// Whether nearby rows' columns mostly lie within 16 bits of each other.
fn has_short_indices(stats: &Stats) -> bool {
    stats.structure.reach <= f64::from(u16::MAX) || stats.structure.scattered_share < 0.1
}
