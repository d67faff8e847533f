//! Refuses the launches that a card would.

use crate::Architecture;
use crate::architecture::{
    DEFAULT_SHARED_BYTES, MAX_BLOCK, MAX_BLOCKS_PER_CLUSTER, MAX_GRID, REGISTERS_PER_BLOCK,
    WARP_SIZE,
};
use crate::failure::{Result, Status, require};
use crate::fatbin::KernelInfo;
use crate::grid::Dim3;
use crate::host_library::{Entry, HostLibrary};

/// A kernel of a loaded module.
pub struct Function {
    pub info: KernelInfo,
    pub max_dynamic_shared_bytes: u32,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub grid: Dim3,
    pub block: Dim3,
    pub dynamic_shared_bytes: u32,
}

impl Function {
    pub fn new(info: KernelInfo) -> Self {
        let max_dynamic_shared_bytes =
            DEFAULT_SHARED_BYTES.saturating_sub(info.static_shared_bytes);
        Self { info, max_dynamic_shared_bytes }
    }

    /// The launch bound, or fewer if the registers run out first.
    pub fn max_threads(&self) -> u32 {
        let registers_per_warp = self.info.registers.max(1).next_multiple_of(8) * WARP_SIZE;
        let warps = REGISTERS_PER_BLOCK / registers_per_warp / 4 * 4;
        self.info.max_threads.min(warps * WARP_SIZE)
    }

    pub fn argument_bytes(&self) -> usize {
        self.info.parameters.last().map_or(0, |last| last.offset + last.size)
    }

    pub fn opt_in(&mut self, dynamic_bytes: u32, architecture: Architecture) -> Result {
        let (name, static_bytes) = (&self.info.name, self.info.static_shared_bytes);
        let limit = architecture.max_shared_bytes();
        require!(
            dynamic_bytes <= limit - static_bytes,
            InvalidValue,
            "kernel {name}: {static_bytes} static and {dynamic_bytes} dynamic bytes of shared \
             memory exceed the {limit} of {architecture}"
        );
        self.max_dynamic_shared_bytes = dynamic_bytes;
        Ok(())
    }

    pub fn check_shape(&self, shape: Shape) -> Result {
        let name = &self.info.name;
        for (kind, extents, limits) in
            [("grid", shape.grid, MAX_GRID), ("block", shape.block, MAX_BLOCK)]
        {
            let fits =
                extents.0.iter().zip(limits).all(|(extent, limit)| (1..=limit).contains(extent));
            let limits = Dim3(limits);
            require!(
                fits,
                InvalidValue,
                "kernel {name}: a {kind} of {extents} is outside (1, 1, 1) to {limits}"
            );
        }
        let (grid, cluster) = (shape.grid, Dim3(self.info.cluster));
        let is_whole =
            grid.0.iter().zip(cluster.0).all(|(extent, size)| extent.is_multiple_of(size));
        require!(
            is_whole && cluster.volume() <= MAX_BLOCKS_PER_CLUSTER,
            InvalidClusterSize,
            "kernel {name}: a grid of {grid} cannot run in clusters of {cluster}"
        );
        let (threads, limit) = (shape.block.volume(), self.max_threads());
        require!(
            threads <= limit.into(),
            InvalidValue,
            "kernel {name}: a block of {threads} threads exceeds the kernel's limit of {limit}"
        );
        let (bytes, limit) = (shape.dynamic_shared_bytes, self.max_dynamic_shared_bytes);
        require!(
            bytes <= limit,
            InvalidValue,
            "kernel {name}: {bytes} bytes of dynamic shared memory exceed the {limit} allowed \
             without opting in to more"
        );
        Ok(())
    }

    pub fn check_argument_bytes(&self, given: usize) -> Result {
        let (name, wanted) = (&self.info.name, self.argument_bytes());
        require!(
            given == wanted,
            LaunchOutOfResources,
            "kernel {name}: takes {wanted} bytes of arguments, but was given {given}"
        );
        Ok(())
    }

    pub fn host_entry(&self, libraries: &[&'static HostLibrary]) -> Result<Entry> {
        let name = &self.info.name;
        let sizes = || self.info.parameters.iter().map(|parameter| &parameter.size);
        (libraries.iter().filter_map(|library| library.entry(name)))
            .find(|entry| sizes().eq(entry.parameter_sizes))
            .ok_or_else(|| {
                Status::NotSupported.because(format!(
                    "kernel {name} has no host build with the fatbin's parameters; \
                     run through `cargo xtask cuda` or `cargo xtask emulate`"
                ))
            })
    }
}
