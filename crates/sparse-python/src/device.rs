//! The back ends, as Python names them: `None` for the CPU, or a GPU's ordinal.

use std::sync::LazyLock;

use pyo3::prelude::*;
use sparse_dispatch::{Backend, Cpu, Element, Host, LargeCsr, Plan, Takes};

use crate::error::{Error, Result};

pub trait Device: Backend {
    fn gpu(&self) -> Option<usize>;

    fn memory(&self) -> Self::Space;

    fn matrix_of<T: Takes<X>, X: Element>(plan: &Plan<T, Self, X>) -> Result<LargeCsr<T>>;
}

pub fn cpu() -> &'static Cpu {
    static CPU: LazyLock<Cpu> = LazyLock::new(Cpu::new);
    &CPU
}

impl Device for Cpu {
    fn gpu(&self) -> Option<usize> {
        None
    }

    fn memory(&self) -> Host {
        Host
    }

    fn matrix_of<T: Takes<X>, X: Element>(plan: &Plan<T, Self, X>) -> Result<LargeCsr<T>> {
        Ok(plan.to_large_csr()?)
    }
}

#[cfg(feature = "cuda")]
impl Device for sparse_dispatch::Cuda {
    fn gpu(&self) -> Option<usize> {
        Some(self.space().ordinal())
    }

    fn memory(&self) -> sparse_dispatch::Device {
        self.space()
    }

    fn matrix_of<T: Takes<X>, X: Element>(_: &Plan<T, Self, X>) -> Result<LargeCsr<T>> {
        Err(Error::of_value("a plan on a GPU cannot be read back"))
    }
}

/// Each GPU stays open once it has been, so that its stream outlives any plan.
#[cfg(feature = "cuda")]
pub fn cuda(ordinal: usize) -> Result<sparse_dispatch::Cuda> {
    static OPEN: std::sync::Mutex<Vec<sparse_dispatch::Cuda>> = std::sync::Mutex::new(Vec::new());
    let mut open = OPEN.lock().expect("nothing here panics");
    if let Some(known) = open.iter().find(|cuda| cuda.gpu() == Some(ordinal)) {
        return Ok(known.clone());
    }
    open.push(sparse_dispatch::Cuda::new(ordinal).map_err(sparse_dispatch::Error::from)?);
    Ok(open[open.len() - 1].clone())
}

#[cfg(not(feature = "cuda"))]
pub fn no_cuda() -> Error {
    Error::of_value("this build has no CUDA support; `cargo xtask wheel` builds one that has")
}

/// Evaluates `$body` with `$device` bound to a reference to the back end.
macro_rules! with_device {
    ($gpu:expr, $device:ident => $body:expr) => {
        match $gpu {
            None => {
                let $device = crate::device::cpu();
                $body
            }
            #[cfg(feature = "cuda")]
            Some(ordinal) => {
                let $device = &crate::device::cuda(ordinal)?;
                $body
            }
            #[cfg(not(feature = "cuda"))]
            Some(_) => Err(crate::device::no_cuda()),
        }
    };
}
pub(crate) use with_device;

/// The stream that all our work on this GPU goes to.
#[pyfunction]
#[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
pub fn stream(gpu: usize) -> Result<usize> {
    #[cfg(feature = "cuda")]
    return Ok(cuda(gpu)?.raw_stream().addr());
    #[cfg(not(feature = "cuda"))]
    Err(no_cuda())
}

/// Has our work wait for the caller's stream.
///
/// It refuses a capture. A later call may replace the plan or its scratch, and a replay would then use
/// freed memory.
#[pyfunction]
#[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
pub fn take_over(gpu: usize, stream: usize) -> Result<()> {
    #[cfg(feature = "cuda")]
    return cuda(gpu).and_then(|cuda| {
        // SAFETY: the package passes the current stream of the library that owns the operands.
        let ordered = unsafe {
            if cuda.is_capturing(stream as *mut _).map_err(sparse_dispatch::Error::from)? {
                return Err(Error::of_value(
                    "a CUDA graph cannot capture a sparse product; run it outside the graph",
                ));
            }
            cuda.order(stream as *mut _, cuda.raw_stream())
        };
        Ok(ordered.map_err(sparse_dispatch::Error::from)?)
    });
    #[cfg(not(feature = "cuda"))]
    Err(no_cuda())
}

/// Has the caller's stream wait for our work. Without a stream, the caller waits.
#[pyfunction]
#[cfg_attr(not(feature = "cuda"), allow(unused_variables))]
pub fn hand_over(py: Python<'_>, gpu: usize, stream: Option<usize>) -> Result<()> {
    #[cfg(feature = "cuda")]
    return py.detach(|| {
        let cuda = cuda(gpu)?;
        // SAFETY: the package passes the current stream of the library that owns the operands.
        let order = |theirs| unsafe { cuda.order(cuda.raw_stream(), theirs as *mut _) };
        Ok(stream
            .map_or_else(|| cuda.synchronize(), order)
            .map_err(sparse_dispatch::Error::from)?)
    });
    #[cfg(not(feature = "cuda"))]
    Err(no_cuda())
}
