//! What a GPU can do in a second, and so the time that a kernel's load takes on it.
//!
//! The peaks are NVIDIA's published ones. No figure here was measured by us: those are in `measured`.

use sparse_format::Dtype;
use sparse_format::backend::Profile;
use sparse_kernels::DeviceInfo;
use sparse_kernels::cost::{Load, Unit};

use super::measured::FACTORS;

const UPLOAD_RATE: f64 = 10e9;
/// Conversions run on one core of the host, at about this many stored positions a second.
const CONVERSION_RATE: f64 = 200e6;
const LAUNCH_SECONDS: f64 = 3e-6;
/// A load that depends on the last one, with a few of the thread's others in flight beside it.
const STEP_SECONDS: f64 = 0.15e-6;
/// The resident threads that a multiprocessor needs to hide memory latency.
const THREADS_TO_FILL: f64 = 512.0;

/// The rates of one multiprocessor.
struct Rates {
    /// Bytes a second.
    memory: f64,
    l2: f64,
    /// Multiply-adds a second: on dense 16-bit tensor cores, and on CUDA cores.
    tensor: f64,
    single: f64,
    double: f64,
}

const A100: Rates = Rates { memory: 13e9, l2: 40e9, tensor: 1.44e12, single: 90e9, double: 45e9 };
const H100: Rates = Rates { memory: 23e9, l2: 42e9, tensor: 3.75e12, single: 250e9, double: 125e9 };
const GRAPHICS: Rates = Rates { memory: 8e9, l2: 35e9, tensor: 0.6e12, single: 250e9, double: 4e9 };

impl Rates {
    fn of(device: &DeviceInfo) -> Self {
        match device.compute_capability() {
            (8, 0) => A100,
            (9 | 10, _) => H100,
            _ => GRAPHICS,
        }
    }

    /// The multiply-adds a second that a kernel gets out of a unit. They are done in X's type.
    fn arithmetic(&self, unit: Unit, input: Dtype, is_hopper: bool) -> f64 {
        let cores = if input == Dtype::F64 { self.double } else { self.single };
        // Sparse tensor cores do as many useful multiply-adds as dense ones. Bytes go twice as fast.
        let tensor = self.tensor * if input.size() == 1 { 2.0 } else { 1.0 };
        match unit {
            Unit::Cores => cores,
            Unit::StreamingCores => 0.15 * cores,
            Unit::TiledCores => 0.6 * cores,
            Unit::PredicatedCores => 0.3 * cores,
            // `mma.sp` is reported at 0.62 times dense cuBLAS on Hopper, and about 1.4 times before.
            Unit::SparseMma if is_hopper => 0.25 * tensor,
            Unit::Mma if is_hopper => 0.45 * tensor,
            Unit::Mma | Unit::SparseMma => 0.6 * tensor,
            Unit::Wgmma => 0.75 * tensor,
            Unit::WgmmaFromRegisters => 0.8 * tensor,
        }
    }
}

pub(super) fn plan_seconds(load: &Load, profile: &Profile<'_>, is_converted: bool) -> f64 {
    let converted = if is_converted || load.repacks { profile.nnz + load.stored } else { 0.0 };
    converted / CONVERSION_RATE + load.bytes / UPLOAD_RATE
}

/// The least that a dense product does: one pass over the matrix, on the card's best unit for it.
pub(super) fn dense_load(profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    let Profile { stored, bytes, width, input, .. } = *profile;
    let unit = match device.compute_capability().0 {
        _ if input.size() > 2 => Unit::TiledCores,
        9 | 10 => Unit::Wgmma,
        _ => Unit::Mma,
    };
    let (streamed, operations, threads) = (bytes, stored * width, f64::INFINITY);
    Load { stored, bytes, launches: 1.0, streamed, operations, unit, threads, ..Load::default() }
}

/// The parts of a product's time, by name, in seconds at the published rates. It is not API.
#[derive(Clone, Copy, Debug)]
pub struct Times {
    /// These add up.
    pub in_turn: [(&'static str, f64); 2],
    /// The slowest of these decides. Memory is first.
    pub at_once: [(&'static str, f64); 4],
    /// The share of each of the others that is added, as they never overlap perfectly.
    pub exposed: f64,
    /// Whether all fits in the L2 cache, so that memory does not count for a repeated product.
    pub is_cached: bool,
}

impl Times {
    pub(super) fn of(
        mut load: Load,
        profile: &Profile<'_>,
        has_fill: bool,
        adds_to_y: bool,
        device: &DeviceInfo,
    ) -> Self {
        let row_bytes = profile.width * profile.input.size() as f64;
        let (x_bytes, y_bytes) = (profile.cols * row_bytes, profile.rows * row_bytes);
        let y_traffic = if adds_to_y { 2.0 * y_bytes } else { y_bytes };
        load.streamed += x_bytes + y_traffic;
        if has_fill {
            // The scan of X, and the exact product that it gates off.
            load.launches += 3.0;
            load.streamed += x_bytes;
        }
        let (rates, multiprocessors) = (Rates::of(device), device.multiprocessors().max(1) as f64);
        let busy = (load.threads / THREADS_TO_FILL).clamp(1e-9, multiprocessors);
        let is_hopper = device.compute_capability().0 == 9;
        let arithmetic = rates.arithmetic(load.unit, profile.input, is_hopper) * multiprocessors;
        let waiting = if load.waits_for_y { y_traffic / rates.l2 / busy } else { 0.0 };
        Self {
            in_turn: [("launch", load.launches * LAUNCH_SECONDS), ("epilogue", waiting)],
            at_once: [
                ("memory", load.streamed / rates.memory / busy),
                ("l2", (load.streamed + load.reread) / rates.l2 / busy),
                (unit_name(load.unit), load.operations / arithmetic),
                ("latency", load.longest_chain * STEP_SECONDS),
            ],
            exposed: 0.1,
            is_cached: 2.0 * (load.bytes + x_bytes + y_bytes) <= device.l2_bytes() as f64,
        }
    }

    /// The whole, with what cards of this generation have shown.
    pub(super) fn seconds(&self, device: &DeviceInfo) -> f64 {
        let corrected = |&(part, seconds): &(&str, f64)| {
            let key = (device.compute_capability(), part);
            seconds * FACTORS.iter().find(|line| (line.0, line.1) == key).map_or(1.0, |line| line.2)
        };
        let limits = self.at_once[usize::from(self.is_cached)..].iter().map(corrected);
        let (slowest, sum) = (limits.clone().fold(0.0, f64::max), limits.sum::<f64>());
        self.in_turn.iter().map(corrected).sum::<f64>() + slowest + self.exposed * (sum - slowest)
    }
}

fn unit_name(unit: Unit) -> &'static str {
    match unit {
        Unit::Cores => "cores",
        Unit::StreamingCores => "streaming cores",
        Unit::TiledCores => "tiled cores",
        Unit::PredicatedCores => "predicated cores",
        Unit::Mma => "mma",
        Unit::SparseMma => "mma.sp",
        Unit::Wgmma => "wgmma",
        Unit::WgmmaFromRegisters => "wgmma from registers",
    }
}
