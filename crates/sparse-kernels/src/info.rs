//! A description of a GPU, which needs no GPU.

use sparse_format::Kernel;

/// What kernel selection needs to know of a GPU.
///
/// It can be saved with serde, to see elsewhere what that GPU would be given. Later versions may
/// write more fields, and will read it without them.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct DeviceInfo {
    pub(crate) name: String,
    pub(crate) compute_capability: (u32, u32),
    pub(crate) multiprocessors: usize,
    pub(crate) shared_memory_per_block: usize,
    pub(crate) l2_bytes: usize,
}

impl DeviceInfo {
    /// An H100 SXM, from NVIDIA's published figures.
    pub fn h100() -> Self {
        Self {
            name: "NVIDIA H100".into(),
            compute_capability: (9, 0),
            multiprocessors: 132,
            shared_memory_per_block: 227 << 10,
            l2_bytes: 50 << 20,
        }
    }

    /// An A100, from NVIDIA's published figures.
    pub fn a100() -> Self {
        Self {
            name: "NVIDIA A100".into(),
            compute_capability: (8, 0),
            multiprocessors: 108,
            shared_memory_per_block: 163 << 10,
            l2_bytes: 40 << 20,
        }
    }

    /// The name that the driver gives.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The major and minor version of the architecture.
    pub fn compute_capability(&self) -> (u32, u32) {
        self.compute_capability
    }

    /// The number of streaming multiprocessors.
    pub fn multiprocessors(&self) -> usize {
        self.multiprocessors
    }

    /// The most bytes of shared memory that a block can have, once its kernel opts in.
    pub fn shared_memory_per_block(&self) -> usize {
        self.shared_memory_per_block
    }

    /// How many blocks with this much shared memory fit. The system keeps 1 KiB more for each.
    pub(crate) fn resident_blocks(&self, shared_bytes: usize) -> usize {
        (self.shared_memory_per_block + 1024) / (shared_bytes + 1024)
    }

    /// The size of the L2 cache.
    pub fn l2_bytes(&self) -> usize {
        self.l2_bytes
    }

    /// Whether `kernel` is CUDA's, and this GPU has the instructions and shared memory that it needs.
    ///
    /// The `wgmma` kernels need compute capability 9.0, and a build that includes `sm_90a`. The `2:4-native`
    /// kernels need 8.9 or later.
    pub fn runs(&self, kernel: Kernel) -> bool {
        crate::kernels::find(kernel).is_some_and(|variant| variant.runs_on(self))
    }

    /// Whether this is the test emulator, whose speed means nothing. It is not API.
    #[doc(hidden)]
    pub fn is_emulated(&self) -> bool {
        self.name.to_ascii_lowercase().contains("emulated")
    }
}
