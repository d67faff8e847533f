//! The work of a product, which each family counts and the planner prices. It is not API.

use std::mem::discriminant;

use sparse_format::backend::Profile;

use crate::{DeviceInfo, Kernel};

/// What does a kernel's arithmetic. The planner has a rate for each.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// CUDA cores, with every instruction counted.
    #[default]
    Cores,
    /// CUDA cores, on values that stream from memory.
    StreamingCores,
    /// CUDA cores, on tiles in shared memory.
    TiledCores,
    /// The same, with a predicate on each multiply-add.
    PredicatedCores,
    /// Tensor cores, a warp at a time.
    Mma,
    /// Sparse tensor cores, a warp at a time.
    SparseMma,
    /// Tensor cores, a warpgroup at a time.
    Wgmma,
    /// The same, with A in registers.
    WgmmaFromRegisters,
}

/// What one product asks of a card, beside one pass over X and Y.
#[derive(Clone, Copy, Debug, Default)]
pub struct Load {
    /// The positions that the kernel's layout holds, padding included.
    pub stored: f64,
    /// The size of that layout.
    pub bytes: f64,
    /// Whether the host converts even a matrix that is in the kernel's format.
    pub repacks: bool,
    /// The kernels that it starts.
    pub launches: f64,
    /// Bytes that come from memory unless everything fits in the L2 cache.
    pub streamed: f64,
    /// Bytes that the multiprocessors read from the L2 cache, the streamed ones aside.
    pub reread: f64,
    /// Multiply-adds, those that padding and idle multiprocessors waste included.
    pub operations: f64,
    /// What does them.
    pub unit: Unit,
    /// The threads that have work.
    pub threads: f64,
    /// The most dependent loads of any one thread.
    pub longest_chain: f64,
    /// Whether a multiprocessor does nothing else while it reads and writes Y.
    pub waits_for_y: bool,
}

/// Whether two of this crate's kernels, which take the same matrix, read one copy of its values.
pub fn share_layout(kernels: [Kernel; 2]) -> bool {
    let [first, second] = kernels.map(|kernel| {
        let variant = crate::kernels::find(kernel).expect("the kernel is CUDA's");
        (discriminant(&kernel.format()), variant.copy())
    });
    first == second
}

/// The load of a product by one of this crate's kernels, which supports the profile's matrix.
pub fn load(kernel: Kernel, profile: &Profile<'_>, device: &DeviceInfo) -> Load {
    crate::kernels::find(kernel).expect("the kernel is CUDA's").load(profile, device)
}
