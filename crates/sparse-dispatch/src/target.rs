//! Descriptions of the hardware to plan for.

use sparse_format::{Dtype, Format};
use sparse_kernels::DeviceInfo;
use tile_layout::DenseLayout;

/// What the planner knows of a device. It need not be present, so routing can be seen without it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Target {
    /// The processor, from [`Backend::target`](crate::Backend::target).
    #[non_exhaustive]
    Cpu {
        /// The most threads that a product will use.
        threads: usize,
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
            Self::Cpu { .. } => {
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

    /// Whether it has passed its tests on real hardware, or else cannot hang it. Other kernels are
    /// used only [on request](crate::PlanOptions::unproven_kernels).
    pub fn is_proven(self) -> bool {
        match self.0 {
            Entry::Cpu(_) => true,
            Entry::Cuda(kernel) => kernel.is_proven(),
        }
    }

    /// Whether it can read an X of this type and layout that starts at `address`. Where it cannot, a
    /// plan runs another kernel and [names it](crate::Plan::decision_for).
    pub fn takes(self, dtype: Dtype, x: DenseLayout, address: usize) -> bool {
        match self.0 {
            Entry::Cpu(_) => true,
            Entry::Cuda(kernel) => kernel.takes(dtype, x, address),
        }
    }

    /// A kernel with any limit refuses a misaligned X that is contiguous neither way.
    pub(crate) fn takes_any_operand(self) -> bool {
        self.takes(Dtype::F16, DenseLayout::strided(2, 2, 3, 7), 2)
    }

    /// Whether it runs on this format and element type.
    pub fn supports(self, format: Format, dtype: Dtype) -> bool {
        match self.0 {
            Entry::Cpu(kernel) => kernel.supports(format, dtype),
            Entry::Cuda(kernel) => kernel.supports(format, dtype),
        }
    }
}
