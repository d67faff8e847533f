//! Predicts what a kernel costs on a matrix, from statistics alone.

mod cpu_rates;
mod cuda;
mod measured;
mod merit;
mod transpose;

use sparse_cpu::cost::{Amounts, Planning, Processor, amounts};
use sparse_format::backend::{Profile, check_padding};
use sparse_format::{Dtype, Format};
use sparse_kernels::cost::load;

pub(crate) use self::cuda::Times;
pub(crate) use self::merit::merit;
pub(crate) use self::transpose::wants_transposed_copy;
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
    /// On the CPU, what the times are made of.
    pub amounts: Option<Amounts>,
    /// On a GPU, what the time of a product is made of.
    pub times: Option<Times>,
}

pub(crate) fn estimate(Offer { kernel, format }: Offer, workload: &Workload<'_>) -> Estimate {
    let (stats, profile) = (workload.stats, profile(format, workload));
    let (has_fill, is_converted) = (has_fill(format, stats), format != stats.format());
    let mut times = None;
    let (stored, bytes, repacks, [plan_seconds, run_seconds], amounts) = match workload.target {
        Target::Cuda(device) => {
            let load = load(kernel, &profile, device);
            let parts = Times::of(load, &profile, has_fill, workload.operand.adds_to_y, device);
            let plan_seconds = cuda::plan_seconds(&load, &profile, is_converted);
            let seconds = [plan_seconds, times.insert(parts).seconds(device)];
            (load.stored, load.bytes, load.repacks, seconds, None)
        }
        Target::Cpu { threads, instruction_set } => {
            let mut work =
                amounts(kernel, &profile, has_fill, Processor::new(*threads, instruction_set));
            if format == Format::Csr && !is_converted && !work.repacks {
                work.planning = Planning { entry: 0.0, byte: 0.0, row: 0.0, ..work.planning };
            }
            (
                work.stored,
                work.bytes,
                work.repacks,
                cpu_rates::seconds(&work, instruction_set),
                Some(work),
            )
        }
    };
    // A bitmap pads by the byte.
    let slots = if format == Format::Bitmap { profile.rows * profile.cols / 8.0 } else { stored };
    let slot_bytes = (bytes / slots.max(1.0)).ceil() as usize;
    Estimate {
        bytes,
        // Blocks of size 0 give NaN, and are refused when they are converted.
        plan_seconds: plan_seconds.min(f64::MAX),
        run_seconds: run_seconds.min(f64::MAX),
        converts: repacks || is_converted,
        fits: !is_converted
            || check_padding(format, stats.nnz(), slots as usize, slot_bytes).is_ok(),
        amounts,
        times,
    }
}

/// On a GPU, the seconds that a good library would take for the matrix with all its zeros.
pub(crate) fn dense_seconds(workload: &Workload<'_>) -> Option<f64> {
    let Target::Cuda(device) = workload.target else { return None };
    let profile = profile(Format::Dense, workload);
    let load = cuda::dense_load(&profile, device);
    Some(Times::of(load, &profile, false, workload.operand.adds_to_y, device).seconds(device))
}

fn profile<'a>(format: Format, &Workload { stats, operand, .. }: &Workload<'a>) -> Profile<'a> {
    const INDEX: f64 = 4.0;
    let (rows, cols) = (stats.shape().rows() as f64, stats.shape().cols() as f64);
    let (nnz, stored, structure) = (stats.nnz() as f64, stored(format, stats), &stats.structure);
    let element = stats.dtype().size() as f64;
    let indices = match format {
        Format::Ell => INDEX * stored,
        Format::Hyb => INDEX * (stored + nnz * structure.overflow_share),
        Format::TwoFour => stored / 4.0,
        Format::Dense => 0.0,
        Format::Bitmap => rows * cols / 8.0,
        Format::Bsr(size) => INDEX * (stored / size as f64 + rows) / size as f64,
        _ => INDEX * (stored + rows),
    };
    // A matrix that was not sampled is taken to be half scattered.
    let (scattered, reach) = match structure.blocks.is_empty() || stats.format().is_structured() {
        true => (0.5, cols),
        false => (structure.scattered_share, structure.reach),
    };
    Profile {
        dtype: stats.dtype(),
        input: stats.input,
        element,
        rows,
        cols,
        nnz,
        longest_row: stats.longest_row() as f64,
        row_deviation: stats.row_deviation(),
        length_changes: stats.length_changes as f64,
        structure,
        scattered,
        reach,
        format,
        stored,
        bytes: stored * element + indices,
        width: operand.width as f64,
        has_contiguous_rows: operand.has_contiguous_rows,
    }
}

/// Whether converting to `format` would add zeros that meet X.
fn has_fill(format: Format, stats: &Stats) -> bool {
    let fills = format == Format::Dense || format.is_structured() && format != stats.format();
    fills && stored(format, stats) > stats.nnz() as f64 + 0.5
}

/// Whether a plan would keep the CSR for an X that is not finite.
pub(crate) fn is_masked(format: Format, stats: &Stats) -> bool {
    has_fill(format, stats) && stats.input != Dtype::I8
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
