//! Descriptions of the hardware to plan for.

use sparse_format::Format;
use sparse_kernels::DeviceInfo;

/// What the planner knows of a device. It need not be present, so routing can be seen without it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// The processor.
    Cpu,
    /// A CUDA device.
    Cuda(DeviceInfo),
}

impl Target {
    /// `cpu` or `cuda`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Cpu => "cpu",
            Self::Cuda(_) => "cuda",
        }
    }

    /// The name and format of each kernel it can run.
    pub fn kernels(&self) -> Vec<(&'static str, Format)> {
        match self {
            Self::Cpu => sparse_cpu::Kernel::all().iter().map(|k| (k.name(), k.format())).collect(),
            Self::Cuda(_) => {
                sparse_kernels::Kernel::all().iter().map(|k| (k.name(), k.format())).collect()
            }
        }
    }
}
