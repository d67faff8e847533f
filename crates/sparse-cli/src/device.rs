//! Opening and naming the back ends.

use sparse_dispatch::{Backend, Cpu};

#[cfg(not(feature = "cuda"))]
pub const NO_CUDA: &str = "this build has no CUDA support. With the CUDA toolkit and an NVIDIA \
    driver installed, build it with `cargo install --path crates/sparse-cli --features cuda`. \
    Without a GPU, `cargo xtask emulate -- multiply ... --device cuda` runs the kernels on an \
    emulator";

/// A back end, as people know it.
pub trait Device: Backend {
    fn description(&self) -> String;

    /// An emulator's times say nothing of any card's, so they are never shown.
    fn is_emulated(&self) -> bool;
}

impl Device for Cpu {
    fn description(&self) -> String {
        let threads = crate::units::count(self.threads(), "thread", "threads");
        format!("cpu ({}, {threads})", self.instruction_set())
    }

    fn is_emulated(&self) -> bool {
        false
    }
}

#[cfg(feature = "cuda")]
impl Device for sparse_dispatch::Cuda {
    fn description(&self) -> String {
        let (major, minor) = self.info().compute_capability();
        format!("cuda ({}, sm_{major}{minor})", self.info().name())
    }

    fn is_emulated(&self) -> bool {
        self.info().is_emulated()
    }
}

/// Calls `$function::<T, _>` with the element type that `$dtype` names.
macro_rules! with_element {
    ($dtype:expr, $function:ident $arguments:tt) => {{
        use sparse_dispatch::{Dtype, bf16, f16};
        match $dtype {
            Dtype::F64 => $function::<f64, _> $arguments,
            Dtype::F32 => $function::<f32, _> $arguments,
            Dtype::F16 => $function::<f16, _> $arguments,
            Dtype::Bf16 => $function::<bf16, _> $arguments,
            other => Err(anyhow::anyhow!("this command does not take {other} elements")),
        }
    }};
}

pub(crate) use with_element;
