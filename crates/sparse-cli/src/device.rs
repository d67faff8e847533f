//! Opening and naming the back ends.

use sparse_dispatch::{Backend, Complex, Cpu, E4m3, Element, Gives, Result, bf16, f16};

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

    /// Uploads, without a copy where the device's memory is the host's.
    fn move_in<T: Element>(&self, values: Vec<T>) -> Result<Self::Buffer<T>> {
        self.upload(&values)
    }

    /// Downloads likewise.
    fn move_out<T: Element>(&self, buffer: Self::Buffer<T>) -> Result<Vec<T>> {
        self.download(&buffer)
    }
}

impl Device for Cpu {
    fn description(&self) -> String {
        let threads = crate::units::count(self.threads(), "thread", "threads");
        format!("cpu ({}, {threads})", self.instruction_set())
    }

    fn is_emulated(&self) -> bool {
        false
    }

    fn move_in<T: Element>(&self, values: Vec<T>) -> Result<Vec<T>> {
        Ok(values)
    }

    fn move_out<T: Element>(&self, buffer: Vec<T>) -> Result<Vec<T>> {
        Ok(buffer)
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

/// Evaluates `$body` with `$device` bound to the back end that `$subject` names.
macro_rules! with_device {
    ($subject:expr, $device:ident => $body:expr) => {{
        let cpu = $subject.cpu()?;
        match $subject.device {
            crate::subject::DeviceKind::Cpu => {
                let $device = &cpu;
                $body
            }
            #[cfg(feature = "cuda")]
            crate::subject::DeviceKind::Cuda => {
                let $device = &sparse_dispatch::Cuda::new(0)?;
                $body
            }
            #[cfg(not(feature = "cuda"))]
            crate::subject::DeviceKind::Cuda => anyhow::bail!(crate::device::NO_CUDA),
        }
    }};
}

/// An element type, with the type that the commands give its results in.
pub trait Input: Gives<<Self as Input>::Output> {
    type Output: Element;
    /// What holds its inputs before they are rounded.
    type Wide: Element;
}

macro_rules! inputs {
    ($wide:ty: $($input:ty => $output:ty),*) => {
        $(impl Input for $input { type Output = $output; type Wide = $wide; })*
    };
}

inputs!(f64: f64 => f64, f32 => f32, f16 => f16, bf16 => bf16, i8 => i32, E4m3 => f32);
inputs!(Complex<f64>: Complex<f64> => Complex<f64>, Complex<f32> => Complex<f32>);

/// Calls `$function::<T, _>` with the element type that `$dtype` names.
macro_rules! with_element {
    ($dtype:expr, $function:ident $arguments:tt) => {
        sparse_dispatch::sparse_format::with_dtype!(
            $dtype,
            Chosen => $function::<Chosen, _> $arguments,
            other => match other {
                sparse_dispatch::Dtype::Cf64 => $function::<sparse_dispatch::Complex<f64>, _> $arguments,
                sparse_dispatch::Dtype::Cf32 => $function::<sparse_dispatch::Complex<f32>, _> $arguments,
                _ => Err(anyhow::anyhow!("this command does not take {other} elements")),
            }
        )
    };
}

pub(crate) use {with_device, with_element};
