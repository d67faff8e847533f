//! CUDA sources of the sparse kernels, and the nvcc recipe that builds them.
//!
//! Each `.cu` file at the top of the `cuda` folder is one kernel family and gives one fatbin.
//! A line `// architecture: sm_90a` in it confines the family to that architecture.
//! The build never probes for a GPU.
//!
//! | Variable | Meaning | Default |
//! |---|---|---|
//! | `NVCC` | The compiler, CUDA 12.5 to 13.0 | `nvcc` on `PATH` |
//! | `SPARSE_KERNEL_CACHE` | Earlier results, keyed by content | `cache` in the output folder |
//! | `SPARSE_CUDA_ARCHS` | Architectures; the first also ships as PTX | `sm_80,sm_90a` |
//!
//! ```no_run
//! // In a build script:
//! kernels_cuda::print_rerun_directives();
//! let out_dir = std::path::PathBuf::from(std::env::var("OUT_DIR")?);
//! for fatbin in kernels_cuda::build(&out_dir)? {
//!     println!("{} is in {}", fatbin.family(), fatbin.path().display());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![forbid(unsafe_code)]

mod architectures;
mod error;
mod recipe;
mod sources;

use std::path::Path;

pub use error::BuildError;
pub use recipe::{Fatbin, Recipe};

const NVCC_VARIABLE: &str = "NVCC";
const CACHE_VARIABLE: &str = "SPARSE_KERNEL_CACHE";
const ARCHITECTURES_VARIABLE: &str = "SPARSE_CUDA_ARCHS";

/// The folder that holds the kernel families, which is also their include root.
pub fn source_dir() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/cuda"))
}

/// Writes `out_dir/<family>.fatbin` for every family, as the environment asks.
///
/// # Errors
/// See [`Recipe::build`].
pub fn build(out_dir: &Path) -> Result<Vec<Fatbin>, BuildError> {
    Recipe::from_env().build(out_dir)
}

/// Tells Cargo to rerun the calling build script when the result of [`build`] could change.
pub fn print_rerun_directives() {
    println!("cargo::rerun-if-changed={}", source_dir().display());
    for variable in [NVCC_VARIABLE, ARCHITECTURES_VARIABLE] {
        println!("cargo::rerun-if-env-changed={variable}");
    }
}
