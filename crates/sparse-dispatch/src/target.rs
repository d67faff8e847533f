//! Descriptions of the hardware to plan for.

use sparse_format::{Dtype, Format};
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

    /// Every kernel it can run.
    pub fn kernels(&self) -> Vec<Kernel> {
        match self {
            Self::Cpu => {
                sparse_cpu::Kernel::all().map(|kernel| Kernel(Entry::Cpu(kernel))).collect()
            }
            Self::Cuda(device) => sparse_kernels::Kernel::all()
                .filter(|kernel| kernel.runs_on(device))
                .map(|kernel| Kernel(Entry::Cuda(kernel)))
                .collect(),
        }
    }
}

/// One of a [`Target`]'s kernels.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kernel(pub(crate) Entry);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Entry {
    Cpu(sparse_cpu::Kernel),
    Cuda(sparse_kernels::Kernel),
}

impl Kernel {
    /// The name, which may change between releases.
    pub fn name(self) -> &'static str {
        match self.0 {
            Entry::Cpu(kernel) => kernel.name(),
            Entry::Cuda(kernel) => kernel.name(),
        }
    }

    /// The format in which it keeps its matrix. One that takes any block size gives one of them.
    pub fn format(self) -> Format {
        match self.0 {
            Entry::Cpu(kernel) => kernel.format(),
            Entry::Cuda(kernel) => kernel.format(),
        }
    }

    /// Whether it runs on this format and element type. If so, it takes any operands.
    pub fn supports(self, format: Format, dtype: Dtype) -> bool {
        match self.0 {
            Entry::Cpu(kernel) => kernel.supports(format, dtype),
            Entry::Cuda(kernel) => kernel.supports(format, dtype),
        }
    }
}
