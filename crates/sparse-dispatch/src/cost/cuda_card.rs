//! What a GPU can do in a second, and the time that a load takes on it.
//!
//! The rates are NVIDIA's published peaks, for each multiprocessor. None was measured by us.

use sparse_format::Dtype;
use sparse_kernels::DeviceInfo;

const LAUNCH_SECONDS: f64 = 3e-6;
/// A load that depends on the last one, with a few of the thread's others in flight beside it.
const STEP_SECONDS: f64 = 0.15e-6;
/// The resident threads that a multiprocessor needs to hide memory latency.
const THREADS_TO_FILL: f64 = 512.0;

pub(super) struct Card {
    pub multiprocessors: f64,
    pub l2_bytes: f64,
    pub is_hopper: bool,
    /// Bytes a second, for the whole card.
    pub memory_rate: f64,
    pub l2_rate: f64,
    /// Multiply-adds a second, for the whole card: on dense 16-bit tensor cores, and on CUDA cores.
    pub tensor_rate: f64,
    pub plain_rate: f64,
}

/// What one product asks of a card.
#[derive(Default)]
pub(super) struct Load {
    pub launches: f64,
    /// Bytes that come from memory unless everything fits in the L2 cache.
    pub streamed: f64,
    /// Bytes that the multiprocessors read from the L2 cache, the streamed ones aside.
    pub reread: f64,
    /// The time of the arithmetic, with every multiprocessor busy.
    pub arithmetic_seconds: f64,
    pub threads: f64,
    /// The most dependent loads of any one thread.
    pub longest_chain: f64,
}

impl Card {
    pub fn of(device: &DeviceInfo, dtype: Dtype) -> Self {
        let (memory, l2, tensor, single, double) = match device.compute_capability() {
            (8, 0) => (13e9, 40e9, 1.44e12, 90e9, 45e9),
            (9 | 10, _) => (23e9, 42e9, 3.75e12, 250e9, 125e9),
            // Cards for graphics, whose f64 rate is a 64th of their f32 rate.
            _ => (8e9, 35e9, 0.6e12, 250e9, 4e9),
        };
        let multiprocessors = device.multiprocessors().max(1) as f64;
        Self {
            multiprocessors,
            l2_bytes: device.l2_bytes() as f64,
            is_hopper: device.compute_capability().0 == 9,
            memory_rate: multiprocessors * memory,
            l2_rate: multiprocessors * l2,
            tensor_rate: multiprocessors * tensor,
            plain_rate: multiprocessors * if dtype == Dtype::F64 { double } else { single },
        }
    }

    /// The slowest of memory, cache, arithmetic and latency decides. The others add a little, as
    /// they never overlap perfectly.
    pub fn seconds(&self, load: &Load, resident_bytes: f64) -> f64 {
        let busy = (load.threads / (self.multiprocessors * THREADS_TO_FILL)).clamp(1e-9, 1.0);
        let from_memory = if 2.0 * resident_bytes > self.l2_bytes { load.streamed } else { 0.0 };
        let limits = [
            from_memory / self.memory_rate / busy,
            (load.streamed + load.reread) / self.l2_rate / busy,
            load.arithmetic_seconds,
            load.longest_chain * STEP_SECONDS,
        ];
        let (slowest, sum) = (limits.into_iter().fold(0.0, f64::max), limits.iter().sum::<f64>());
        load.launches * LAUNCH_SECONDS + slowest + 0.1 * (sum - slowest)
    }
}
