//! A stand-in `libcuda.so.1` that runs the project's kernels on the CPU and reports their faults.
//!
//! It is a test harness, never a back end. `docs/emulator.md` says how to use it.
//!
//! A call goes from `api` (the exported functions) to a `context`, which queues work until
//! something waits for it. `launch` refuses what a card would, going by the real `fatbin`. `grid`
//! then runs each thread of the kernel's host build as a coroutine.

mod api;
mod architecture;
mod context;
mod controls;
mod driver;
mod failure;
mod fatbin;
mod grid;
mod host_build;
mod host_library;
mod launch;
mod memory;
mod order;
mod tensor_map;
#[cfg(all(test, feature = "cuda"))]
mod tests;

pub use architecture::Architecture;
pub use host_build::HostCompiler;

/// Names the emulated [`Architecture`].
pub const ARCHITECTURE_VARIABLE: &str = "SPARSE_EMULATOR_ARCH";
/// Lists the results of [`HostCompiler::compile`], joined as in `PATH`.
pub const KERNELS_VARIABLE: &str = "SPARSE_EMULATOR_KERNELS";
