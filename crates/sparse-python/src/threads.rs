//! The limit on threads, and PyTorch's own threads in place of ours.

use std::ffi::{c_uint, c_void};
use std::sync::OnceLock;

use pyo3::prelude::*;
use sparse_cpu::team;

use crate::device::cpu;

/// `GOMP_parallel`, which LLVM's and Intel's OpenMP have too: the work, its argument, the number of
/// threads, and flags.
type Parallel = unsafe extern "C" fn(extern "C" fn(*mut c_void), *mut c_void, c_uint, c_uint);

static PARALLEL: OnceLock<Parallel> = OnceLock::new();

/// threadpoolctl knows this library by it.
#[unsafe(no_mangle)]
extern "C" fn sparse_dispatch_marker() {}

/// The most threads that a product uses.
#[pyfunction]
pub fn thread_limit() -> usize {
    cpu().threads().min(team::limit())
}

#[pyfunction]
pub fn set_thread_limit(threads: usize) {
    team::set_limit(threads);
}

/// Takes the address of `GOMP_parallel` in the OpenMP that PyTorch has loaded.
#[pyfunction]
pub fn lend_openmp(address: std::num::NonZeroUsize) {
    // SAFETY: the package looks that function up, and Python never unloads a library.
    PARALLEL.get_or_init(|| unsafe { std::mem::transmute::<usize, Parallel>(address.get()) });
}

/// Runs `work` without the GIL, and if it is `for_torch`, on PyTorch's threads.
pub fn detached<R: Send>(py: Python<'_>, for_torch: bool, work: impl FnOnce() -> R + Send) -> R {
    let openmp = PARALLEL.get().filter(|_| for_torch).map(|_| on_openmp as team::Team);
    py.detach(|| team::with_team(openmp, work))
}

fn on_openmp(mut work: &(dyn Fn() + Sync)) {
    extern "C" fn call(work: *mut c_void) {
        // SAFETY: it is the reference below, which outlives the parallel region.
        unsafe { (*work.cast::<&(dyn Fn() + Sync)>())() }
    }
    // SAFETY: `lend_openmp` was given this function. No threads stands for the usual number: any
    // other would have the next of PyTorch's calls start its threads anew.
    unsafe { PARALLEL.get().expect("it was lent")(call, (&raw mut work).cast(), 0, 0) }
}
