//! Descriptions of the hardware to plan for.

use sparse_format::Kernel;
use sparse_kernels::DeviceInfo;

/// What the planner knows of a device. It need not be present, so routing can be seen without it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// The processor, from [`Backend::target`](crate::Backend::target).
    #[non_exhaustive]
    Cpu {
        /// The most threads that a product will use.
        threads: usize,
        /// The name of the instruction set in use, such as `avx2`.
        instruction_set: &'static str,
    },
    /// A CUDA device.
    Cuda(DeviceInfo),
}

impl Target {
    /// `cpu` or `cuda`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cpu { .. } => "cpu",
            Self::Cuda(_) => "cuda",
        }
    }

    /// Every kernel it can run.
    pub fn kernels(&self) -> Vec<Kernel> {
        match self {
            Self::Cpu { .. } => sparse_cpu::kernels().collect(),
            Self::Cuda(device) => {
                sparse_kernels::kernels().filter(|&kernel| device.runs(kernel)).collect()
            }
        }
    }
}
