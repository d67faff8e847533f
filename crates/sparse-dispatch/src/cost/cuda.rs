//! What a GPU can do in a second, and so the time that a kernel's load takes on it.
//!
//! The peaks are NVIDIA's published ones. No figure here was measured by us.

use sparse_format::Dtype;
use sparse_format::backend::Profile;
use sparse_kernels::DeviceInfo;
use sparse_kernels::cost::{Load, Unit};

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

/// The seconds to plan, and for one product.
pub(super) fn seconds(
    mut load: Load,
    profile: &Profile<'_>,
    has_fill: bool,
    is_converted: bool,
    device: &DeviceInfo,
) -> [f64; 2] {
    let Load { stored, bytes, repacks, .. } = load;
    let row_bytes = profile.width * profile.input.size() as f64;
    let operands = (profile.rows + profile.cols) * row_bytes;
    load.streamed += operands;
    if has_fill {
        // The scan of X, and the exact product that it gates off.
        load.launches += 3.0;
        load.streamed += profile.cols * row_bytes;
    }
    let converted = if is_converted || repacks { profile.nnz + stored } else { 0.0 };
    let plan_seconds = converted / CONVERSION_RATE + bytes / UPLOAD_RATE;
    [plan_seconds, run_seconds(&load, bytes + operands, profile.input, device)]
}

/// The slowest of memory, cache, arithmetic and latency decides. The others add a little, as they
/// never overlap perfectly.
fn run_seconds(load: &Load, resident_bytes: f64, input: Dtype, device: &DeviceInfo) -> f64 {
    let (rates, multiprocessors) = (Rates::of(device), device.multiprocessors().max(1) as f64);
    let is_hopper = device.compute_capability().0 == 9;
    let busy = (load.threads / THREADS_TO_FILL).clamp(1e-9, multiprocessors);
    let is_cached = 2.0 * resident_bytes <= device.l2_bytes() as f64;
    let limits = [
        if is_cached { 0.0 } else { load.streamed / rates.memory / busy },
        (load.streamed + load.reread) / rates.l2 / busy,
        load.operations / rates.arithmetic(load.unit, input, is_hopper) / multiprocessors,
        load.longest_chain * STEP_SECONDS,
    ];
    let (slowest, sum) = (limits.into_iter().fold(0.0, f64::max), limits.iter().sum::<f64>());
    load.launches * LAUNCH_SECONDS + slowest + 0.1 * (sum - slowest)
}
